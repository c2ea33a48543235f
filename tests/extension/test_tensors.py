"""`TensorView` and opaque tensors."""

import copy
import ctypes
import pickle
import weakref

import numpy as np
import pytest

import ndscript
from ndscript import Tensor, TensorView, opaque

BLOCK = np.arange(120, dtype=np.float32).reshape(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("array", "strides", "memory_format"),
    [
        (BLOCK, (60, 20, 5, 1), "contiguous"),
        (BLOCK.transpose(0, 3, 1, 2), (60, 1, 20, 5), "channels_last"),
        (BLOCK.reshape(2, 3, 2, 2, 5).transpose(0, 4, 1, 2, 3), (60, 1, 20, 10, 5), "channels_last_3d"),
        (BLOCK[1, :, 2, ::-2], (20, -2), "strided"),
        (np.broadcast_to(np.int16(7), 3), (0,), "strided"),
        (np.array(1.5), (), "contiguous"),
    ],
)
def test_a_view_describes_the_tensors_own_memory(array, strides, memory_format):
    view = TensorView(array)
    assert (view.shape, view.strides, view.dtype) == (array.shape, strides, array.dtype)
    assert (view.memory_format, view.device) == (memory_format, "cpu")
    assert ctypes.string_at(view.address, array.itemsize) == array.tobytes()[: array.itemsize]
    for dtype in (array.dtype, None, bytes, np.uint8):
        assert np.shares_memory(view.data(dtype), array)
        assert view.data(dtype).tobytes() == array.tobytes()


def test_only_mutable_data_can_be_written():
    array = np.zeros(2, np.int16)
    view = TensorView(array)
    with pytest.raises(ValueError, match="read-only"):
        view.data(np.int16)[0] = 1
    view.mutable_data("int16")[0] = 5
    view.mutable_data(bytes)[2:] = 255
    assert array.tolist() == [5, -1]
    with pytest.raises(ndscript.Error, match="read-only"):
        TensorView(view.data()).mutable_data()


@pytest.mark.parametrize("method", ["data", "mutable_data"])
def test_the_wrong_dtype_names_both(method):
    with pytest.raises(ndscript.Error, match=r"float32.*int32"):
        getattr(TensorView(BLOCK), method)(np.int32)


@pytest.mark.parametrize("wrong", [[1.0], np.array(["a"]), np.ones(2, np.dtype("f4").newbyteorder())])
def test_what_would_need_a_copy_is_refused(wrong):
    with pytest.raises(ndscript.Error):
        TensorView(wrong)


def test_a_view_shrinks_within_its_tensor():
    array = np.arange(12).reshape(3, 4)
    view = TensorView(array)
    view.shape = (2, 3)
    assert view.data().tolist() == [[0, 1, 2], [4, 5, 6]]
    for wrong in ((4, 4), (12,), (-1, 2), (1.5, 2), None):
        with pytest.raises(ndscript.Error):
            view.shape = wrong
    assert (view.shape, array.shape) == ((2, 3), (3, 4))


def test_a_kernel_shrinks_an_output(library, compiled):
    @library.operator("keep(Tensor[] xs, Tensor? bound, *, Tensor(a!) out) -> Tensor(a!)", shape=lambda xs: xs[0])
    def keep(xs: list[TensorView], bound: TensorView | None, *, out: TensorView):
        found = xs[0].data()[xs[0].data() > (bound.data() if bound else 0)]
        out.shape = found.shape
        out.mutable_data()[...] = found
        return out

    unit = compiled("""
        def main(bound: Optional[Tensor]):
            out = torch.zeros(4)
            result = torch.ops.lab.keep([torch.tensor([1.0, -1.0, 2.0, 0.0])], bound, out=out)
            return result, out, len(out)
    """)
    assert [np.array(found).tolist() for found in unit.main(None)] == [[1, 2], [1, 2], 2]
    assert [np.array(found).tolist() for found in unit.main(np.ones(1))] == [[2], [2], 1]


class Thing:
    pass


def test_an_object_passes_through_a_script_in_a_tensor(library, compiled):
    @library.operator
    def name_of(packed: Tensor) -> str:
        return type(opaque.cast(packed, Thing)).__name__

    unit = compiled("def main(x): return [x][0], torch.ops.lab.name_of(x.view(-1)), x.clone()")
    thing = Thing()
    same, name, clone = unit.main(opaque.create(thing))
    assert (same.dtype, name, opaque.isa(clone, Thing)) == (np.uint8, "Thing", False)
    assert opaque.cast(same, Thing) is thing
    assert opaque.cast(opaque.create(None), type(None)) is None


def test_another_type_is_named():
    assert not opaque.isa(opaque.create(1), Thing)
    with pytest.raises(ndscript.Error, match="holds a `Thing`, but this holds a `int`"):
        opaque.cast(opaque.create(1), Thing)


@pytest.mark.parametrize(
    "imitate",
    [np.copy, copy.deepcopy, np.zeros_like, list, lambda x: pickle.loads(pickle.dumps(x, 5)), lambda x: x[1:]],
)
def test_no_imitation_is_the_object(imitate):
    packed = opaque.create(Thing())
    assert not opaque.isa(imitate(packed), object)
    with pytest.raises(ndscript.Error, match="Thing"):
        opaque.cast(imitate(packed), Thing)


def test_the_object_lives_as_long_as_the_tensor_and_leaves_no_address():
    packed = opaque.create(Thing())
    alive, duplicate = weakref.ref(opaque.cast(packed, Thing)), packed.copy()
    assert alive() is not None
    del packed
    assert alive() is None
    assert not duplicate.any()
