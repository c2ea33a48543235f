"""Calls each creation, view, indexing and random kernel, and torch's, with arguments drawn from the schema.

Most drawn calls are wrong, so this holds refusals to torch's as well as values, dtypes, aliasing and contiguity.
"""

import random
import re
import warnings

import numpy as np
import pytest
import torch

from ndscript.runtime.core.context import Context
from ndscript.runtime.core.values import CPU
from ndscript.runtime.dispatch.table import Table, declared
from ndscript.runtime.operators.subscripts import get_item, set_item

CALLS = 200
FAMILIES = tuple(f"ndscript.runtime.operators.{name}" for name in ("creation", "views", "indexing", "randomness"))
DTYPES = ["float32"] * 4 + ["int64"] * 2 + ["float64", "bool", "uint8", "float16", "complex64", "int32"]
# These are left to the recorded cases: we depart from torch on purpose, `torch.ops` cannot call them, or it crashes.
LEFT_OUT = re.compile(
    r"^ndscript::|grad|backward|Generator|manual_seed|_reshape_alias|resize|::(as_)?tensor(\.|$)|to\.prim|with_index|prim::name"
    r"|_local_scalar|_infer_size|broadcast_shapes|range\.step|repeat_interleave\.Tensor|stride\.|sym_is|chalf|get_default"
)
TOLERATED = re.compile(
    r"source tensor shape must match|cannot be broadcast to indexing result|view size is not compatible with input t"
    r"|different element sizes|high must be a scalar|^(index_reduce|l..space) not implemented"
)


def overloads():
    names = sorted(name for name, found in declared().items() if any(map(is_ours, found)))
    names += [f"{name}_" for name in names if f"{name}_" not in declared()]
    for name in names:
        for operator in Table().overloads(name):
            wanted = operator.implemented and is_ours(operator.functional or operator)
            if (
                wanted
                and not LEFT_OUT.search(f"{name}.{operator.overload}")
                and not any(p.is_output for p in operator.schema.parameters)
            ):
                yield pytest.param(operator, id=f"{name}.{operator.overload}")


def is_ours(operator):
    return (getattr(operator.kernel, "func", operator.kernel).__module__ or "").startswith(FAMILIES)


