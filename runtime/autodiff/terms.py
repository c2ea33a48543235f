"""The language of derivatives: Python, whose operators and methods on tensors are ndscript's own operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ndscript.runtime.autodiff.tape import TAPE, Tape
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys import types
from ndscript.typesys.dtypes import code_of
from ndscript.typesys.schema import REQUIRED

Apply = Callable[[Tape, Sequence[Any]], Any]
OWN: dict[str, Operator] = {}  # Operators that only derivatives call.
_NUMBERS: dict[types.Type, tuple[type, ...]] = {
    types.INT: (int,),
    types.FLOAT: (int, float),
    types.BOOL: (bool,),
    types.NUMBER: (int, float, bool),
}


class _Running(Context):
    """Stands for the context of whichever unit is running."""

    def __init__(self) -> None:
        pass

    def __getattribute__(self, name: str) -> Any:
        return getattr(TAPE.get().context, name)


_RUNNING = _Running()


def _method(name: str) -> Callable[..., Any]:
    return lambda self, *others: call(name, self, *others)


class Term:
    """A tensor in a formula. Any operator is a method of it."""

    __slots__ = ("array",)
    __array_ufunc__ = None

    def __init__(self, array: Array) -> None:
        self.array = array

    @property
    def shape(self) -> list[int]:
        return [*self.array.shape]

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> int:
        return code_of(self.array.dtype)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(call, name, self)

    def __getitem__(self, items: Any) -> Any:
        """With ints, slices, None and `...` only."""
        items = items if type(items) is tuple else (items,)
        return call("subscript", self, items if ... in items else (*items, ...))

    def __rtruediv__(self, number: float) -> Any:
        return call("reciprocal", self) * number

    def __rpow__(self, number: float) -> Any:
        return call("pow", number, self)

    __add__ = __radd__ = _method("add")
    __mul__ = __rmul__ = _method("mul")
    __sub__, __rsub__, __neg__ = _method("sub"), _method("rsub"), _method("neg")
    __truediv__, __pow__, __matmul__ = _method("div"), _method("pow"), _method("matmul")
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __eq__, __ne__ = _method("eq"), _method("ne")
    __and__, __or__, __invert__ = _method("logical_and"), _method("logical_or"), _method("logical_not")


def wrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Term(value)
    return type(value)(map(wrapped, value)) if type(value) in (list, tuple) else value


def unwrapped(value: Any) -> Any:
    if type(value) is Term:
        return value.array
    return type(value)(map(unwrapped, value)) if type(value) in (list, tuple) else value


def _takes(type_: types.Type, kind: type) -> bool:
    if isinstance(type_, types.UnionType):
        return any(_takes(member, kind) for member in type_.members)
    if isinstance(type_, types.ListType):
        return kind is list
    exact: dict[types.Type, tuple[type, ...]] = {
        types.TENSOR: (Term,),
        types.NONE: (type(None),),
        types.STR: (str,),
        **_NUMBERS,
    }
    return type_ is types.ANY or kind in exact.get(type_, ())


class _Operators:
    """`ops.cos(x)` calls the first overload that takes such arguments."""

    applier: Callable[[Operator], Apply]  # `recording` sets this, which needs formulas as they need it.

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return vars(self).setdefault(name, partial(call, name))  # type: ignore[no-any-return]


ops = _Operators()


def overloads_of(name: str | tuple[Operator, ...]) -> Sequence[Operator]:
    """A host's operators, which no table here has, stand for their name."""
    if isinstance(name, tuple):
        return name
    return [OWN[name]] if name in OWN else Table().overloads(f"aten::{name}")


@lru_cache(maxsize=4096)
def _overload(name: Any, kinds: tuple[type, ...], keywords: tuple[str, ...]) -> tuple[Apply, list[Any], list[int]]:
    """How to call it, the defaults after the positional arguments, and the places of the keywords."""
    count = len(kinds) - len(keywords)
    for operator in overloads_of(name):
        parameters = operator.schema.parameters
        names = [parameter.name for parameter in parameters]
        if not operator.implemented or count > len(names) or not set(keywords) <= set(names[count:]):
            continue
        given = dict(zip([*range(count), *map(names.index, keywords)], kinds))
        if all(
            _takes(parameter.type, given[at]) if at in given else parameter.default is not REQUIRED
            for at, parameter in enumerate(parameters)
        ):
            defaults = [parameter.default for parameter in parameters[count:]]
            return ops.applier(operator), defaults + [_RUNNING] * operator.needs_context, [*given][count:]
    raise TypeError(f"no overload of `{name}` takes ({', '.join(kind.__name__ for kind in kinds)})")


def call(name: Any, /, *positional: Any, **named: Any) -> Any:
    """The one place through which every step of a backward sweep goes."""
    apply, defaults, places = _overload(name, tuple(map(type, (*positional, *named.values()))), tuple(named))
    arguments = [value.array if type(value) is Term else unwrapped(value) for value in positional] + defaults
    for place, value in zip(places, named.values()):
        arguments[place] = unwrapped(value)
    return wrapped(apply(TAPE.get(), arguments))
