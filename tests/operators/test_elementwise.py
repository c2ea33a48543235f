"""Properties of the element-wise operators that single cases cannot show."""

import math
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ndscript
from ndscript.runtime.dispatch.dispatcher import dispatching
from ndscript.runtime.dispatch.table import declared
from ndscript.typesys.types import TENSOR
from tests.operators.harness import assert_same, run

WITH_UFUNC = [operator for overloads in declared().values() for operator in overloads if operator.ufunc]


@pytest.mark.parametrize("operator", WITH_UFUNC, ids=lambda operator: operator.text.partition("(")[0])
def test_the_recorded_ufunc_gives_what_the_general_way_gives(operator):
    general = dispatching(operator.schema, operator.kernel, operator.bodies, operator.dtypes, operator.result)
    parameters = operator.schema.parameters
    for dtype in operator.ufunc_dtypes if all(operand.type is TENSOR for operand in parameters[:2]) else ():
        operands = [np.array(values).astype(dtype) for values in ([3, 0, -2], [1, 5, 2])][: operator.ufunc.nin]
        with np.errstate(all="ignore"):
            assert_same(operator.ufunc(*operands), general(*operands, *[1] * (len(parameters) - len(operands))), 0)


@pytest.mark.parametrize(
    ("name", "reference", "absolute"), [("erf", math.erf, 0), ("erfc", math.erfc, 0), ("lgamma", math.lgamma, 1e-13)]
)
@pytest.mark.parametrize(("dtype", "relative"), [(np.float32, 5e-7), (np.float64, 1e-12)])
def test_special_functions_are_as_precise_as_their_dtype(name, reference, absolute, dtype, relative):
    x = np.concatenate([np.linspace(-8.99, 8.99, 2000), np.logspace(-30, 0, 50)]).astype(dtype)
    np.testing.assert_allclose(run(f"x.{name}()", x=x), [reference(float(item)) for item in x], relative, absolute)


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.lists(st.floats(-1, 1, allow_subnormal=False), min_size=1))
def test_erf_undoes_erfinv(values):
    np.testing.assert_allclose(run("x.erfinv().erf()", x=np.array(values)), values, 1e-13, 1e-300)


@pytest.mark.parametrize(
    "code", ["F.gelu(x)", "F.elu(x)", "F.softplus(x)", "x.sigmoid()", "F.relu6(x)", "x.clamp(min=0.5)", "x.softmax(-1)"]
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_tensor_gives_what_its_rows_give(code, order):
    x = np.random.default_rng(0).normal(0, 4, (300, 250)).astype(np.float32, order=order)
    x[7, 7] = np.nan
    assert_same(run(code, x=x)[::7][:4], run(code, x=x[::7][:4]), 0.1)


def test_a_read_only_array_is_not_written_to():
    x = np.ones(2, np.float32)
    x.flags.writeable = False
    with pytest.raises(ndscript.RunError, match="read-only"):
        run("x.add_(1)", x=x)


def test_without_scipy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    x = np.ones(1, np.float32)
    assert run("F.gelu(x) + x.erfinv() + x.lgamma() + x.digamma()", x=x) == np.inf
    with pytest.raises(ndscript.RunError, match="`special` extra"):
        run("torch.special.bessel_j0(x)", x=x)
