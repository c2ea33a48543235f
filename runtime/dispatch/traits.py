"""What passes, limits and back ends may ask of an operator. They never ask for its name."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from ndscript.typesys import types
from ndscript.typesys.dtypes import CODES


class Kind(Enum):
    ELEMENTWISE = auto()
    REDUCTION = auto()
    PRODUCT = auto()
    JOIN = auto()
    VIEW = auto()
    QUERY = auto()  # It answers from a tensor's shape or dtype, and looks at no element.
    SCALAR = auto()  # On Python's numbers and strings. It is quick, and the same arguments give the same result.
    OTHER = auto()


class Aliasing(Enum):
    """What memory the result may share with the operator's tensors, none of which it keeps in any other way."""

    NONE = auto()
    VIEW = auto()  # It is a new view of the first argument: never a copy, nor that very tensor.
    FIRST = auto()  # It may be the first argument, a view of it, or new.
    ANY = auto()  # Nothing is known.


class Role(Enum):
    """What an operator on Python's own values is to the passes that follow the contents of lists."""

    LENGTH = auto()  # Of a list or tuple.
    ITEM = auto()  # `items[index]`
    POP = auto()  # It removes an item of a list and gives it.
    STORE = auto()  # It puts its last argument into the list that is its first.
    REORDER = auto()  # It moves the items of a list, and looks at none.
    COPY = auto()  # It gives a new list, with some of the items of the lists that it is given.
    ENTRY = auto()  # `table[key]`
    RANGE = auto()
    ENUMERATE = auto()
    ZIP = auto()
    REVERSED = auto()
    ROWS = auto()  # The list of a tensor's rows.
    IS = auto()
    IS_NOT = auto()
    DEVICE = auto()  # It gives the CPU.


class Traits(NamedTuple):
    kind: Kind
    aliasing: Aliasing
    writes: tuple[int, ...]  # The arguments that it may write to, whether or not its schema says so.
    has_effects: bool  # Besides those writes: it prints, draws random numbers, counts a step or is the host's own.
    is_safe: Callable[[Sequence[Any]], bool]  # Whether it cannot fail on arguments with these facts.
    role: Role | None
    # The arguments whose items it hashes, compares, shows, calls or draws, which may run a script's code.
    inspects: tuple[int, ...]
    # Whether it just gives its first argument, by the facts of the arguments under their names.
    is_identity: Callable[[Mapping[str, Any]], bool] | None
    gives_sealed: bool  # Its result is no plain array.
    sees_layout: bool = False  # Its result depends on the strides, offset or identity of an argument.
    gives_rows: bool = False  # Its tensor results are C-contiguous, however the operands lie.
    drains: bool = False  # It draws all the items of its iterable before it does anything that could be seen.


_ROLES = {
    "len.t": Role.LENGTH, "__getitem__.t": Role.ITEM, "pop.t": Role.POP, "append.t": Role.STORE,
    "_set_item.t": Role.STORE, "insert.t": Role.STORE, "reverse.t": Role.REORDER, "mul.left_t": Role.COPY,
    "add.t": Role.COPY, "slice.t": Role.COPY, "copy.t": Role.COPY, "__getitem__.dict": Role.ENTRY,
    "ndscript::range": Role.RANGE, "ndscript::enumerate": Role.ENUMERATE, "ndscript::zip": Role.ZIP,
    "ndscript::reversed": Role.REVERSED,
    "ndscript::rows": Role.ROWS, "__is__": Role.IS, "__isnot__": Role.IS_NOT, "prim::device": Role.DEVICE,
}  # fmt: skip
_PASSIVE = """len append insert reverse __is__ __isnot__ _unwrap_optional __getitem__.t _set_item.t pop.t slice.t add.t
add_.t Delete.t copy.t keys values items mul.left_t ndscript::range ndscript::enumerate ndscript::zip""".split()
_BY_KEY = "__getitem__.dict __contains__.dict _set_item.dict get.dict setdefault.dict pop.dict get.default".split()
_FRESH = """conv1d conv2d conv3d _convolution convolution linear matmul mm bmm mv dot addmm baddbmm outer embedding
batch_norm layer_norm group_norm max_pool2d avg_pool2d cat stack clone index_select gather masked_fill sum mean max min
amax amin argmax argmin zeros ones full zeros_like ones_like full_like prod cumsum logsumexp std var norm linalg_norm
linalg_vector_norm all any cross linalg_cross cdist one_hot arange linspace eye tensor new_zeros new_ones new_full empty
empty_like new_empty sort argsort topk mse_loss l1_loss smooth_l1_loss cross_entropy_loss item Int Float Bool
binary_cross_entropy_with_logits cosine_similarity trace""".split()
_VIEWS = "select.int slice.Tensor unsqueeze transpose.int permute".split()
_QUERIES = "size size.int dim numel len.Tensor is_floating_point is_complex prim::dtype".split()
_TOTAL = """add sub mul div pow neg eq ne lt le gt ge __not__ __and__ __or__ __xor__ Bool sqrt exp log sin cos tanh erf
radians fabs Float prim::min prim::max""".split()
_FOLDED = """floordiv remainder Int floor ceil len ord __lshift__ __rshift__ ndscript::eq ndscript::ne ndscript::is_in
ndscript::truth __contains__ index __range_length __derive_index""".split()
_SAFE = "dim numel size len.t len.str prim::dtype prim::device __is__ __isnot__".split()
_SEES = """stride sym_stride is_contiguous sym_is_contiguous is_non_overlapping_and_dense storage_offset
sym_storage_offset as_strided as_strided_copy as_strided_scatter _reshape_alias __is__ __isnot__ hash prim::id
ndscript::id""".split()
_ROWS = """matmul mm bmm mv dot addmm baddbmm linear conv1d conv2d conv3d _convolution convolution softmax log_softmax
embedding index_select gather layer_norm batch_norm group_norm max_pool2d avg_pool2d adaptive_avg_pool2d""".split()
_DRAINING = "ndscript::sum ndscript::min ndscript::max ndscript::sorted list join".split()


