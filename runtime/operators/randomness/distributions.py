"""Samples of named distributions, whose parameters are numbers or tensors."""

from collections.abc import Callable
from functools import partial
from math import isfinite
from typing import Any

import numpy as np

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import Array
from ndscript.runtime.dispatch.declaration import CONSTANT, operator
from ndscript.runtime.dispatch.derived import require_writable
from ndscript.runtime.dispatch.dtype_rules import computed, matching, same
from ndscript.runtime.operators import scratch
from ndscript.runtime.operators.creation.factories import zeros
from ndscript.runtime.operators.creation.filling import blank
from ndscript.runtime.operators.creation.numbers import fitted
from ndscript.runtime.operators.creation.options import OPTIONS
from ndscript.runtime.operators.randomness.drawing import (
    COUNTABLE,
    GENERATOR,
    INEXACT,
    REAL,
    integers,
    normal,
    uniform,
)
from ndscript.runtime.operators.views.axes import broadcast_shape
from ndscript.runtime.operators.views.memory import expanded, in_rows, zeroed
from ndscript.runtime.shape_rules import creation as creation_rules
from ndscript.runtime.shape_rules import elementwise as elementwise_rules
from ndscript.typesys.dtypes import ALL, FLOATING, HALVES, INT64, DtypeSet, is_floating

# Given a generator, the tensor to fill and the parameters, the values for it.
_Draw = Callable[..., Any]


def _filled(draw: _Draw, target: Array, *arguments: Any) -> Array:
    *parameters, generator, context = arguments
    require_writable(target)
    target[...] = draw(generator or context.generator, target, *parameters)
    return target


def _sampler(name: str, parameters: str, dtypes: DtypeSet, functional: str = "") -> Callable[[_Draw], _Draw]:
    """Declares `name`, which fills a tensor in place, and the form that fills a new tensor like it."""

    def register(draw: _Draw) -> _Draw:
        in_place = partial(_filled, draw)
        rest = f"{parameters}{', ' * bool(parameters)}*, {GENERATOR}"
        operator(
            f"{name}(Tensor(a!) self, {rest}) -> Tensor(a!)", dtypes=dtypes, needs_context=True, derivative=CONSTANT
        )(in_place)
        if functional:
            operator(
                f"{functional}(Tensor self, {rest}) -> Tensor",
                dtypes=dtypes,
                needs_context=True,
                shape=elementwise_rules.unchanged,
                derivative=CONSTANT,
            )(lambda tensor, *arguments: in_place(blank(tensor), *arguments))
        return draw

    return register


def _require(holds: Any, demand: str) -> None:
    if not np.all(holds):
        raise RuntimeError(demand)


@_sampler("uniform_", "float from=0., float to=1.", INEXACT, "uniform")
def _uniform(generator: Any, target: Array, low: float, high: float) -> Array:
    _require(low <= high and isfinite(high - low), f"uniform_ needs a finite range, not {low} to {high}")
    for number in (low, high, high - low):
        fitted(number, target.dtype)
    return uniform(generator, target.shape, target.dtype, low, high)


@_sampler("normal_", "float mean=0., float std=1.", INEXACT, "normal_functional")
def _normal(generator: Any, target: Array, mean: float, deviation: float) -> Any:
    _require(deviation >= 0, f"normal expects std >= 0.0, not {deviation}")
    centre = complex(mean, mean) if target.dtype.kind == "c" else mean
    return normal(generator, target.shape, target.dtype) * deviation + centre


@_sampler("log_normal_", "float mean=1., float std=2.", REAL, "log_normal")
def _log_normal(generator: Any, target: Array, mean: float, deviation: float) -> Any:
    _require(deviation > 0, f"log_normal_ expects std > 0.0, not {deviation}")
    return generator.lognormal(mean, deviation, target.shape)


@_sampler("exponential_", "float lambd=1.", REAL, "exponential")
def _exponential(generator: Any, target: Array, rate: float) -> Any:
    _require(rate > 0, f"exponential_ expects lambd > 0.0, not {rate}")
    return generator.exponential(1 / rate, target.shape)


