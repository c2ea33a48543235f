"""New tensors of random numbers: `rand`, `randn`, `randint`, their `_like` forms, and `randperm`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, family, operator
from ndscript.runtime.dispatch.dtype_rules import irregular
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.creation.factories import zeros, zeros_like
from ndscript.runtime.operators.creation.numbers import to_int
from ndscript.runtime.operators.creation.options import LIKE_OPTIONS, OPTIONS, PLACEMENT, chosen
from ndscript.runtime.operators.creation.ranges import arange_to
from ndscript.runtime.operators.randomness.drawing import COUNTABLE, INEXACT, integers, normal, uniform
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import ALL, CODES, HALVES, INT64

family(kind=Kind.FACTORY)

_INTEGER_OPTIONS = f"ScalarType? dtype=4, {PLACEMENT}"


def _factory(
    names: tuple[str, str], parameters: str, options: str, kernel: Callable[..., Array], **traits: Any
) -> None:
    """Declares an overload without a generator and one with. `kernel` takes one, the arguments and the options."""
    count = parameters.count(",") + 1

    @operator(f"{names[0]}({parameters}, *, {options}) -> Tensor", needs_context=True, **traits)
    def on_the_units(*arguments: Any) -> Array:
        return kernel(arguments[-1].generator, *arguments[:count], arguments[count:-1])

    @operator(f"{names[1]}({parameters}, *, Generator? generator, {options}) -> Tensor", needs_context=True, **traits)
    def on_the_given(*arguments: Any) -> Array:
        return kernel(arguments[count] or arguments[-1].generator, *arguments[:count], arguments[count + 1 : -1])


def _drawn(blank: Array, draw: Callable[..., Array], generator: Any, *parameters: Any) -> Array:
    """Random numbers with the shape, dtype and layout of `blank`."""
    values = draw(generator, blank.shape, blank.dtype, *parameters)
    if blank.flags.c_contiguous:
        return values
    blank[...] = values
    return blank


def _continuous(name: str, draw: Callable[..., Array]) -> None:
    def sized(generator: Any, shape: list[int], options: tuple[Any, ...]) -> Array:
        return _drawn(zeros(shape, *options), draw, generator)

    def like(generator: Any, tensor: Array, options: tuple[Any, ...]) -> Array:
        return _drawn(zeros_like(tensor, *options), draw, generator)

    _factory((name, f"{name}.generator"), "SymInt[] size", OPTIONS, sized, dtypes=INEXACT, shape=creation_rules.of_size)
    _factory(
        (f"{name}_like", f"{name}_like.generator"),
        "Tensor self",
        LIKE_OPTIONS,
        like,
        dtypes=INEXACT,
        shape=elementwise_rules.unchanged,
        derivative=CONSTANT,
    )


_continuous("rand", uniform)
_continuous("randn", normal)


def _randint(generator: Any, low: int, high: int, shape: list[int], options: tuple[Any, ...]) -> Array:
    return _drawn(zeros(shape, *options), integers, generator, low, high)


def _randint_like(generator: Any, tensor: Array, low: int, high: int, options: tuple[Any, ...]) -> Array:
    return _drawn(zeros_like(tensor, *options), integers, generator, low, high)


def _randint_like_below(generator: Any, tensor: Array, high: Array | int, options: tuple[Any, ...]) -> Array:
    return _randint_like(generator, tensor, 0, to_int(np.asarray(high)), options)


def _randperm(generator: Any, count: int, options: tuple[Any, ...]) -> Array:
    dtype = chosen(INT64, *options)
    ordered = arange_to(count, CODES["int64"], None, None, None)
    result: Array = ordered.astype(dtype, copy=False)
    if dtype != INT64 and (result != ordered).any():
        raise RuntimeError(f"randperm: {dtype} cannot hold every integer below {count}")
    generator.shuffle(result)
    return result


_factory(
    ("randint", "randint.generator"),
    "SymInt high, SymInt[] size",
    _INTEGER_OPTIONS,
    lambda generator, *rest: _randint(generator, 0, *rest),
    dtypes=COUNTABLE,
    shape=creation_rules.of_size,
)
_factory(
    ("randint.low", "randint.low_generator"),
    "SymInt low, SymInt high, SymInt[] size",
    _INTEGER_OPTIONS,
    _randint,
    dtypes=COUNTABLE,
    shape=creation_rules.of_size,
)
for _names, _bounds, _kernel in (
    (("randint_like", "randint_like.generator"), "SymInt high", _randint_like_below),
    (("randint_like.Tensor", "randint_like.Tensor_generator"), "Tensor high", _randint_like_below),
    (("randint_like.low_dtype", "randint_like.low_generator_dtype"), "SymInt low, SymInt high", _randint_like),
):
    _factory(
        _names,
        f"Tensor self, {_bounds}",
        LIKE_OPTIONS,
        _kernel,
        dtypes=COUNTABLE,
        shape=elementwise_rules.unchanged,
        derivative=CONSTANT,
    )
_factory(
    ("randperm", "randperm.generator"),
    "SymInt n",
    _INTEGER_OPTIONS,
    _randperm,
    dtypes=ALL | HALVES,
    result=irregular,
    shape=creation_rules.vector,
)