def _has_negative_power_of_zero(base: Any, exponent: Any) -> bool:
    return not ((type(base) in (int, float) and base != 0) or (type(exponent) in (int, float) and exponent >= 0))


def _drops_nothing(facts: Mapping[str, Any]) -> bool:
    return facts["train"] is False and type(facts["p"]) is float and 0 <= facts["p"] <= 1


def _converts_nothing(facts: Mapping[str, Any]) -> bool:
    dtype = getattr(facts["self"], "dtype", None)
    is_plain = facts["copy"] is False and facts.get("memory_format") is None and facts.get("device") in (None, "cpu")
    return is_plain and dtype in CODES and facts["dtype"] in (None, CODES[dtype])


def traits_of(operator: Any) -> Traits:
    schema, name = operator.schema, operator.name.removeprefix("aten::")
    key = f"{name}.{operator.overload}" if operator.overload else name
    is_ours = operator.name.startswith(("aten::", "prim::", "ndscript::")) and not operator.added
    has_effects = operator.needs_context or not is_ours or not operator.implemented
    aliased = [bool(part.alias) for part in schema.parameters]
    writes = tuple(place for place, part in enumerate(schema.parameters) if part.written)
    if any(word in name for word in ("batch_norm", "instance_norm", "renorm_")):
        writes += tuple(at for at, part in enumerate(schema.parameters) if part.name.startswith(("running", "weight")))
    on_numbers = all(part.type in (*types.NUMBERS, types.NUMBER) for part in schema.parameters)
    has_tensors = "Tensor" in operator.text.partition("(")[2]
    aliasing = Aliasing.ANY
    if key in _VIEWS:
        aliasing = Aliasing.VIEW
    elif is_ours and aliased[:1] == [True] and sum(aliased) == 1 and schema.result is types.TENSOR:
        aliasing = Aliasing.ANY if operator.reshapes else Aliasing.FIRST
    elif not (any(aliased) or has_effects) and (operator.elementwise or name in _FRESH or key in _QUERIES):
        aliasing = Aliasing.NONE
    kind = Kind.ELEMENTWISE if operator.elementwise else Kind.QUERY if key in _QUERIES else Kind.OTHER
    kind = Kind.SCALAR if not has_tensors and name in (*_TOTAL, *_FOLDED, "__is__", "__isnot__") else kind
    is_total = key in _SAFE or (on_numbers and name in _TOTAL)
    every = tuple(range(len(schema.parameters) + 16 * bool(schema.variadic)))
    is_dropout = key in ("dropout", "dropout_", "feature_dropout", "alpha_dropout")
    is_conversion = key in ("to.dtype", "to.device", "to.prim_Device", "to.prim_dtype")
    return Traits(
        kind,
        aliasing,
        writes,
        has_effects,
        lambda facts: is_total and not (name == "pow" and _has_negative_power_of_zero(*facts)),
        _ROLES.get(key),
        () if name in _PASSIVE or key in _PASSIVE else (1,) if key in _BY_KEY else every,
        _drops_nothing if is_dropout else _converts_nothing if is_conversion else None,
        "nested_tensor" in name,
        name in _SEES,
        name in _ROWS and not any(aliased),
        name in _DRAINING,
    )