@_sampler("cauchy_", "float median=0., float sigma=1.", REAL, "cauchy")
def _cauchy(generator: Any, target: Array, median: float, scale: float) -> Any:
    _require(scale > 0, f"cauchy_ expects sigma > 0.0, not {scale}")
    return generator.standard_cauchy(target.shape) * scale + median


@_sampler("geometric_", "float p", ALL | HALVES, "geometric")
def _geometric(generator: Any, target: Array, chance: float) -> Any:
    _require(0 < chance < 1, f"geometric_ expects p to be in (0, 1), not {chance}")
    return generator.geometric(chance, target.shape)


@_sampler("random_.from", "int from, int? to", COUNTABLE, "random.from")
def _random_between(generator: Any, target: Array, low: int, high: int | None) -> Array:
    return integers(generator, target.shape, target.dtype, low, high)


@_sampler("random_.to", "int to", COUNTABLE, "random.to")
@_sampler("random_", "", COUNTABLE, "random")
def _random_below(generator: Any, target: Array, high: int | None = None) -> Array:
    return integers(generator, target.shape, target.dtype, 0, high)


@_sampler("bernoulli_.float", "float p=0.5", COUNTABLE)
@_sampler("bernoulli_.Tensor", "Tensor p", COUNTABLE, "bernoulli.Tensor")
def _bernoulli(generator: Any, target: Array, chance: Array | float) -> Any:
    chances = np.asarray(chance)
    _require(is_floating(chances.dtype), f"bernoulli needs floating-point probabilities, not {chances.dtype}")
    _require((chances >= 0) & (chances <= 1), "bernoulli expects every probability to be in [0, 1]")
    return generator.random(target.shape) < expanded(chances, target.shape)


@operator(
    f"bernoulli.p(Tensor self, float p, *, {GENERATOR}) -> Tensor",
    dtypes=COUNTABLE,
    needs_context=True,
    shape=elementwise_rules.unchanged,
)
def bernoulli_like(tensor: Array, chance: Array | float, generator: Any, context: Context) -> Array:
    return np.asarray(_bernoulli(generator or context.generator, tensor, chance), tensor.dtype)


@operator(
    f"bernoulli(Tensor self, *, {GENERATOR}) -> Tensor",
    dtypes=REAL,
    needs_context=True,
    shape=elementwise_rules.unchanged,
)
def bernoulli(chances: Array, generator: Any, context: Context) -> Array:
    return bernoulli_like(chances, chances, generator, context)


@operator(
    f"normal.Tensor_float(Tensor mean, float std=1., *, {GENERATOR}) -> Tensor",
    f"normal.float_Tensor(float mean, Tensor std, *, {GENERATOR}) -> Tensor",
    f"normal.Tensor_Tensor(Tensor mean, Tensor std, *, {GENERATOR}) -> Tensor",
    dtypes=INEXACT,
    result=computed,
    needs_context=True,
    shape=elementwise_rules.broadcast_pair,
)
def normal_around(mean: Any, deviation: Any, generator: Any, context: Context) -> Any:
    _require(np.isrealobj(deviation) and deviation >= 0, "normal expects every std to be real and >= 0.0")
    shape = broadcast_shape(np.shape(mean), np.shape(deviation))
    dtype = (mean if isinstance(mean, np.ndarray) else deviation).dtype
    return in_rows(normal(generator or context.generator, shape, dtype) * deviation + mean)


@operator(
    f"normal.float_float(float mean, float std, SymInt[] size, *, {GENERATOR}, {OPTIONS}) -> Tensor",
    dtypes=INEXACT,
    needs_context=True,
    shape=creation_rules.of_size,
)
def normal_sized(mean: float, deviation: float, shape: list[int], generator: Any, *options: Any) -> Array:
    result = zeros(shape, *options[:-1])
    result[...] = _normal(generator or options[-1].generator, result, mean, deviation)
    return result


