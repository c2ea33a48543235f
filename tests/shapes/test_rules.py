"""The shape and dtype rules against the kernels, on random calls of every operator that takes or makes a tensor.

What a rule predicts is what the kernel returns, and it reports an error only where the kernel fails. The same holds
when less is known of the arguments. Each overload must have calls that succeed, or its rule could say anything.
"""

import copy
import os
import warnings
from random import Random
from typing import NamedTuple

import numpy as np
import pytest

from ndscript.runtime.core.context import Context
from ndscript.runtime.dispatch.table import Table, declared
from ndscript.runtime.operators.subscripts import get_item, set_item
from ndscript.runtime.shape_rules.estimates import result_bytes, subscript_bytes
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import TensorFact, as_shape, as_size, as_tensor, fact_of
from ndscript.typesys.shapes.subscripts import require_pickable, require_storable, subscripted
from ndscript.typesys.types import TENSOR
from tests.shapes.calls import DTYPES, Arguments, blurred, is_true_of
from tests.shapes.samples import samples_of

CALLS = int(os.environ.get("NDSCRIPT_RULE_CALLS", "6"))  # For each operator, and five times that if it has a rule.
LEAST_VALID, MOST_RETRIES = 3, 300


def tensor_operators():
    names = {name + suffix for name in declared() for suffix in ("", "_")}
    return [
        operator
        for name in sorted(names)
        for operator in Table().overloads(name)
        if operator.implemented and has_a_rule(operator.functional or operator)
    ]


def has_a_rule(operator):
    return operator.dtypes or operator.shape


