"""The dtypes and sizes that annotations give: `Annotated[Tensor, "float32[n, 2*d]"]` and `Float[Tensor, "n 2*d"]`.

Both spellings become one `TensorType`. Each of its sizes is a number, a formula in canonical form, `_` for any one
size, or `...` or `*name` for any number of dimensions. Nothing here is evaluated by Python.
"""

import operator
import re
from collections.abc import Callable
from functools import lru_cache

from ndscript.typesys.symbolic import UNKNOWN, Size, maximum, minimum, product, symbol
from ndscript.typesys.tokens import Tokens, TypeSyntaxError, quoted
from ndscript.typesys.types import TENSOR, TensorType, is_variadic

MOST_DIMENSIONS = 64  # numpy's limit.
_LONGEST_ANNOTATION = 2000
_DEEPEST_FORMULA = 16

_KINDS = "Bool Num Real Inexact Integer Float Complex Int UInt BFloat16 Float16 Float32 Float64 Complex64 Complex128"
_SIZED_INTEGERS = "Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64"
JAXTYPING_KINDS = frozenset(f"Shaped {_KINDS} {_SIZED_INTEGERS}".split())
_DTYPES = {kind.lower(): kind.lower() for kind in JAXTYPING_KINDS - {"Shaped"}}
_DTYPES |= {"half": "float16", "double": "float64", "short": "int16", "long": "int64"}

_LEVELS: tuple[dict[str, Callable[[Size, Size], Size]], ...] = (
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "//": operator.floordiv, "%": operator.mod},
)


def parse_tensor_annotation(text: str) -> TensorType:
    """The tensor that the string in `Annotated[Tensor, "float32[batch, 784]"]` describes.

    `Annotated` carries other metadata too, so a string that does not begin like a shape gives the plain tensor.
    """
    name, bracket, rest = text.strip().partition("[")
    name = name.rstrip().removeprefix("torch.")
    if not bracket:
        return TensorType(_DTYPES.get(name))
    if name and name not in _DTYPES:
        if not name.isidentifier():
            return TENSOR
        raise TypeSyntaxError(f"{quoted(name)} is not a dtype")
    _refuse_long(text)
    tokens, sizes = Tokens(rest), []
    while not tokens.accept("]"):
        sizes.append(_dimension(tokens))
        if tokens.next != "]" and not tokens.accept(","):
            raise tokens.unexpected("`,` or `]`")
    tokens.expect("")
    return _tensor(_DTYPES.get(name), sizes)


def parse_jaxtyping(kind: str, dims: str) -> TensorType:
    """The tensor that `Float[Tensor, "batch 784"]` describes. `kind` is one of `JAXTYPING_KINDS`."""
    if kind not in JAXTYPING_KINDS:
        raise TypeSyntaxError(f"{quoted(kind)} is not a kind of tensor")
    _refuse_long(dims)
    return _tensor(_DTYPES.get(kind.lower()), [_jaxtyping_dimension(word) for word in dims.split()])


@lru_cache(maxsize=1024)
def parse_size(text: str) -> Size:
    """The formula that one size of a `TensorType` is the text of."""
    tokens = Tokens(text)
    size = _formula(tokens, 0)
    tokens.expect("")
    return size


def _refuse_long(text: str) -> None:
    if len(text) > _LONGEST_ANNOTATION:
        raise TypeSyntaxError(f"a shape is at most {_LONGEST_ANNOTATION} characters long")


def _tensor(dtype: str | None, sizes: list[int | str]) -> TensorType:
    if sum(map(is_variadic, sizes)) > 1:
        raise TypeSyntaxError("a shape has at most one `...` or `*name`")
    if len(sizes) > MOST_DIMENSIONS:
        raise TypeSyntaxError(f"a tensor has at most {MOST_DIMENSIONS} dimensions")
    return TensorType(dtype, sizes)


def _jaxtyping_dimension(word: str) -> int | str:
    # `rows=4` only documents. `#n` may also be 1, `_n` and `?n` are not compared, and `{n}` is an argument's value.
    marks, rest = re.findall(r"^([#*_?]*)(?:\w+=)?(.*)", word)[0]
    if marks.strip("*") or "{" in rest:
        return "..." if "*" in marks else "_"
    tokens = Tokens(marks + rest)
    size = _dimension(tokens)
    if tokens.next == ",":
        raise TypeSyntaxError("in this spelling, spaces and not commas separate the sizes")
    tokens.expect("")
    return size


def _dimension(tokens: Tokens) -> int | str:
    if tokens.next in ("...", "_"):
        return tokens.take()
    if tokens.accept("*"):
        if not tokens.next.isidentifier():
            raise tokens.unexpected("a name after `*`")
        return "..." if tokens.accept("_") else f"*{tokens.take()}"
    size = _formula(tokens, 0)
    if size is UNKNOWN or (isinstance(size, int) and size >= 2**63):
        raise TypeSyntaxError("a size is too large or too intricate")
    if isinstance(size, int) and size < 0:
        raise TypeSyntaxError("a size cannot be negative; `_` stands for any size")
    return size if isinstance(size, int) else str(size)


def _formula(tokens: Tokens, depth: int, level: int = 0) -> Size:
    if level == len(_LEVELS):
        return _factor(tokens, depth)
    size = _formula(tokens, depth, level + 1)
    while tokens.next in _LEVELS[level]:
        sign, operand = tokens.take(), _formula(tokens, depth, level + 1)
        if operand == 0 and sign in ("//", "%"):
            raise TypeSyntaxError("a size divides by zero")
        size = _LEVELS[level][sign](size, operand)
    if tokens.next == "/":
        raise TypeSyntaxError("sizes are divided with `//`")
    return size


def _factor(tokens: Tokens, depth: int) -> Size:
    if depth > _DEEPEST_FORMULA:
        raise TypeSyntaxError("a size is nested too deeply")
    if tokens.accept("-"):
        return -_factor(tokens, depth + 1)
    base = _operand(tokens, depth)
    if not tokens.accept("**"):
        return base
    exponent = _factor(tokens, depth + 1)
    if not isinstance(exponent, int) or not 0 <= exponent < 64:
        raise TypeSyntaxError("an exponent is a number from 0 to 63")
    power = product([base] * exponent)
    return UNKNOWN if isinstance(power, int) and abs(power) >= 2**63 else power


def _operand(tokens: Tokens, depth: int) -> Size:
    if tokens.accept("("):
        inner = _formula(tokens, depth + 1)
        tokens.expect(")")
        return inner
    if tokens.next.isascii() and tokens.next.isdigit():
        return int(tokens.take())
    if not tokens.next.isidentifier() or tokens.next == "_":
        raise tokens.unexpected("a size")
    name = tokens.take()
    if name not in ("min", "max") or not tokens.accept("("):
        return symbol(name)
    one = _formula(tokens, depth + 1)
    tokens.expect(",")
    other = _formula(tokens, depth + 1)
    tokens.expect(")")
    return minimum(one, other) if name == "min" else maximum(one, other)
