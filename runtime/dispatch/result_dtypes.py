"""The dtypes of an operator's results, from the `dtypes` and the `result` rule that the dispatcher also goes by.

Where only a family is known, every member is tried. A call is an error if it fails for them all.
"""

import itertools
from collections.abc import Sequence
from functools import reduce

from ndscript.runtime.dispatch.dtype_rules import DtypeRule
from ndscript.typesys import types
from ndscript.typesys.dtypes import (
    CODES,
    FAMILIES,
    NAMES,
    DType,
    DtypeError,
    DtypeSet,
    dtype_names,
    dtype_of,
    name_of,
    promote,
    promote_ranked,
)
from ndscript.typesys.schema import Schema
from ndscript.typesys.shapes.dimensions import DtypeMismatch, rank_range
from ndscript.typesys.shapes.facts import Fact, Run, TensorFact, as_number, as_tensor, covering, items_of
from ndscript.typesys.types import Type

# An operand: its dtype, and its possible standings in promotion (0 with dimensions, 1 without, 2 a number).
_Operand = tuple[str | None, tuple[int, ...]]
_UNKNOWN_OPERAND: _Operand = (None, (0, 1))
_MOST_COMBINATIONS = 2000


def _members(name: str) -> list[DType]:
    """In a family, float16 stands in for bfloat16, which would have to be imported."""
    return [dtype_of(CODES[member]) for member in dtype_names(name) if member != "bfloat16" or name not in FAMILIES]


def _tensor_operand(tensor: TensorFact) -> _Operand:
    low, high = rank_range(tensor.shape)
    return tensor.dtype, (0,) if low else (0, 1) if high else (1,)


class DtypePredictor:
    def __init__(self, schema: Schema, dtypes: DtypeSet, rule: DtypeRule) -> None:
        self.dtypes, self.rule, self.count = dtypes, rule, len(schema.returns)
        self.requested = rule.requested(schema)
        self.operands = [(index, schema.parameters[index].type) for index in rule.operands(schema)]
        self.known: dict[tuple[_Operand, ...] | str, tuple[str | None, ...]] = {}

    def __call__(self, facts: Sequence[Fact], given: Sequence[Type | None]) -> tuple[Sequence[str | None], bool]:
        """The dtype of each result, and whether a `dtype` argument has settled them."""
        asked = None if self.requested is None else facts[self.requested]
        if asked is not None and (type(asked) is not int or asked not in NAMES):
            return self._outputs(None, False), True
        key = self._operands(facts, given) if asked is None else NAMES[asked]
        if key not in self.known:
            if len(self.known) > 1000:
                self.known.clear()
            try:
                self.known[key] = self._as_asked(key) if isinstance(key, str) else self._inferred(key)
            except DtypeError:
                self.known[key] = self._outputs(None, False)
        return self.known[key], asked is not None

    def _operands(self, facts: Sequence[Fact], given: Sequence[Type | None]) -> tuple[_Operand, ...]:
        found: list[_Operand] = []
        for index, declared in self.operands:
            fact, type_ = facts[index], given[index]
            if fact is None:
                continue
            if type(fact) is not TensorFact and isinstance(type_, types.UnionType):
                if self.rule.combine != "matching":  # It may be absent.
                    found.append(_UNKNOWN_OPERAND)
            elif type(fact) is TensorFact or types.TENSOR in types.members_of(declared):
                found.append(_tensor_operand(as_tensor(fact)))
            elif type(declared) is types.ListType:
                found += self._listed(items_of(fact))
            else:
                found.append((as_number(fact, type_).dtype, (2,)))
        return tuple(found[:1] if self.rule.combine == "first" else dict.fromkeys(found))

    def _listed(self, items: Sequence[Fact]) -> list[_Operand]:
        present = [_tensor_operand(as_tensor(item)) for item in items if item is not None and type(item) is not Run]
        possible = [_tensor_operand(as_tensor(item.each)) for item in items if type(item) is Run]
        # A run may be empty, so it counts only where that makes no difference.
        harmless = len(items) == 1 or all(operand in present and operand[0] in CODES for operand in possible)
        return present + possible if harmless else [_UNKNOWN_OPERAND]

    def _as_asked(self, name: str) -> tuple[str | None, ...]:
        outputs = self._outputs([dtype_of(CODES[name])], False)
        return (name,) * self.count if self.rule.outputs == (None,) else outputs

    def _inferred(self, operands: tuple[_Operand, ...]) -> tuple[str | None, ...]:
        names = [name for name, _ in operands if name]
        if self.rule.combine == "matching" and names:
            shared = frozenset.intersection(*map(dtype_names, names))
            if not shared:
                raise DtypeMismatch(f"the tensors must have one dtype, but have {' and '.join(dict.fromkeys(names))}")
            common = _members(covering(shared) or "")
        elif len(names) < len(operands):
            return self._outputs(None, False)
        elif self.rule.combine == "promoted" and operands:
            common = _promoted(operands)
        else:
            common = _members(names[0] if names else "float32")
        lifted = {self.rule.lifted(dtype) for dtype in common}
        taken = [dtype for dtype in lifted if name_of(dtype) in self.dtypes.names]
        halves = any(name in FAMILIES and "bfloat16" in FAMILIES[name] for name in names)
        if not taken:
            found = covering(frozenset(map(name_of, lifted))) or "these dtypes"
            raise DtypeMismatch(f"it is not defined for {found}")
        return self._outputs(taken, halves)

    def _outputs(self, common: Sequence[DType] | None, halves: bool) -> tuple[str | None, ...]:
        return tuple(self._output(index, common, halves) for index in range(self.count))

    def _output(self, index: int, common: Sequence[DType] | None, halves: bool) -> str | None:
        output = self.rule.outputs[min(index, len(self.rule.outputs) - 1)]
        if output is None or not callable(output):
            return None if output is None else name_of(output)
        if common is None:
            return None
        names = {name_of(output(dtype)) for dtype in common}
        return covering(frozenset({*names, "bfloat16", "float32"} if halves and "float16" in names else names))


def _promoted(operands: Sequence[_Operand]) -> list[DType]:
    choices = [list(itertools.product(_members(name or ""), standings)) for name, standings in operands]
    # Equal families were merged, though their tensors may differ; a family is closed under promotion.
    found = set()
    for count, combination in enumerate(itertools.product(*choices)):
        if count > _MOST_COMBINATIONS:
            raise DtypeError
        classes = ([dtype for dtype, standing in combination if standing == wanted] for wanted in range(3))
        found.add(promote_ranked(*(reduce(promote, dtypes) if dtypes else None for dtypes in classes)))
    return list(found)