class Arguments:
    """Draws one call. Its tensors tend to share a shape and a dtype, so that enough calls are valid."""

    def __init__(self, rng, orders="CCF"):
        self.rng, self.orders = rng, orders
        self.shape, self.dtype = self.sizes(), rng.choice(DTYPES)

    def sizes(self):
        return [
            self.rng.choice([0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4])
            for _ in range(self.rng.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]))
        ]

    def tensor(self, name):
        rng = self.rng
        near = [size if rng.random() < 0.7 else rng.choice([1, 2]) for size in self.shape]
        shape = rng.choice(
            [self.shape] * (20 if name == "self" else 5) + [near, near, near[:1], near[1:], [], self.sizes()]
        )
        dtype = self.dtype if rng.random() < 0.85 else rng.choice(DTYPES)
        values = np.random.default_rng(rng.getrandbits(32))
        if name in ("index", "indices", "repeats"):
            dtype = rng.choice(["int64"] * 8 + ["int32", "bool" if shape else "int64"])
            data = values.integers(rng.choice([0, 0, 0, -1]), rng.choice([1, 2, 2, 4]), shape)
        else:
            dtype = "bool" if name == "mask" and rng.random() < 0.9 else dtype
            data = values.integers(0, 2 if dtype == "bool" else 6, shape) * rng.choice([1, 1, 0.125])
            data = data * (1 + 1j) if dtype == "complex64" else data
        return np.array(np.asarray(data).astype(dtype), order=rng.choice(self.orders))

    def value(self, name, kind, spelling):
        rng = self.rng
        if kind.startswith("Optional["):
            return (
                None
                if rng.random() < 0.5 or name == "pin_memory" or spelling == "Generator"
                else self.value(name, kind[9:-1], spelling)
            )
        if kind == "List[int]":
            dims = rng.sample(range(len(self.shape)), len(self.shape))
            loose = [rng.randint(-2, 3) for _ in range(rng.randint(0, 3))]
            return rng.choice(
                [self.sizes(), [*self.shape], self.shape[::-1], dims, dims[:2], loose, [-1], [2, *self.shape]]
            )
        if kind.startswith("List["):
            element = kind[5:-1] if "Tensor" in kind else rng.choice(["int", "bool", "float"])
            items = [self.value(name, element, spelling) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
            return [*items, self.value(name, "Tensor" if "Tensor" in kind else element, spelling)]
        if kind == "Tensor":
            return self.tensor(name)
        if spelling == "ScalarType":
            return rng.choice([0, 3, 4, 5, 6, 6, 7, 9, 11])
        choices = {
            "Layout": [0],
            "MemoryFormat": [0, 0, 1, 2],
            "Device": [CPU],
            "int": [0, 0, 0, 1, 1, 1, 2, 2, 3, 5, -1, -1, -2, -4],
            "bool": [False, True],
            "float": [0.5, 1.0, 2.5, -1.5] + [0.0] * (name != "base"),
            "complex": [1 + 2j],
            "Scalar": [0, 1, 2, 7, -3, 0.5, 2.5, -1.5, True, 1j] + [300, float("inf")] * (name not in ("start", "end")),
            "str": {
                "reduce": ["sum", "prod", "mean", "amax", "amin", "add", "multiply"],
                "indexing": ["ij", "xy", "x"],
                "padding_side": ["left", "right"],
            }.get(name, ["cpu", "cuda"]),
        }
        return rng.choice(choices.get(spelling) or choices[kind])


def mapped(value, leaf):
    return [mapped(item, leaf) for item in value] if isinstance(value, list | tuple) else leaf(value)


def for_torch(value):
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value).clone() if value.size else torch.from_numpy(value).new_zeros(value.shape)
    return torch.device(value) if value is CPU else value


def from_torch(value):
    if isinstance(value, torch.Tensor) and value.dtype == torch.complex32:
        raise RuntimeError("numpy has no complex half")
    return (
        value.numpy(force=True)
        if isinstance(value, torch.Tensor)
        else str(value)
        if isinstance(value, torch.device)
        else value
    )


def leaves(value):
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def difference(got, given, expected, originals, values):
    if len(leaves(got)) != len(leaves(expected)):
        return "number of results"
    for ours, theirs in zip(leaves(got), leaves(expected)):
        if not isinstance(theirs, np.ndarray):
            if ours != theirs or (type(ours) is not type(theirs) and not isinstance(ours, str)):
                return f"{ours!r}, not {theirs!r}"
        elif type(ours) is not np.ndarray or (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours!r}, not {theirs!r}"
        elif values and not np.allclose(ours, theirs, 2e-3 if ours.itemsize == 2 else 1e-5, 1e-6, equal_nan=True):
            return f"{ours.tolist()}, not {theirs.tolist()}"
        elif theirs.flags.c_contiguous and not ours.flags.c_contiguous:
            return "not contiguous"
        elif ours.flags.writeable and shares(ours, given) != shares(theirs, originals):
            return "a view" if shares(ours, given) else "a copy"
    return None


def shares(result, arguments):
    return any(isinstance(given, np.ndarray) and np.may_share_memory(result, given) for given in leaves(arguments))


def disagreement(our_error, their_error, arguments, result):
    """torch skips some checks where there is nothing to do, and has a few refusals that we see no reason for."""
    idle = any(isinstance(value, np.ndarray) and not value.size for value in leaves([arguments, result]))
    if idle or (our_error and their_error) or TOLERATED.search(str(our_error or their_error)):
        return None
    return f"only we refuse: {our_error}" if our_error else f"only torch refuses: {their_error}"


def outcome(call):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return call(), None
    except (RuntimeError, IndexError) as error:
        return None, error


