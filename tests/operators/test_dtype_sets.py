"""The public sets of dtypes, and dispatch on them."""

import sys

import numpy as np
import pytest

from ndscript import dtypes
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.typesys.dtypes import CODES, DtypeError, dtype_of

INTEGERS, FLOATS, COMPLEXES = "uint8 int8 int16 int32 int64", "float32 float64", "complex64 complex128"
MEMBERS = {
    "INTEGRAL": INTEGERS,
    "FLOATING": FLOATS,
    "COMPLEX": COMPLEXES,
    "ALL": f"{INTEGERS} {FLOATS}",
    "FLOATING_AND_HALF": f"float16 {FLOATS}",
    "FLOATING_AND_COMPLEX": f"{FLOATS} {COMPLEXES}",
    "ALL_AND_COMPLEX": f"{INTEGERS} {FLOATS} {COMPLEXES}",
}


@pytest.mark.parametrize("name", MEMBERS)
def test_members(name):
    assert " ".join(getattr(dtypes, name)) == MEMBERS[name]


@pytest.mark.parametrize("added", [np.float16, np.dtype("float16"), "float16", {np.float16}, [np.float16]])
def test_a_dtype_is_added_however_it_is_spelt(added):
    assert dtypes.FLOATING | added == added | dtypes.FLOATING == dtypes.FLOATING_AND_HALF
    assert np.float16 not in dtypes.FLOATING


@pytest.mark.parametrize("stranger", [None, "float17", object(), 6])
def test_what_is_no_dtype_is_in_no_set(stranger):
    assert stranger not in dtypes.ALL
    with pytest.raises(DtypeError, match="dtype"):
        dtypes.ALL | stranger


@pytest.mark.parametrize(("name", "base"), [("ALL_AND_HALF", "ALL"), ("ALL_AND_HALF_AND_COMPLEX", "ALL_AND_COMPLEX")])
def test_a_deprecated_set_works_and_names_its_replacement(name, base):
    with pytest.warns(DeprecationWarning, match=rf"{name} is deprecated: use `{base} \| np.float16`") as caught:
        assert getattr(dtypes, name) == getattr(dtypes, base) | np.float16
    assert caught[0].filename == __file__


def test_a_kernel_may_have_a_body_for_each_dtype():
    halve = Operator(
        "halve(Tensor x) -> Tensor", lambda x: x / 2, dtypes=dtypes.ALL, bodies={dtypes.INTEGRAL: lambda x: x // 2}
    )
    assert [halve.call(np.array([3], dtype)).item() for dtype in ("f4", "i4", "f4", "i4")] == [1.5, 1, 1.5, 1]
    with pytest.raises(RuntimeError, match="halve not implemented for 'Half'"):
        halve.call(np.array([3], np.float16))


def test_without_ml_dtypes_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(DtypeError, match="`bfloat16` extra"):
        dtype_of.__wrapped__(CODES["bfloat16"])
