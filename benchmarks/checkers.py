"""Eager mode, Pyrefly and mypy on the programs of `tests/eager/everyday.md`: `python -m benchmarks.checkers PYTHON`.

`PYTHON` is an interpreter that has torch. `pyrefly` and `mypy` must be on the path. A bug is found if there is an error
on the line where torch fails. Any error on a correct program is a false alarm.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.eager.everyday import PROGRAMS

ERROR = re.compile(r"^(?:ERROR \S*?p(\d+)\.py:(\d+):|\S*?p(\d+)\.py:(\d+):(?:\d+:)? error)", re.MULTILINE)


def commands(python: str) -> dict[str, list[str]]:
    return {
        "ndscript": [sys.executable, "-m", "ndscript", "check", "--eager", "--output-format", "concise", "."],
        "Pyrefly": ["pyrefly", "check", "--python-interpreter-path", python, "--output-format", "min-text"],
        "mypy": ["mypy", "--python-executable", python, "--check-untyped-defs", "."],
    }


def main(python: str) -> None:
    bugs = {(index, line) for index, program in enumerate(PROGRAMS) for line in program.lines()}
    correct = {index for index, program in enumerate(PROGRAMS) if not program.lines()}
    with tempfile.TemporaryDirectory() as folder:
        for index, program in enumerate(PROGRAMS):
            program.write(Path(folder), f"p{index}.py")
        Path(folder, "pyrefly.toml").touch()  # Without a file of settings it checks less.
        ours = None
        for name, command in commands(python).items():
            run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            errors = {tuple(map(int, filter(None, groups))) for groups in ERROR.findall(run.stdout + run.stderr)}
            if not errors:
                sys.exit(f"{name} reported nothing:\n{run.stdout}{run.stderr}")
            found, alarms = errors & bugs, correct.intersection(index for index, _ in errors)
            print(f"{name}: {len(found)} of {len(bugs)} bugs, false alarms on {len(alarms)} of {len(correct)} programs")
            ours = found if ours is None else ours
            for index, _ in sorted(found - ours):
                print(f"  which ndscript misses: {PROGRAMS[index].title}")


if __name__ == "__main__":
    main(*sys.argv[1:])
