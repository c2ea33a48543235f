"""How fast a folder is checked on one core, and in how much memory: `python benchmarks/folder.py FOLDER [OPTION ...]`.

It runs `ndscript check --jobs 1` with the options, such as `--eager`. The clock is the command's processor time, its
start included.
"""

import resource
import subprocess
import sys
from pathlib import Path


def main() -> None:
    if len(sys.argv) < 2 or not (paths := list(Path(sys.argv[1]).rglob("*.py"))):
        sys.exit(__doc__)
    lines = sum(path.read_bytes().count(b"\n") for path in paths)
    command = [sys.executable, "-m", "ndscript", "check", "--jobs", "1", *sys.argv[1:]]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=False)
    if done.returncode > 1:  # A file that could not be checked would flatter the figure.
        sys.exit(done.stdout[-2000:])
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, peak = used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(*done.stdout.splitlines()[-1:])
    print(f"{len(paths):,} files, {lines:,} lines: {lines / seconds:,.0f} lines a second, {peak / 1e6:.0f} MB at most")


if __name__ == "__main__":
    main()
