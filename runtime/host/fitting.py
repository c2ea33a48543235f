"""Writing out the test of whether a value from the host fits a type just as it is.

Nearly every argument does, and on a long list a call for each item would cost more than most scripts spend on it. The
test may refuse what does fit, since `conversion` has the last word. Nothing of a script is in its text.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import countOf
from struct import Struct, error
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.typesys import types
from ndscript.typesys.dtypes import FLOAT32
from ndscript.typesys.relations import without
from ndscript.typesys.types import Type

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

USUAL_DTYPES = frozenset(map(np.dtype, "?bBhilqefdFD"))
_DEEPEST, _MOST_PARTS = 6, 64  # Of one type.
_FEW = 16  # Items, up to which a loop is quicker than a call that looks at them all.
_MISFITS: dict[Type, str] = {
    types.TENSOR: "type({0}) is not ndarray or ({0}.dtype is not FLOAT32 and {0}.dtype not in USUAL_DTYPES)"
    " or not {0}.flags.aligned",
    # CPython compares ints below 2**30 much faster than larger ones.
    types.INT: "type({0}) is not int or {0} > 2**30 - 1 and {0} >= 2**63 or {0} < 1 - 2**30 and {0} < -2**63",
    types.FLOAT: "type({0}) is not float",
    types.BOOL: "type({0}) is not bool",
    types.STR: "type({0}) is not str",
}
_IN_BULK: dict[Type, str] = {
    types.INT: "not all_ints({0})",
    **{kind: f"countOf(map(type, {{0}}), {kind}) != len({{0}})" for kind in (types.FLOAT, types.BOOL, types.STR)},
}


class _UntestedError(Exception):
    """The type has no test here."""


def _all_ints(items: Any) -> bool:
    if countOf(map(type, items), int) != len(items):
        return False
    try:
        Struct(f"{len(items)}q").pack(*items)
    except error:
        return False
    return True


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


@lru_cache(maxsize=256)
def _compiled(text: str) -> CodeType:
    return compile(text, "<boundary>", "exec")


class Tests:
    """The tests within one function. `refusal` is the statement that leaves it where a value does not fit."""

    def __init__(self, linker: Linker, refusal: str) -> None:
        self._linker, self._refusal = linker, refusal
        self._parts = 0
        self._names: dict[str, Any] = {"ndarray": np.ndarray, "USUAL_DTYPES": USUAL_DTYPES}
        self._names.update(FLOAT32=FLOAT32, countOf=countOf, all_ints=_all_ints)

    def of(self, type_: Type, name: str) -> list[str] | None:
        """The lines that test the variable `name`."""
        self._parts = 0
        try:
            return self._value(type_, name, _DEEPEST)
        except _UntestedError:
            return None

    def function(self, head: str, body: list[str], **names: Any) -> Callable[..., Any]:
        namespace = {**self._names, **names}
        exec(_compiled("\n".join([f"def {head}:", *indented(body)])), namespace)
        result: Callable[..., Any] = namespace[head.partition("(")[0]]
        return result

    def refusing(self, misfit: str) -> list[str]:
        return [f"if {misfit}: {self._refusal}"]

    def _class(self, type_: Type) -> str:
        if type_ not in self._linker.program.classes:
            raise _UntestedError
        if isinstance(type_, types.NamedTupleType) and self._linker.program.classes[type_].annotations:
            raise _UntestedError  # Its fields have shapes.
        self._names[name := f"class{len(self._names)}"] = self._linker.classes.of(type_)
        return name

    def _value(self, type_: Type, name: str, depth: int) -> list[str]:
        self._parts += 1
        if self._parts > _MOST_PARTS:
            raise _UntestedError
        if type_ in _MISFITS:
            return self.refusing(_MISFITS[type_].format(name))
        if not depth:
            raise _UntestedError
        match type_:
            case types.OptionalType():
                return [f"if {name} is not None:", *indented(self._value(without(type_, types.NONE), name, depth))]
            case types.UnionType() if _MISFITS.keys() >= {*type_.members} - {types.NONE}:
                misfits = (f"({_MISFITS.get(member, '{0} is not None').format(name)})" for member in type_.members)
                return self.refusing(" and ".join(misfits))
            case types.ListType():
                items = self._items(type_.element, name, name, depth, is_list=True)
                return self.refusing(f"type({name}) is not list") + items
            case types.DictType() if type_.key is not types.TENSOR and type(type_) is types.DictType:
                keys = self._items(type_.key, name, name, depth)
                values = self._items(type_.value, name, f"{name}.values()", depth)
                return self.refusing(f"type({name}) is not dict") + keys + values
            case types.TupleType() | types.NamedTupleType() if type_.elements:
                made = "tuple" if isinstance(type_, types.TupleType) else self._class(type_)
                parts = {f"{name}_{place}": part for place, part in enumerate(type_.elements)}
                return [
                    *self.refusing(f"type({name}) is not {made} or len({name}) != {len(parts)}"),
                    f"{', '.join(parts)}, = {name}",
                    *(line for item, part in parts.items() for line in self._value(part, item, depth - 1)),
                ]
            case types.ClassType() | types.EnumType():
                return self.refusing(f"type({name}) is not {self._class(type_)}")
        raise _UntestedError

    def _items(self, element: Type, name: str, items: str, depth: int, is_list: bool = False) -> list[str]:
        # A dict is copied first, or a key that another thread adds would end the loop with an error.
        source = items if is_list else f"[*{items}]"
        loop = [f"for {name}_ in {source}:", *indented(self._value(element, f"{name}_", depth - 1))]
        if element not in _IN_BULK:
            return loop
        at_once = self.refusing(_IN_BULK[element].format(items))
        return [f"if len({name}) > {_FEW}:", *indented(at_once), "else:", *indented(loop)]


def predicate(linker: Linker, type_: Type) -> Callable[[Any], bool] | None:
    tests = Tests(linker, "return False")
    lines = tests.of(type_, "value")
    return None if lines is None else tests.function("fits(value)", [*lines, "return True"])
