"""From typed IR to results: operators, passes, code generation and archives."""

from pathlib import Path

PRELUDE = Path(__file__).with_name("prelude")  # What torch writes in Python, written in TorchScript.