def in_torch(operator, arguments):
    namespace, name = operator.name.split("::")
    function = getattr(getattr(getattr(torch.ops, namespace), name), operator.overload or "default")
    pairs = list(zip(operator.schema.parameters, arguments))
    try:
        keywords = {p.name: v for p, v in pairs if p.keyword_only}
        return mapped(function(*(v for p, v in pairs if not p.keyword_only), **keywords), from_torch)
    except (ValueError, TypeError) as error:
        raise RuntimeError(error) from None


def brief(value):
    if not isinstance(value, np.ndarray):
        return value
    return f"{value.dtype}{list(value.shape)}{'' if value.flags.c_contiguous else ' in columns'}"


@pytest.mark.parametrize("operator", list(overloads()))
def test_kernel_agrees_with_torch(operator):
    rng, failures = random.Random(operator.text), {}
    values = not (operator.needs_context or "empty" in operator.name)
    for _ in range(CALLS):
        # Which of two writes to one element is the last depends on the layout.
        drawn = Arguments(rng, "C" if "put" in operator.name else "CCF")
        given = [drawn.value(p.name, str(p.type), p.spelling) for p in operator.schema.parameters]
        call, twins = str(mapped(given, brief)), mapped(given, for_torch)
        originals = mapped(twins, from_torch)
        got, our_error = outcome(lambda: operator.call(*given, *[Context()] * operator.needs_context))  # noqa: B023
        if our_error and "strided" in operator.name:  # We keep to the tensor's own elements.
            continue
        expected, their_error = outcome(lambda: in_torch(operator, twins))  # noqa: B023
        if our_error or their_error:
            problem = disagreement(our_error, their_error, given, got if their_error else expected)
        else:
            problem = difference(got, given, expected, originals, values)
        if problem:
            failures.setdefault(
                "".join(c for c in problem[:45] if c.isalpha())[:30], f"{call}: {problem.splitlines()[0][:150]}"
            )
    assert not failures, "\n".join(failures.values())


def subscript(drawn):
    rng, items = drawn.rng, []
    for _ in range(rng.randint(1, 4)):
        bounds = (rng.choice([None, None, 0, 1, -1, 5]) for _ in range(2))
        index = np.array([rng.randint(-1, 1) for _ in range(2)]).reshape(rng.choice([(2,), (2, 1), (1, 2)]))
        mask = np.arange(rng.choice(drawn.shape or [1])) % 2 == 0
        plain = [rng.randint(-2, 2), slice(*bounds, rng.choice([None, None, 2, 0])), slice(None), None]
        items.append(
            rng.choice([*plain, *plain, index, index[..., :1], mask, drawn.tensor("mask")[None], [0, -1], True])
        )
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), ...)
    return tuple(items)


@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
def test_subscripts_agree_with_torch():
    rng, failures = random.Random(0), {}
    for _ in range(50 * CALLS):
        drawn = Arguments(rng)
        tensor, items = np.ascontiguousarray(drawn.tensor("self")), subscript(drawn)
        twin, twin_items = for_torch(tensor), tuple(item if type(item) is list else for_torch(item) for item in items)
        call = f"{brief(tensor)}[{mapped(items, brief)}]"
        got, our_error = outcome(lambda: get_item(tensor, items))  # noqa: B023
        try:
            expected, their_error = outcome(lambda: twin[twin_items].numpy())  # noqa: B023
        except ValueError as error:
            expected, their_error = None, error
        if our_error or their_error:
            problem = disagreement(our_error, their_error, [tensor], got if their_error else expected)
        elif not (problem := difference(got, [tensor], expected, [twin.numpy()], True)):
            value = rng.choice([3, 1.5, np.ones(got.shape[rng.randint(0, 2) :], tensor.dtype)])
            set_item(tensor, items, value)
            twin[twin_items] = for_torch(value)
            problem = difference(tensor, [], twin.numpy(), [], True)
        if problem:
            failures.setdefault("".join(c for c in problem[:45] if c.isalpha())[:30], f"{call}: {problem[:150]}")
    assert not failures, "\n".join(failures.values())
