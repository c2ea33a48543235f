"""The language of derivatives: Python, whose operators and methods on tensors are ndscript's own operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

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
_NESTING = (list, tuple)
_NUMBERS: dict[types.Type, tuple[type, ...]] = {
    types.INT: (int,),
    types.FLOAT: (int, float),
    types.BOOL: (bool,),
    types.NUMBER: (int, float, bool, complex),
}


class _Running(Context):
    """Stands for the context of whichever unit is running."""

    def __init__(self) -> None:
        pass

    def __getattribute__(self, name: str) -> Any:
        return getattr(TAPE.get().context, name)


_RUNNING = _Running()


def _method(name: str) -> Callable[..., Any]:
    return lambda self, other: call(name, self, other)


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

    def __neg__(self) -> Any:
        return call("neg", self)

    def __invert__(self) -> Any:
        return call("logical_not", self)

    def __rtruediv__(self, number: float) -> Any:
        return call("reciprocal", self) * number

    def __rpow__(self, number: float) -> Any:
        return call("pow", number, self)

    __add__ = __radd__ = _method("add")
    __mul__ = __rmul__ = _method("mul")
    __sub__, __rsub__ = _method("sub"), _method("rsub")
    __truediv__, __pow__, __matmul__ = _method("div"), _method("pow"), _method("matmul")
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __eq__, __ne__ = _method("eq"), _method("ne")
    __and__, __or__ = _method("logical_and"), _method("logical_or")


class Patch(NamedTuple):
    """A gradient that is zero outside `items`. A bypassed sweep adds it without making the zeros."""

    part: Array
    items: tuple[Any, ...]


def takes_patch(grad: Term) -> bool:
    return TAPE.get().is_bypassed and grad.array.dtype.char in "fd"


def wrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return Term(value)
    if (kind := type(value)) not in _NESTING:
        return value
    return kind([item if type(item) is int else wrapped(item) for item in value])


def unwrapped(value: Any) -> Any:
    if type(value) is Term:
        return value.array
    if (kind := type(value)) not in _NESTING:
        return value
    return kind([item if type(item) is int else unwrapped(item) for item in value])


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


class _Overload(NamedTuple):
    operator: Operator
    apply: Apply
    defaults: list[Any]  # For the parameters after the positional arguments.
    keywords: list[int]  # Their places.


@lru_cache(maxsize=4096)
def _overload(name: Any, keywords: tuple[str, ...], *kinds: type) -> _Overload:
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
            defaults = [parameter.default for parameter in parameters[count:]] + [_RUNNING] * operator.needs_context
            return _Overload(operator, ops.applier(operator), defaults, [*given][count:])
    raise TypeError(f"no overload of `{name}` takes ({', '.join(kind.__name__ for kind in kinds)})")


def call(name: Any, /, *positional: Any, **named: Any) -> Any:
    """The one place through which every step of a backward sweep goes."""
    kinds: list[Any] = []
    arguments = []
    for value in positional:
        kinds.append(kind := type(value))
        arguments.append(value.array if kind is Term else unwrapped(value) if kind in _NESTING else value)
    if named:
        operator, apply, defaults, places = _overload(name, tuple(named), *kinds, *map(type, named.values()))
        arguments += defaults
        for place, value in zip(places, named.values()):
            arguments[place] = unwrapped(value)
    else:
        operator, apply, defaults, _ = _overload(name, (), *kinds)
        arguments += defaults
    tape = TAPE.get()
    result = operator.call(*arguments) if tape.is_bypassed else apply(tape, arguments)
    return Term(result) if type(result) is np.ndarray else wrapped(result)
