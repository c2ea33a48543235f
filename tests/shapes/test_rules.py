"""The shape and dtype rules against the kernels, on random calls of every operator that takes or makes a tensor.

What a rule predicts is what the kernel returns, and it reports an error only where the kernel fails. The same holds
when less is known of the arguments.
"""

import os
import warnings
from random import Random

import numpy as np
import pytest

from ndscript.runtime.context import Context
from ndscript.runtime.dispatch.table import Table, declared
from ndscript.runtime.shape_rules.estimates import result_bytes, subscript_bytes
from ndscript.runtime.subscripts import get_item, set_item
from ndscript.typesys.shapes.dimensions import ShapeError, Unknowable
from ndscript.typesys.shapes.facts import TensorFact, as_shape, as_size, as_tensor, fact_of
from ndscript.typesys.shapes.subscripts import require_pickable, require_storable, subscripted
from tests.shapes.calls import Arguments, blurred, is_true_of

CALLS = int(os.environ.get("NDSCRIPT_RULE_CALLS", "6"))  # For each operator, and five times that if it has a rule.


def tensor_operators():
    names = {name + suffix for name in declared() for suffix in ("", "_")}
    return [
        operator
        for name in sorted(names)
        for operator in Table().overloads(name)
        if operator.implemented and (operator.dtypes or operator.shape or operator.functional)
    ]


def outcome(kernel, *arguments):
    """What a kernel returns, in a list, or an empty list if it refuses."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return [kernel(*arguments)]
        except Exception:
            return []


def disagreement(operator, random):
    arguments = Arguments(random).of(operator.schema)
    facts = [fact_of(argument) for argument in arguments]
    results = outcome(operator.call, *arguments, *[Context()] * operator.needs_context)
    # torch checks little of an empty tensor, and only a rule that sees the 0 can know that.
    empty = any(isinstance(argument, np.ndarray) and not argument.size for argument in arguments)
    for known in (facts, *([blurred(fact, random) for fact in facts] for _ in range(0 if empty else 2))):
        declared_types = [parameter.type for parameter in operator.schema.parameters]
        try:
            predicted = operator.predict(known, declared_types)
        except ShapeError as error:
            if results:
                return f"{operator.text}: {known} is refused ({error}), but {facts} gives {fact_of(results[0])}"
        else:
            if results and not is_true_of(predicted, results[0]):
                return f"{operator.text}: {known} predicts {predicted}, but {facts} gives {fact_of(results[0])}"
    return None


def test_rules_agree_with_kernels():
    found = []
    for operator in tensor_operators():
        random = Random(operator.text)
        calls = (disagreement(operator, random) for _ in range(CALLS * (5 if operator.shape else 1)))
        found += filter(None, [next(filter(None, calls), None)])
    assert not found, "\n".join(found)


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
