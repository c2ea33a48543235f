"""Products of matrices and of tensors."""

from __future__ import annotations

from collections.abc import Callable

from ndscript.runtime.dispatch.traits import within_operands
from ndscript.typesys.comparison import differs
from ndscript.typesys.dtypes import FAMILIES
from ndscript.typesys.shapes.dimensions import (
    ShapeError,
    axes,
    broadcast,
    broadcast_size,
    dimensions,
    equal,
    fixed,
    given,
    last,
    opened,
    rank_range,
    require_fit,
    require_rank,
    require_same_dtype,
    size_at,
    with_rank,
)
from ndscript.typesys.shapes.facts import Run, Shape, TensorFact, run_in
from ndscript.typesys.symbolic import Size

Product = Callable[[Shape, Shape], Shape]
_INNER = "the inner sizes"


@within_operands
def matmul(left: Shape, right: Shape, /) -> Shape:
    require_rank(left, 1, float("inf"), "the left operand")
    require_rank(right, 1, float("inf"), "the right operand")
    lead, (inner,) = last(left, 1)
    if rank_range(right) == (1, 1):
        equal(inner, size_at(right, 0), _INNER)
        return lead
    given(rank_range(right)[0] > 1)
    batch, (rows, columns) = last(right, 2)
    equal(inner, rows, _INNER)
    if not batch:
        return (*lead, columns)
    if not lead:
        return (*batch, columns)
    given(rank_range(lead)[0])
    lead, kept = last(lead, 1)
    return (*broadcast(lead, batch, before=2), *kept, columns)


def _of_ranks(left_rank: int, right_rank: int) -> Product:
    @within_operands
    def rule(left: Shape, right: Shape, /) -> Shape:
        one, other = with_rank(left, left_rank, "the left operand"), with_rank(right, right_rank, "the right operand")
        if left_rank == 3:
            batch = equal(one[0], other[0], "the batch sizes")
            return (batch, *matmul(one[1:], other[1:]))
        return matmul(one, other)

    return rule


dot, mv, mm, bmm = _of_ranks(1, 1), _of_ranks(2, 1), _of_ranks(2, 2), _of_ranks(3, 3)


@within_operands
def outer(left: Shape, right: Shape, /) -> Shape:
    return (*with_rank(left, 1, "the left operand"), *with_rank(right, 1, "the right operand"))


def summed_bmm(left: Shape, right: Shape, /) -> Shape:
    return bmm(left, right)[1:]


def added_to(multiplied: Product) -> Callable[[Shape, Shape, Shape], Shape]:
    """`addmm` and its like."""

    @within_operands
    def rule(base: Shape, left: Shape, right: Shape, /) -> Shape:
        result = multiplied(left, right)
        require_fit(base, result, "what is added")
        return result

    return rule


def chained(matrices: list[Shape | Run], /) -> Shape:
    shapes = [fixed(shape) for shape in matrices if not isinstance(shape, Run)]
    given(shapes and len(shapes) == len(matrices))
    result: Shape = shapes[0]
    for shape in shapes[1:]:
        result = matmul(result, shape)
    return result


def inner(left: Shape, right: Shape, /) -> Shape:
    one, other = fixed(left), fixed(right)
    if not (one and other):
        return one or other
    equal(one[-1], other[-1], "the last sizes")
    return one[:-1] + other[:-1]


def tensordot(left: Shape, right: Shape, left_dims: list[int], right_dims: list[int], /) -> Shape:
    given(len(left_dims) == len(right_dims))
    for one, other in zip(left_dims, right_dims):
        broadcast_size(size_at(left, one), size_at(right, other))
    pairs = ((fixed(left), axes(left, left_dims)), (fixed(right), axes(right, right_dims)))
    return tuple(size for shape, gone in pairs for index, size in enumerate(shape) if index not in gone)


def kronecker(left: Shape, right: Shape, /) -> Shape:
    rank = max(len(fixed(left)), len(fixed(right)))
    one, other = ((1,) * (rank - len(shape)) + fixed(shape) for shape in (left, right))
    return tuple(mine * theirs for mine, theirs in zip(one, other))


def cross(left: Shape, right: Shape, /, dim: Size | None) -> Shape:
    for shape in (left, right) if dim is not None else ():
        equal(size_at(shape, dim or 0), 3, f"the size of dimension {dim} and that of a vector in space")
    return broadcast(left, right)


def distances(left: Shape, right: Shape, /) -> Shape:
    (lead, (rows, width)), (batch, (columns, other)) = last(left, 2), last(right, 2)
    equal(width, other, "the last sizes")
    return (*broadcast(lead, batch, before=2), rows, columns)


def distances_within(shape: Shape, /) -> Shape:
    rows = with_rank(shape, 2)[0]
    return (rows * (rows - 1) // 2,)


def _is_summed_over(one: TensorFact, other: TensorFact, terms: list[str], output: str) -> bool:
    """Whether both operands have a dimension that is summed, which makes a matrix product of them."""
    if any("…" in term or len(term) != tensor.rank for term, tensor in zip(terms, (one, other))):
        return False
    wide = [
        {letter for letter, size in zip(term, fixed(tensor.shape)) if differs(size, 1)}
        for term, tensor in zip(terms, (one, other))
    ]
    return bool(wide[0] & wide[1] - set(output)) and 0 not in (*one.shape, *other.shape)


def einsum(equation: str, tensors: list[TensorFact | Run], /) -> TensorFact:
    shapes = [tensor.shape for tensor in tensors if not isinstance(tensor, Run)]
    dtypes = {tensor.dtype for tensor in tensors if not isinstance(tensor, Run)}
    inputs, arrow, output = equation.replace(" ", "").replace("...", "…").partition("->")
    terms = inputs.split(",")
    given(len(shapes) == len(tensors) == len(terms) and len(equation) < 1000)
    given(all(term.count("…") < 2 and all(map(str.isalpha, term.replace("…", ""))) for term in (*terms, output)))
    letters: dict[str, Size] = {}
    spanned: list[Shape] = []
    for number, (term, shape) in enumerate(zip(terms, shapes), 1):
        before, ellipsis, after = term.partition("…")
        if ellipsis:
            front, middle, back = opened(shape, len(before), len(after), f"operand {number}")
            spanned.append(middle)
        elif run_in(shape) is None and len(shape) != len(term):
            raise ShapeError(f"`{term}` is for {dimensions(len(term))}, but operand {number} has {len(shape)}")
        else:
            front, back = with_rank(shape, len(term), f"operand {number}"), ()
        for letter, size in zip(before + after, front + back):
            letters[letter] = broadcast_size(letters.get(letter, size), size, f" for `{letter}`")
    if not arrow:
        output = "…" + "".join(sorted(letter for letter in letters if inputs.count(letter) == 1))
    given(set(output) <= {*letters, "…"})
    batch = broadcast(*spanned)
    match tensors:
        case [TensorFact() as one, TensorFact() as other] if _is_summed_over(one, other, terms, output):
            require_same_dtype(other, one, "in a sum of products, the second operand")
    result = tuple(size for letter in output for size in (batch if letter == "…" else (letters[letter],)))
    return TensorFact(dtypes.pop() if len(dtypes) == 1 and dtypes <= {"float", *FAMILIES["inexact"]} else None, result)