def outcome(kernel, *arguments):
    """What a kernel returns, in a list, or an empty list if it refuses."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return [kernel(*arguments)]
        except Exception:
            return []


def run(operator, arguments):
    """The kernel gets copies, since it may write to them."""
    return outcome(operator.call, *copy.deepcopy(arguments), *[Context()] * operator.needs_context)


def random_call(operator, random):
    """Mostly in a dtype that the operator takes. An in-place or `out=` form gets the arguments of its plain form."""
    plain = operator.functional or operator
    taken = [name for name in DTYPES if plain.dtypes is None or name in plain.dtypes.names]
    return Arguments(random, taken or DTYPES).of(plain.schema)


def varied(operator, arguments, random):
    """A call that is close to a valid one: a rule is most easily wrong about those."""
    place, parameter = random.choice(list(enumerate((operator.functional or operator).schema.parameters)))
    old, arguments = arguments[place], list(arguments)
    if isinstance(old, np.ndarray) and old.ndim and random.random() < 0.8:
        axis = random.randrange(old.ndim)
        nearby = (
            [old[None], old.take(0, axis), old.take([0], axis), np.concatenate([old, old], axis)] if old.size else [old]
        )
        arguments[place] = np.asarray(
            random.choice([*nearby, old.astype(np.float64) if old.dtype.kind == "f" else old])
        )
    elif isinstance(old, list) and old and type(old[0]) is int and random.random() < 0.8:
        arguments[place] = random.choice([[item + random.randint(-1, 1) for item in old], old[:1], old[1:], [*old, 1]])
    else:
        arguments[place] = Arguments(random).value(parameter, parameter.type)
    return arguments


def blank(result):
    return list(map(blank, result)) if isinstance(result, list) else np.zeros(result.shape, result.dtype)


def with_outputs(operator, arguments):
    """For an `out=` form, with tensors like those that the plain form gives."""
    count = len(operator.schema.parameters) - len(arguments)
    if count <= 0:
        return arguments
    (result,) = run(operator.functional, arguments) or [(np.zeros(1, np.float32),) * count]
    parts = result if isinstance(result, tuple) else [result]
    return [*arguments, *map(blank, parts)]


def calls(operator, random):
    """Pairs of arguments and what they give. There are more of them for as long as too few have given anything."""
    count, valid, written = CALLS * (5 if operator.shape else 1), [], list(samples_of(operator))
    for number in range(len(written) + count + MOST_RETRIES):
        if number >= len(written) + count and len(valid) >= LEAST_VALID:
            break
        if number < len(written):
            plain = written[number]
        elif valid and valid[0] and number % 2:
            plain = varied(operator, random.choice(valid), random)
        else:
            plain = random_call(operator, random)
        results = run(operator, arguments := with_outputs(operator, plain))
        valid += [plain] * (bool(results) and not is_empty(plain))
        assert results or number >= len(written), f"a sample of {operator.text} fails"
        yield arguments, results


def is_empty(arguments):
    return any(isinstance(argument, np.ndarray) and not argument.size for argument in arguments)


def predicted(operator, facts):
    return operator.predict(facts, [parameter.type for parameter in operator.schema.parameters])


def disagreement(operator, arguments, results, random):
    facts = [fact_of(argument) for argument in arguments]
    # torch checks little of an empty tensor, and only a rule that sees the 0 can know that.
    for known in (facts, *([blurred(fact, random) for fact in facts] for _ in range(0 if is_empty(arguments) else 2))):
        try:
            prediction = predicted(operator, known)
        except ShapeError as error:
            if results:
                return f"{operator.text}: {known} is refused ({error}), but {facts} gives {fact_of(results[0])}"
        else:
            if results and not is_true_of(prediction, results[0]):
                return f"{operator.text}: {known} predicts {prediction}, but {facts} gives {fact_of(results[0])}"
    return None


def distorted(value):
    """A result with another shape, as a wrong rule would have it."""
    if isinstance(value, list | tuple):
        return [distorted(item) for item in value]
    if isinstance(value, np.ndarray):
        return np.empty([2, *(size + 1 for size in value.shape)], value.dtype)
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int | float) else value


def predicts_a_shape(operator):
    """The rule of one that gives no tensor, such as `item`, may only refuse, and any valid call holds it to that."""
    plain, returned = operator.functional or operator, [one.type for one in operator.schema.returns]
    return (plain.shape or plain.elementwise) and any(TENSOR in (type_, *type_.parts) for type_ in returned)


def would_show_a_wrong_shape(operator, arguments, result):
    return not is_true_of(predicted(operator, [fact_of(argument) for argument in arguments]), distorted(result))


class Findings(NamedTuple):
    disagreements: list[str]
    never_run: list[str]
    never_telling: list[str]


@pytest.fixture(scope="module")
def findings():
    found = Findings([], [], [])
    for operator in tensor_operators():
        random, valid = Random(operator.text), []
        for arguments, results in calls(operator, random):
            if story := disagreement(operator, arguments, results, random):
                found.disagreements.append(story)
                break
            valid += [(arguments, result) for result in results if not is_empty(arguments[:1])]
        else:
            title = f"{operator.name}.{operator.overload}".rstrip(".")
            if not valid and operator.home != "sparse.schemas":  # Those kernels refuse every tensor.
                found.never_run.append(title)
            elif (
                valid
                and predicts_a_shape(operator)
                and not any(would_show_a_wrong_shape(operator, *one) for one in valid)
            ):
                found.never_telling.append(title)
    return found


def test_rules_agree_with_kernels(findings):
    assert not findings.disagreements, "\n".join(findings.disagreements)


def test_the_comparison_can_fail_for_every_overload(findings):
    """An overload that fails here needs a call in `samples.py`."""
    assert findings.never_run == ["aten::cuda"]  # It refuses every tensor.
    assert findings.never_telling == []


def random_item(arguments):
    random = arguments.random
    bounds = [random.choice([None, None, -4, -2, -1, 0, 1, 2, 9]) for _ in range(2)]
    tensors = [np.zeros([random.choice(arguments.pool) for _ in range(random.randint(0, 2))], t) for t in (int, bool)]
    return random.choice(
        [None, ..., random.randint(-3, 2), slice(None), slice(*bounds, random.choice([1, 2])), *tensors]
    )


def test_the_rule_for_subscripts_agrees_with_the_runtime():
    random, succeeded = Random(0), 0
    for _ in range(CALLS * 200):
        arguments = Arguments(random)
        tensor, value = arguments.tensor("self"), arguments.tensor("value")
        items = tuple(random_item(arguments) for _ in range(random.randint(1, 3)))
        results, stored = outcome(get_item, tensor, items), outcome(set_item, tensor, items, value)
        succeeded += len(results)
        empty = not tensor.size or any(not result.size for result in results)
        for blur in [lambda fact: fact, lambda fact: blurred(fact, random)][: 1 if empty else 2]:
            known = [as_tensor(blur(fact_of(item))) if isinstance(item, np.ndarray) else item for item in items]
            known = [as_size(blur(item)) if type(item) is int else item for item in known]
            shape, story = as_shape(blur(fact_of(tensor))), None
            try:
                predicted = subscripted(shape, known)
                story = f"{shape}{known} predicts {predicted}: {tensor.shape} {items} = {value.shape}"
                assert not results or is_true_of(TensorFact(None, predicted), results[0]), story
                require_storable(as_shape(blur(fact_of(value))), predicted)
                require_pickable(as_tensor(blur(fact_of(value))), fact_of(tensor), known)
            except Unknowable:
                pass
            except ShapeError as error:
                assert not (stored if story else results), f"{story or (shape, known)}: {error}"
    assert succeeded > CALLS * 50


ONE = np.ones(1, np.float32)


@pytest.mark.parametrize(
    ("name", "overload", "arguments", "size"),
    [
        ("zeros", "", [[10**6, 10**6], 7, None, None, None], 8 * 10**12),
        ("repeat", "", [ONE, [10**5, 10**5]], 4 * 10**10),
        ("add", "Tensor", [np.ones((1000, 1), np.int8), np.ones(1000, np.int8), 1], 10**6),
        ("constant_pad_nd", "", [ONE, [0, 10**9 - 1], 0], 4 * 10**9),
        ("one_hot", "", [np.zeros(10, np.int64), 10**9], 8 * 10**10),
        ("topk", "", [ONE, 1, 0, True, True], 12),
        ("nonzero", "", [ONE], None),
        ("mm", "", [ONE, ONE], None),
    ],
)
def test_the_size_of_a_result_is_known_before_the_call(name, overload, arguments, size):
    (operator,) = (found for found in Table().overloads(f"aten::{name}") if found.overload == overload)
    assert result_bytes(operator, arguments) == size


def test_the_size_of_a_subscript_is_known_before_it_is_taken():
    rows, columns = np.zeros((1000, 1), np.int64), np.zeros(1000, np.int64)
    assert subscript_bytes(np.ones((1, 1, 6), np.float32), (rows, columns, slice(None, None, 2))) == 12 * 10**6
