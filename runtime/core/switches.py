"""The environment's switches, which are read whenever a function is first called."""

import os

OPTIMIZE, NATIVE = "NDSCRIPT_OPTIMIZE", "NDSCRIPT_NATIVE"


def optimises_at_once() -> bool:
    """That is for tests: the passes are verified too, and a fault in them is an error."""
    return os.environ.get(OPTIMIZE) == "always"
