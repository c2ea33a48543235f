"""All that an evaluation can reach of the standard library, and the parts of torch that only mark or wrap code.

A module's table is imported when it is first needed. Those in `.script` files are evaluated like the user's own code.
"""

from importlib import import_module
from typing import Any

from ndscript.frontend.evaluator.internals import ABSENT

_TABLES = {
    "builtins": "builtins",
    "dataclasses": "records",
    "re": "regular",
    **dict.fromkeys(["math", "operator", "itertools"], "computing"),
    **dict.fromkeys(["torch", "ndscript"], "markers"),
}


def listed_name(path: str) -> Any:
    table = _TABLES.get(path.partition(".")[0], "support")
    return import_module(f"{__name__}.{table}").NAMES.get(path, ABSENT)
