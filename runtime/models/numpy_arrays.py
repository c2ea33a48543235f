"""The little numpy that constructors use, on real arrays of numbers.

Each function is listed with a bound on the elements of its result, which is charged before the call. A scalar result
becomes Python's own number.
"""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ndscript.frontend.evaluator.values import Tensor, TorchName, Unknown
from ndscript.runtime.models import tensors_eager
from ndscript.runtime.models.tensors_eager import Eager
from ndscript.runtime.models.tensors_store import MOST_ELEMENTS, UnknowableError, elements_of, is_in_place, with_array

CONSTANTS = {"numpy.newaxis": None, "numpy.euler_gamma": np.euler_gamma}
PROPERTIES = {"shape", "ndim", "size", "dtype", "T", "real", "imag"}
WRITERS = set("fill fill_diagonal sort put putmask place copyto put_along_axis partition resize shuffle at".split())
_DRAWS = {"random.normal": 2, "random.uniform": 2, "random.random": 0, "random.standard_normal": 0}  # Where `size` is.
_DTYPES = (
    "bool bool_ int8 int16 int32 int64 int_ intp uint8 float16 float32 float64 double complex64 complex128".split()
)
_KEYWORDS = set(
    "axis axes dtype keepdims num endpoint base indexing shape start stop step decimals k n ddof fill_value a_min a_max"
    " min max repeats reps shift copy rtol atol".split()
)


def _size(array: Any) -> int:
    """A sum over an empty dimension has as many elements as the others."""
    return math.prod(size or 1 for size in np.shape(array))


def _like(array: Any, fill_value: Any = 0, dtype: Any = None) -> int:
    return _size(array)


def _total(*given: Any, **named: Any) -> int:
    return sum(_total(*item) if isinstance(item, list | tuple) else _size(item) for item in given)


def _broadcast(*given: Any, **named: Any) -> int:
    return math.prod(size or 1 for size in np.broadcast_shapes(*map(np.shape, (*given, *named.values()))))


def _of_shape(shape: Any, *others: Any, **named: Any) -> int:
    return math.prod(map(operator.index, np.ravel(shape)))


def _product(*given: Any, **named: Any) -> int:
    return math.prod(map(_size, given))


