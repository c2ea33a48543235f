"""`python -m ndscript` is the `ndscript` command."""

import sys

from ndscript.cli import main

if __name__ == "__main__":
    sys.exit(main())
