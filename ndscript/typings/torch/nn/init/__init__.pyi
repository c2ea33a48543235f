# Generated: run `python -m tools.type_stubs`.
from typing import Any

def __getattr__(name: str) -> Any: ...
