"""Each trait of each operator, held against its kernel on the calls of `samples.py`."""

import operator as python
import tracemalloc
from contextlib import suppress
from itertools import product
from math import inf, nan, prod
from sys import getsizeof

import numpy as np
import pytest

import ndscript
from ndscript.runtime.core.values import CPU, Sealed
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Role
from ndscript.runtime.mir.steps import DRAWN, STEP
from ndscript.runtime.shape_rules.estimates import result_bytes
from ndscript.typesys import types
from ndscript.typesys.shapes.facts import fact_of
from ndscript.typesys.symbolic import UNKNOWN
from tests.operators.samples import Item, called, copied, key_of, operators, random_calls, samples, tensors_in

EXTREMES = {
    types.INT: [0, 1, -1, 70, 2**63 - 1, -(2**63)],
    types.FLOAT: [0.0, 0.5, -1.0, 1000.0, 1e308, -1e308, inf, -inf, nan],
    types.COMPLEX: [0j, 1j, -1 + 0j, 1e308 + 1e308j, complex(nan, inf)],
    types.BOOL: [False, True],
}
EXTREMES[types.NUMBER] = [number for numbers in EXTREMES.values() for number in numbers]
ALWAYS_REFUSED = {"backward", "backward.TensorList", "chalf", "cuda", "prim::grad", "ndscript::python_call"}
ALWAYS_REFUSED |= {"grad", "retain_grad"}  # By their kernels, which run only where there is no tape.
ALWAYS_REFUSED |= {"_nested_tensor_from_mask.out"}  # A nested tensor cannot be stored in a plain one.
ALWAYS_REFUSED |= {key_of(found) for found in operators() if found.home == "sparse.schemas"}  # As for `grad`.


def _ordered(order):
    def laid_out(tensor):
        axes = order(list(range(tensor.ndim)))
        return tensor.transpose(axes).copy().transpose(np.argsort(axes)) if tensor.ndim else tensor.copy()

    return laid_out


def _with_gaps(tensor):
    return np.stack([tensor, tensor], -1)[..., 1]


LAYOUTS = [
    _ordered(list),
    _ordered(lambda axes: axes[::-1]),
    _ordered(lambda axes: axes[:1] + axes[2:] + axes[1:2]),
    _ordered(lambda axes: axes[1:2] + axes[:1] + axes[2:]),
    _with_gaps,
]


def _runs(operator, sample, changes=LAYOUTS):
    """The arguments and the result, for each change to the tensors that the operator still accepts."""
    for change in changes if tensors_in(sample) else changes[:1]:
        arguments = copied(sample, change)
        try:
            result = called(operator, arguments)
        except Exception:
            continue
        yield arguments, result


def _require(claims, holds):
    """`holds(operator, sample)` of each operator whose traits make the claim. There must be samples."""
    claiming = [found for found in operators() if claims(found.traits) and key_of(found) not in ALWAYS_REFUSED]
    unsampled = [key_of(found) for found in claiming if not samples(found)]
    wrong = [key_of(found) for found in claiming if not all(holds(found, sample) for sample in samples(found))]
    assert claiming
    assert not wrong, f"the trait is not true of {wrong}"
    assert not unsampled, f"add a line to tests/operators/samples.txt for each of {unsampled}"


def _same(one, other, tolerance=0.0):
    if isinstance(one, Sealed):
        return one.shape == other.shape
    if isinstance(one, np.ndarray | float | complex):
        one, other = np.asarray(one, complex), np.asarray(other, complex)
        return one.shape == other.shape and np.allclose(one, other, tolerance, tolerance, equal_nan=True)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(_same(*pair, tolerance) for pair in zip(one, other))
    return one == other if isinstance(one, int | str | dict | set) else type(one) is type(other)


def _share(values, others):
    return any(
        one is other or np.shares_memory(*(np.asarray(getattr(each, "integers", each)) for each in (one, other)))
        for one in tensors_in(values)
        for other in tensors_in(others)
    )


def _bytes(value):
    return sum(tensor.size * max(tensor.itemsize, 4) for tensor in tensors_in(value))