@operator(
    f"poisson(Tensor self, {GENERATOR}) -> Tensor",
    dtypes=REAL,
    result=computed,
    needs_context=True,
    shape=elementwise_rules.unchanged,
)
def poisson(rates: Array, generator: Any, context: Context) -> Array:
    _require((rates >= 0) & (rates < 2.0**62), "poisson expects every rate to be from 0 to 2**62")
    return np.asarray((generator or context.generator).poisson(rates))


@operator(
    f"binomial(Tensor count, Tensor prob, {GENERATOR}) -> Tensor",
    dtypes=FLOATING,
    result=matching,
    needs_context=True,
    scratch=scratch.broadcast,
)
def binomial(counts: Array, chances: Array, generator: Any, context: Context) -> Array:
    broadcast_shape(counts.shape, chances.shape)
    _require((counts < 2.0**62) & ~np.isnan(chances), "binomial expects counts below 2**62, and no nan")
    return np.asarray((generator or context.generator).binomial(counts.clip(0).astype(INT64), chances.clip(0, 1)))


@operator(
    f"_standard_gamma(Tensor self, {GENERATOR}) -> Tensor",
    dtypes=FLOATING,
    result=computed,
    needs_context=True,
    shape=elementwise_rules.unchanged,
)
def standard_gamma(shapes: Array, generator: Any, context: Context) -> Any:
    _require(shapes >= 0, "the gamma distribution expects every concentration to be >= 0.0")
    return np.maximum((generator or context.generator).standard_gamma(np.abs(shapes)), np.finfo(shapes.dtype).tiny)


@operator(
    f"multinomial(Tensor self, SymInt num_samples, bool replacement=False, *, {GENERATOR}) -> Tensor",
    dtypes=REAL,
    result=same.giving(INT64),
    needs_context=True,
    shape=creation_rules.drawn,
    derivative=CONSTANT,
)
def multinomial(weights: Array, count: int, replacement: bool, generator: Any, context: Context) -> Array:
    if weights.ndim not in (1, 2) or not weights.shape[-1]:
        raise RuntimeError(f"multinomial needs a vector or a matrix of weights, not the shape {list(weights.shape)}")
    rows, generator = np.atleast_2d(weights).astype(np.float64), generator or context.generator
    if count <= 0 or (count > rows.shape[1] and not replacement):
        how = "with" if replacement else "without"
        raise RuntimeError(f"cannot draw {count} samples from {rows.shape[1]} categories {how} replacement")
    _require(np.isfinite(rows) & (rows >= 0), "probability tensor contains either `inf`, `nan` or element < 0")
    largest = rows.max(1, keepdims=True)
    _require(largest > 0, "invalid multinomial distribution: the weights of a row sum to 0")
    rows /= largest
    result = zeroed([*weights.shape[:-1], count], INT64)
    if replacement:
        # Complex numbers sort by their real part first, which lets one search serve every row.
        bounds, row = rows.cumsum(1), np.arange(len(rows))[:, None]
        keys = row + 1j * (bounds / bounds[:, -1:])
        picks = np.searchsorted(keys.ravel(), row + 1j * generator.random((len(rows), count)), "right")
        picks -= row * rows.shape[1]
    else:
        # Categories race with exponential waiting times, and arrive in the order of successive draws.
        waits = generator.standard_exponential(rows.shape) / np.abs(rows)
        picks = waits.argmin(1, keepdims=True) if count == 1 else waits.argsort(1)[:, :count]
    result[...] = picks
    return result


# What `torch.nn.init` calls.
for _schema, _draw in (
    (f"_no_grad_uniform_(Tensor(a!) tensor, float a, float b, {GENERATOR}) -> Tensor(a!)", _uniform),
    (f"_no_grad_normal_(Tensor(a!) tensor, float mean, float std, {GENERATOR}) -> Tensor(a!)", _normal),
):
    operator(_schema, dtypes=INEXACT, needs_context=True)(partial(_filled, _draw))
