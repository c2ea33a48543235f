"""`make demo` finds the three mistakes of the faulty example, and runs the sound one."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_demo():
    script = 'ndscript() { "$PYTHON" -m ndscript "$@"; }; . "$0"'
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    command = ["sh", "-c", script, ROOT / "examples" / "demo.sh"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert done.stderr == "Checked 1 file: 3 errors.\n"
    assert done.stdout.endswith("[0, 3, 4]\n")