def _measured(operator, arguments):
    """The result, and the most memory that the call held."""
    tracemalloc.start()
    try:
        return called(operator, arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_only_the_written_arguments_change():
    def holds(operator, sample):
        kept = [place for place in range(len(sample)) if place not in operator.traits.writes]
        return all(
            _same(arguments[at], sample[at]) for arguments, _ in _runs(operator, sample, LAYOUTS[:2]) for at in kept
        )

    _require(lambda traits: True, holds)


def test_a_new_result_shares_memory_with_no_argument_and_no_other_call():
    def holds(operator, sample):
        runs = list(_runs(operator, sample, [np.copy, *LAYOUTS]))
        return not any(_share(result, arguments) for arguments, result in runs) and not (
            runs[1:] and _share(runs[0][1], runs[1][1])
        )

    _require(lambda traits: traits.aliasing is Aliasing.NONE, holds)


def test_a_result_that_may_alias_the_first_argument_aliases_no_other():
    def holds(operator, sample):
        is_view = operator.traits.aliasing is Aliasing.VIEW
        return not any(
            _share(result, others) or (is_view and (result is first or (result.size and not _share(result, first))))
            for (first, *others), result in _runs(operator, sample)
        )

    _require(lambda traits: traits.aliasing in (Aliasing.FIRST, Aliasing.VIEW), holds)


def test_a_view_never_copies():
    def holds(operator, sample):
        runs = _runs(operator, sample)
        return all(_share(view, given[0]) for given, result in runs for view in tensors_in(result) if view.size)

    _require(lambda traits: traits.kind is Kind.VIEW, holds)


def test_rows_are_given_however_the_operands_lie():
    def holds(operator, sample):
        tensors = [tensor for _, result in _runs(operator, sample) for tensor in tensors_in(result)]
        return all(tensor.flags.c_contiguous or isinstance(tensor, Sealed) for tensor in tensors)

    _require(lambda traits: traits.gives_rows, holds)


def test_without_effects_a_result_follows_from_the_values_of_the_arguments(capsys):
    def holds(operator, sample):
        is_coarse = any(tensor.itemsize == 2 for tensor in tensors_in(sample))
        # Which value stays at a position that is indexed twice is left open, in torch too.
        is_open = operator.traits.role is Role.SUBSCRIPT and any(value is False for value in sample[3:4])
        changes = [np.copy] if operator.traits.sees_layout or is_open else LAYOUTS
        expected = called(operator, copied(sample))
        capsys.readouterr()
        results = [result for _, result in _runs(operator, sample, changes)]
        is_of_identity = operator.traits.sees_layout and operator.traits.aliasing is Aliasing.ANY
        is_same = is_of_identity or all(_same(result, expected, 0.05 if is_coarse else 2e-3) for result in results)
        return is_same and not any(capsys.readouterr())

    _require(lambda traits: not traits.has_effects, holds)


def test_a_safe_call_does_not_fail():
    def holds(operator, sample):
        taken = [parameter.type for parameter in operator.schema.parameters]
        on_numbers = all(type_ in EXTREMES for type_ in taken)
        for arguments in product(*map(EXTREMES.get, taken)) if on_numbers else random_calls(operator, 20):
            if operator.traits.is_safe(arguments):
                try:
                    called(operator, arguments)
                except Exception:
                    return False
        return True

    _require(lambda traits: traits.is_safe([1.0, 1.0]) or traits.is_safe([UNKNOWN, UNKNOWN]), holds)


def test_an_identity_gives_its_first_argument():
    def holds(operator, sample):
        names = [parameter.name for parameter in operator.schema.parameters]
        facts = [CPU if value is CPU else fact_of(value) for value in sample]
        is_claimed = operator.traits.is_identity(dict(zip(names, facts)))
        return not is_claimed or all(result is given[0] for given, result in _runs(operator, sample))

    _require(lambda traits: traits.is_identity, holds)


def test_a_sealed_result_is_declared():
    def is_sealed(value):
        return any(isinstance(tensor, Sealed) for tensor in tensors_in(value))

    def holds(operator, sample):
        return operator.traits.gives_sealed or is_sealed(sample) or not is_sealed(called(operator, copied(sample)))

    _require(lambda traits: True, holds)


def test_only_the_inspected_arguments_are_looked_at():
    def holds(operator, sample):
        arguments = copied(sample)
        for place in operator.traits.inspects:
            arguments[place : place + 1] = [0]  # As a key. It is enough that the others are left alone.
        Item.looks = 0
        with suppress(KeyError):
            called(operator, [{dict: {0: Item(0)}, set: {0}}.get(type(value), value) for value in arguments])
        return not Item.looks

    _require(lambda traits: traits.inspects in ((), (1,)), holds)


def test_an_iterable_is_gone_through_only_where_that_is_declared():
    def holds(operator, sample):
        traits = operator.traits
        for place, parameter in enumerate(operator.schema.parameters):
            if isinstance(parameter.type, types.IteratorType) and (traits.drains or place not in traits.consumes):
                items = iter([*sample[place]] * 3)
                called(operator, copied([*sample[:place], items, *sample[place + 1 :]]))
                if len([*items]) not in ([0] if traits.drains else [3 * len(sample[place]) - n for n in (0, 1)]):
                    return False
        return True

    _require(lambda traits: traits.drains or not traits.consumes, holds)


def _commutes_with_flipping(operator, sample, result):
    if operator.traits.has_effects:
        return True
    return all(_same(copied(other, _flipped), result, 0.05) for _, other in _runs(operator, sample, [_flipped]))


def _flipped(tensor):
    return np.array(np.flip(tensor))


def _count(value):
    return sum(tensor.size for tensor in tensors_in(value))


def _is_bounded(operator, sample, result):
    bound = prod(tensor.size for tensor in tensors_in(sample))
    return not bound or all(tensor.size <= bound for tensor in tensors_in(result))


def _ignores_elements(operator, sample, result):
    changed = _runs(operator, sample, [lambda tensor: np.zeros_like(tensor) if tensor.size > 1 else tensor])
    return all(_same(other, result) or operator.traits.has_effects for _, other in changed)


KINDS = {
    Kind.ELEMENTWISE: _commutes_with_flipping,
    Kind.REDUCTION: _is_bounded,
    Kind.JOIN: lambda operator, sample, result: _count(result) == _count(sample[0]),
    Kind.QUERY: _ignores_elements,
    Kind.FACTORY: _ignores_elements,
    Kind.SCALAR: lambda operator, sample, result: not (tensors_in([sample, result]) or operator.traits.writes),
}


@pytest.mark.parametrize("kind", KINDS)
def test_kind(kind):
    _require(
        lambda traits: traits.kind is kind,
        lambda operator, sample: KINDS[kind](operator, sample, called(operator, copied(sample))),
    )


def test_a_bounded_result_is_no_larger_than_the_product_of_the_operands():
    _require(
        lambda traits: traits.is_bounded,
        lambda operator, sample: _is_bounded(operator, sample, called(operator, copied(sample))),
    )


def _identities(*lists):
    return {id(item) for items in lists if isinstance(items, list) for item in items}


# From the arguments before the call, the first of them after it, and the result.
ROLES = {
    Role.LENGTH: lambda given, first, result: result == len(first),
    Role.ITEM: lambda given, first, result: result is first[given[1]],
    Role.ENTRY: lambda given, first, result: result is first[given[1]],
    Role.POP: lambda given, first, result: result is given[0][given[1]] and len(first) == len(given[0]) - 1,
    Role.STORE: lambda given, first, result: _identities(first) - _identities(given[0]) == {id(given[-1])},
    Role.REORDER: lambda given, first, result: _identities(first) == _identities(given[0]),
    Role.COPY: lambda given, first, result: result is not first and _identities(result) <= _identities(*given),
    Role.RANGE: lambda given, first, result: result == range(*given),
    Role.ENUMERATE: lambda given, first, result: [*result] == [*enumerate(*given)],
    Role.ZIP: lambda given, first, result: [*result] == [*zip(*first)],
    Role.REVERSED: lambda given, first, result: [*result] == first[::-1],
    Role.ROWS: lambda given, first, result: _same(result, [np.asarray(row) for row in first]),
    Role.IS: lambda given, first, result: result is python.is_(*given),
    Role.IS_NOT: lambda given, first, result: result is python.is_not(*given),
}


@pytest.mark.parametrize("role", ROLES)
def test_role(role):
    def holds(operator, sample):
        arguments = copied(sample)
        result = called(operator, arguments)
        return ROLES[role](sample, arguments[0], result)

    _require(lambda traits: traits.role is role, holds)


def test_a_constant_does_not_look_at_its_arguments():
    def holds(operator, sample):
        return called(operator, copied(sample)) is operator.call(*[object()] * len(sample))

    _require(lambda traits: traits.role is Role.CONSTANT, holds)


def _tiled(sample, elements):
    """With each size but 1 multiplied alike, so that sizes which agreed still do."""
    largest = max(tensors_in(sample), key=lambda tensor: (sum(size > 1 for size in tensor.shape), tensor.size))
    rank = sum(size > 1 for size in largest.shape)
    times = max(int((elements / max(largest.size, 1)) ** (1 / rank)), 1) if rank else 1
    return copied(sample, lambda tensor: np.tile(tensor, [times if size > 1 else 1 for size in tensor.shape]))


def _declared_bytes(operator, arguments):
    traits, names = operator.traits, [parameter.name for parameter in operator.schema.parameters]
    if traits.result_bytes:
        return traits.result_bytes(*arguments)
    return traits.scratch(dict(zip(names, arguments))) if traits.scratch else 0


def test_a_kernel_needs_a_few_times_its_operands_results_and_scratch_at_most():
    def holds(operator, sample):
        if operator.functional or not _count(sample) or operator.traits.kind is Kind.VIEW:
            return True
        arguments = _tiled(sample, 1 << 13)
        if (result_bytes(operator, arguments) or 0) > 1 << 22:
            return True
        with suppress(ValueError):
            if _declared_bytes(operator, arguments) > 1 << 23:  # It would be slow.
                arguments = copied(sample)
        try:
            result, peak = _measured(operator, arguments)
        except Exception:
            return True
        return peak <= 24 * _bytes([arguments, result]) + 6 * _declared_bytes(operator, arguments) + (1 << 18)

    _require(lambda traits: True, holds)


def _longer(value):
    if isinstance(value, dict | set):
        more = dict.fromkeys(range(2, 5000), Item(0))
        return value | (more if isinstance(value, dict) else set(more))
    return value * 5000 if isinstance(value, list | str) else value


def test_values_need_no_more_than_is_declared():
    def holds(operator, sample):
        traits, arguments = operator.traits, [_longer(value) for value in copied(sample)]
        is_loose = any(parameter.type is types.ANY for parameter in operator.schema.parameters)  # A tuple of sources.
        if is_loose or (traits.result_bytes and any(isinstance(value, list | str) for value in sample[1:])):
            arguments = copied(sample)
        if operator.functional:
            return True
        _, overhead = _measured(operator, copied(sample))
        try:
            declared = _declared_bytes(operator, arguments) if traits.result_bytes else traits.constant_bytes
            _, peak = _measured(operator, arguments)
        except Exception:
            return True
        if traits.result_bytes is None:  # A container that grows is now and then made anew.
            return (
                peak <= overhead + declared + 512 + 3 * getsizeof(arguments[0]) * bool(traits.writes)
                if arguments
                else True
            )
        return peak <= overhead + 4 * (max(declared, 0) + sum(map(getsizeof, arguments))) + 512

    _require(lambda traits: traits.result_bytes or traits.constant_bytes is not None, holds)


def test_streaming_makes_no_copy():
    def holds(operator, sample):
        def vast(place, value):
            if place in operator.traits.consumes:
                return iter([*value] * 5000) if isinstance(value, list) else value
            is_expanded = not place and isinstance(value, np.ndarray) and value.ndim and value.size
            return np.broadcast_to(np.float32(1), (500_000 // value.size, *value.shape)) if is_expanded else value

        arguments = [vast(*pair) for pair in enumerate(copied(sample))]
        is_converted = any(p.name == "dtype" and v is not None for p, v in zip(operator.schema.parameters, sample))
        if operator.functional or is_converted:
            return True
        result, peak = _measured(operator, arguments)
        return peak <= 3 * _bytes(result) + (300_000 if tensors_in(sample) else 20_000)

    _require(lambda traits: traits.streams, holds)


@pytest.mark.parametrize("name", ["ndscript::print", "ndscript::warn", "aten::warn", "aten::rand", "aten::dropout"])
def test_what_shows_or_draws_has_effects(name):
    assert {found.traits.has_effects for found in Table().overloads(name)} == {True}


def test_a_mark_of_a_step_has_effects():
    assert STEP.traits.has_effects
    assert DRAWN.traits.has_effects


@pytest.mark.parametrize("key", ["eq.Tensor_list", "count.Tensor", "index.list_Tensor", "ndscript::is_in.tensors"])
def test_comparing_lists_tells_a_tensor_from_its_copy(key):
    (traits,) = (found.traits for found in operators() if key_of(found) == key)
    assert (traits.sees_layout, traits.aliasing) == (True, Aliasing.ANY)


def test_nothing_is_assumed_of_a_hosts_operator():
    library = ndscript.Library("audio")
    library.operator("gain(Tensor x) -> Tensor")(lambda x: x)
    (traits,) = (found.traits for found in Table.of([library]).overloads("audio::gain"))
    assert (traits.aliasing, traits.has_effects, traits.is_safe([UNKNOWN])) == (Aliasing.ANY, True, False)
