"""Products of matrices and vectors."""

from functools import lru_cache, reduce
from string import ascii_letters
from typing import Any

from ndscript.runtime.autodiff.terms import Term, ops


def by_left(grad: Term, rank: int, right: Term) -> Any:
    """Of `matmul`, whose left operand has `rank` dimensions."""
    if right.ndim == 1:
        return grad.unsqueeze(-1) * right
    return (grad.unsqueeze(-2) @ right.mT()).squeeze(-2) if rank == 1 else grad @ right.mT()


def by_right(grad: Term, left: Term, rank: int) -> Any:
    if left.ndim == 1:
        return grad * left if rank == 1 else left.unsqueeze(-1) * grad.unsqueeze(-2)
    if rank == 1:
        return (grad.unsqueeze(-2) @ left).squeeze(-2)
    return left.flatten(0, -2).mT() @ grad.flatten(0, -2) if rank == 2 else left.mT() @ grad


def by_weight(grad: Term, tensor: Term, rank: int) -> Any:
    """Of `linear`."""
    return by_right(grad, tensor, rank) if rank == 1 else by_right(grad, tensor, rank).mT()


def scaled(grad: Term, factor: float) -> Any:
    return grad if factor == 1 else grad * factor


@lru_cache(256)
def _spelled_out(equation: str, *ranks: int) -> tuple[list[str], str, str]:
    """The letters of each operand and of the result, with new ones for the dots, and then those that are left."""
    spare = [letter for letter in ascii_letters if letter not in equation]
    given, arrow, output = equation.replace(" ", "").partition("->")
    terms = given.split(",")
    widths = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    dots = "".join(spare.pop() for _ in range(max(widths)))
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in given if letter.isalpha() and given.count(letter) == 1))
    terms = [term.replace("...", dots[len(dots) - width :]) for term, width in zip(terms, widths)]
    return terms, output.replace("...", dots), "".join(spare)


def einsum(grad: Term, equation: str, tensors: list[Term], wanted: list[bool]) -> list[Any]:
    terms, output, left = _spelled_out(equation, *[tensor.ndim for tensor in tensors])
    spare = [*left]

    def gradient(place: int) -> Any:
        others = [(output, grad), *(pair for at, pair in enumerate(zip(terms, tensors)) if at != place)]
        shape, letters = tensors[place].shape, ""
        for letter, size in zip(terms[place], shape):
            if letter in letters:  # A diagonal.
                others.append((letter + (letter := spare.pop()), ops.eye(size, dtype=grad.dtype)))
            letters += letter
        given = ",".join([term for term, _ in others])
        present = "".join([letter for letter in letters if letter in given])
        found = ops.einsum(f"{given}->{present}", [tensor for _, tensor in others])
        sizes = dict(zip(present, found.shape))
        found = found if present == letters else found.reshape([sizes.get(letter, 1) for letter in letters])
        return found if found.shape == shape else found.expand([-1 if size == 1 else size for size in shape])

    return [gradient(place) if is_wanted else None for place, is_wanted in enumerate(wanted)]


def einsum_of_lists(*arguments: Any) -> Any:
    tensors, lists = arguments[:-1:2], [*arguments[1::2], *arguments[len(arguments) // 2 * 2 :]]
    if not all(type(numbers) is list and all(number in range(52) for number in numbers) for numbers in lists):
        return NotImplemented
    terms = ["".join(ascii_letters.swapcase()[number] for number in numbers) for numbers in lists]
    return ops.einsum("->".join([",".join(terms[: len(tensors)]), *terms[len(tensors) :]]), [*tensors])


def tensordot(left: Term, right: Term, left_dims: list[int], right_dims: list[int]) -> Any:
    first, second = ascii_letters[: left.ndim], list(ascii_letters[left.ndim : left.ndim + right.ndim])
    for left_dim, right_dim in zip(left_dims, right_dims):
        second[right_dim] = first[left_dim]
    output = [letter for letter in (*first, *second) if (letter in first) != (letter in second)]
    return ops.einsum(f"{first},{''.join(second)}->{''.join(output)}", [left, right])


def cross(left: Term, right: Term, dim: int | None) -> Any:
    return ops.linalg_cross(left, right, dim=left.shape.index(3) if dim is None else dim)


def _is_vector(matrix: Term, side: Term) -> bool:
    return side.ndim == 1 or side.shape == matrix.shape[:-1]


def solved(matrix: Term, columns: Term) -> Any:
    """With equal ranks, a batch of matrices is not taken for one of vectors."""
    return ops.linalg_solve(matrix, columns.reshape([1] * (matrix.ndim - columns.ndim) + columns.shape))


def solve(grad: Term, matrix: Term, side: Term, result: Term, is_left: bool, by_matrix: bool) -> Any:
    if is_vector := _is_vector(matrix, side):
        grad, result = grad.unsqueeze(-1), result.unsqueeze(-1)
    by_side = solved(matrix.mT(), grad) if is_left else solved(matrix, grad.mT()).mT()
    if by_matrix:
        return -(by_side @ result.mT() if is_left else result.mT() @ by_side)
    return by_side.squeeze(-1) if is_vector else by_side


def chained(matrices: list[Term]) -> Any:
    return reduce(ops.matmul, matrices)


def inner(left: Term, right: Term) -> Any:
    return tensordot(left, right, [-1], [-1]) if left.ndim and right.ndim else left * right