def _range(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> int:
    return math.ceil(abs(float((start if stop is None else stop - start) / step)))


def _contracted(left: Any, right: Any) -> int:
    return _product(left, right) // max(np.shape(left)[-1] if np.ndim(left) and np.ndim(right) else 1, 1)


def _tiled(array: Any, *counts: Any, **named: Any) -> int:
    times = np.ravel(counts[0] if counts else named.get("reps", 1))
    return _size(array) * math.prod(max(int(count), 1) for count in times)


def _each(bound: Callable[..., int], names: str) -> dict[str, Callable[..., int]]:
    return dict.fromkeys(names.split(), bound)


_UFUNCS = (
    "abs absolute sign sqrt square exp exp2 expm1 log log2 log10 log1p sin cos tan tanh sinh cosh arcsin arccos arctan"
    " arctan2 ceil floor rint trunc isnan isinf isfinite deg2rad rad2deg add subtract multiply divide floor_divide mod"
    " power maximum minimum equal not_equal less greater logical_and logical_or logical_not gcd lcm"
)
_BOUNDS = {
    **_each(_broadcast, f"{_UFUNCS} where clip isclose allclose"),
    **_each(_total, "array asarray ascontiguousarray copy astype fill fill_diagonal"),
    **_each(_total, "prod sum mean std var median min max amin amax argmin argmax all any cumsum cumprod"),
    **_each(_total, "concatenate stack hstack vstack append sort argsort unique flip roll array_equal isscalar"),
    **_each(_total, "reshape ravel flatten transpose squeeze expand_dims swapaxes moveaxis atleast_1d ndim shape size"),
    **_each(_total, " ".join(_DTYPES)),
    **_each(_of_shape, "zeros ones full"),
    **_each(_product, "outer kron einsum"),
    **_each(_contracted, "dot matmul"),
    **_each(lambda array, decimals=0: _size(array) + abs(decimals), "round around"),
    **_each(_like, "zeros_like ones_like full_like"),
    "tile": _tiled,
    "repeat": lambda array, repeats, *others, **named: _size(array) * int(np.max(repeats)),
    "diff": lambda array, n=1, axis=-1: (_size(array) + 1000) * n,
    **_each(lambda start, stop, num=50, *others, **named: num * _broadcast(start, stop), "linspace logspace geomspace"),
    **_each(lambda rows, columns=0, *others, **named: max(rows, columns or 0) ** 2, "eye identity"),
    **_each(lambda array, *others, **named: _size(array) ** (2 if np.ndim(array) == 1 else 1), "tril triu"),
    **_each(lambda length: int(length), "hanning hamming blackman"),
    "meshgrid": lambda *axes, **named: len(axes) * _product(*axes),
    "arange": _range,
}
_METHODS = set(
    "astype copy reshape ravel flatten transpose squeeze swapaxes prod sum mean std var min max argmin argmax all any"
    " cumsum cumprod argsort round clip dot repeat fill sort".split()
)
_SIGNS = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
_SPECIALS = {
    **_each(_broadcast, " ".join([*_SIGNS, *(f"i{name}" for name in _SIGNS), "neg pos invert eq ne lt le gt ge"])),
    **_each(lambda array, index, *value: _indexed(array, index), "getitem setitem"),
    "matmul": _contracted,
}


def _indexed(array: Any, index: Any) -> int:
    """Slices make a view. Each array among the indices may multiply the elements."""
    arrays = [np.asarray(item) for item in (index if type(index) is tuple else [index]) if np.ndim(item)]
    counts = [item.size for item in arrays if item.dtype != bool]
    rest = array.size // max(min(array.shape, default=1), 1)
    return (math.prod(counts) * rest if counts else array.size) if arrays else 0


def attribute(eager: Eager, owner: Any, name: str) -> Any:
    if name == "shape" and isinstance(owner, Tensor):
        return tensors_eager.sizes_of(owner)
    array = _argument(eager, owner)
    if name == "dtype":
        return TorchName(f"numpy.{np.asarray(array).dtype.name}")
    return _value(eager, getattr(np.asarray(array), name), [owner])


def perform(eager: Eager, kind: str, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """`kind` is "function", "method" or "special". A method's receiver may be a number, which numpy's scalars are."""
    name = {"numpy.empty": "zeros", "numpy.empty_like": "zeros_like"}.get(name, name.removeprefix("numpy."))
    if kind == "method" and name in ("tolist", "item") and len(positional) == 1:
        rule = tensors_eager.METHODS[name]
        return rule(eager, positional[0]) if isinstance(positional[0], Tensor) else positional[0]
    if name == "random.default_rng" and not eager.is_building:
        return TorchName("numpy.random")  # Its methods have the names of these functions.
    if not eager.is_building and (outline := _outline(eager, kind, name, positional, named)):
        return outline
    bound = (_SPECIALS if kind == "special" else _BOUNDS if kind == "function" or name in _METHODS else {}).get(name)
    if bound is None or not _KEYWORDS.issuperset(named):
        raise UnknowableError(f"ndscript does not evaluate this use of numpy's `{name[:60]}`")
    arguments = [_argument(eager, value) for value in positional]
    keywords = {key: _argument(eager, value) for key, value in named.items()}
    for index, value in enumerate(arguments):
        if isinstance(value, str) and not (name == "einsum" and index == 0):
            arguments[index] = _dtype(value)
    if isinstance(keywords.get("dtype"), str):
        keywords["dtype"] = _dtype(keywords["dtype"])
    count = max(bound(*arguments, **keywords), 0)
    if count > 16 * MOST_ELEMENTS and not eager.is_building:
        raise UnknowableError("a check does not work out a large array")
    eager.charge(count, None)
    if kind == "method":
        function = getattr(np.asarray(arguments.pop(0)), name)
    else:
        function = getattr(operator, f"__{name}__") if kind == "special" else getattr(np, name)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        result = function(*arguments, **keywords)
    return positional[0] if kind == "special" and is_in_place(kind, name) else _value(eager, result, positional)


def _outline(eager: Eager, kind: str, name: str, given: Sequence[Any], named: Mapping[str, Any]) -> Tensor | None:
    """A random array, and the commonest uses of one, by dtype and shape alone."""
    if name in _DRAWS and set(named) <= {"size"}:
        size = named.get("size", given[_DRAWS[name]] if len(given) > _DRAWS[name] else None)
        sizes = tuple(size) if isinstance(size, list | tuple) else (size,)
        return Tensor("float64", sizes, is_numpy=True) if all(type(size) is int for size in sizes) else None
    if named or not given:
        return None
    if name in ("random.rand", "random.randn") and all(type(size) is int for size in given):
        return Tensor("float64", tuple(given), is_numpy=True)
    array = given[0]
    if not isinstance(array, Tensor) or array.array is not None or not array.shape or len(given) != 2:
        return None
    if kind == "method" and name == "astype" and isinstance(given[1], str | TorchName):
        dtype = _dtype(given[1]) if isinstance(given[1], str) else _argument(eager, given[1])
        return Tensor(dtype.name, array.shape, is_numpy=True)
    is_row = name == "getitem" and type(given[1]) is int and len(array.shape) > 1
    return Tensor(array.dtype, array.shape[1:], is_numpy=True) if is_row else None


def _dtype(name: str) -> Any:
    if name not in (*_DTYPES, "int", "float"):
        raise UnknowableError(f"`{name[:40]}` is not one of numpy's dtypes for numbers")
    return np.dtype(name.replace("bool_", "bool"))


def _argument(eager: Eager, value: Any, depth: int = 0) -> Any:
    if isinstance(value, Unknown):
        raise UnknowableError(value)
    if isinstance(value, Tensor):
        return elements_of(value)
    if isinstance(value, TorchName):
        return _dtype(value.path.removeprefix("numpy."))
    if isinstance(value, list | tuple | range) and depth < 32:
        eager.budget.step(1 + len(value) // 8)
        items = [_argument(eager, item, depth + 1) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if type(value) is slice:
        return slice(*(_argument(eager, part, depth + 1) for part in (value.start, value.stop, value.step)))
    # A larger int or a string in a list would make an array of Python's objects, whose arithmetic has no bound.
    is_number = type(value) in (bool, float, complex) or (type(value) is int and -(2**63) <= value < 2**63)
    is_option = depth == 0 and (type(value) is str or any(value is kind for kind in (bool, int, float, complex)))
    if not (is_number or is_option or value is None or value is ...):
        raise UnknowableError("numpy is evaluated only on numbers")
    return value


def _value(eager: Eager, result: Any, given: Sequence[Any]) -> Any:
    if isinstance(result, list | tuple):
        return tuple(_value(eager, item, given) for item in result)
    if not isinstance(result, np.ndarray | np.generic):
        return result
    if result.dtype.kind not in "biufc":
        raise UnknowableError("numpy is evaluated only on numbers")
    if isinstance(result, np.generic):
        number = result.item()
        return eager.doubles.setdefault(id(number), number) if type(result) is np.float64 else number
    source = next((one for one in given if isinstance(one, Tensor) and np.may_share_memory(one.array, result)), None)
    return eager.share(with_array(result, True), source) if source else with_array(result, True)
