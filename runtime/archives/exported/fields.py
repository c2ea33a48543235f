"""Reading a program's JSON, in which any part may be missing or of another type than the schema's."""

from __future__ import annotations

import json
from typing import Any, TypeVar

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.typesys.dtypes import NAMES

_T = TypeVar("_T")
Record = dict[str, Any]
# The schema numbers the dtypes in its own way. These are torch's codes for them.
_DTYPES = {**{number: number - 1 for number in range(1, 13)}, 13: 15, 28: 27, 29: 24, 30: 23, 34: 28, 35: 29}


def typed(value: Any, kind: type[_T], what: str = "a value") -> _T:
    if type(value) is not kind or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        raise DamageError(f"{what} in its JSON is missing, or no `{kind.__name__}`")
    return value


def field(record: Any, name: str, kind: type[_T], default: _T | None = None) -> _T:
    value = typed(record, dict, f"what holds `{name[:80]}`").get(name)
    return default if value is None and default is not None else typed(value, kind, f"`{name[:80]}`")


def variant(union: Any) -> tuple[str, Any]:
    """A union is an object with one member, whose name says what it is."""
    if len(members := typed(union, dict, "a union")) != 1:
        raise DamageError("a union in its JSON has not just one member")
    return next(iter(members.items()))


def embedded(text: Any) -> Any:
    """Some strings hold JSON of their own."""
    try:
        return json.loads(typed(text, str))
    except ValueError:
        return None


def dtype_code(number: Any) -> int:
    if (code := _DTYPES.get(typed(number, int, "a dtype"))) not in NAMES:
        raise ArchiveError(f"it uses a dtype that ndscript lacks, number {number} of torch.export's schema")
    return code
