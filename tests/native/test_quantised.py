"""Integer kernels give the integers of the plain operators, on arrays that end where the memory does."""

import numpy as np
import pytest
from llvmlite import binding

import ndscript
from ndscript.runtime.core.instances import attribute_key
from ndscript.runtime.native.fusion.rules import quantised
from ndscript.runtime.native.kernels import dots, integer_products, launching
from ndscript.runtime.native.machine import loading, processors
from ndscript.runtime.operators.quantized.convolution import PackedConvolution2d, PackedConvolution3d
from ndscript.runtime.operators.quantized.linear import PackedLinear
from ndscript.runtime.operators.quantized.tensors import quantized
from tests.archives.building import with_method
from tests.native.harness import logged
from tests.native.test_kernels import _every_buffer_apart, guarded  # noqa: F401

CONVOLVE = "y = ops.quantized.conv2d_relu(x, self.weight, 0.9, 7)\n"
# The input, the weight, the settings of a convolution in the order of its state, and what computes `y` from `x`.
CASES = [
    ((2, 3, 13, 11), (5, 3, 7, 7), [2, 2, 3, 3, 1, 1, 0, 0, 1], CONVOLVE + "y = torch.max_pool2d(y, [3, 3], [2, 2])"),
    ((1, 8, 21, 20), (70, 8, 3, 2), [1, 1, 1, 0, 1, 2, 0, 0, 1], CONVOLVE + "y = torch.flatten(torch.mean(y, [3]), 1)"),
    ((1, 20, 5, 7), (20, 20, 1, 1), [1, 1, 0, 0, 1, 1, 0, 0, 1], CONVOLVE + "y = ops.quantized.add(x, y, 1.1, 30)"),
    ((3, 1, 4, 4), (1, 1, 1, 1), [1, 1, 0, 0, 1, 1, 0, 0, 1], CONVOLVE + "y = ops.quantized.cat([x, y], 1, 0.7, 3)"),
    ((1, 9, 6, 5), (9, 1, 3, 3), [1, 1, 1, 1, 1, 1, 0, 0, 9], CONVOLVE + "y = ops.quantized.mul(x, y, 2.0, 99)"),
    ((1, 6, 6, 5), (4, 3, 2, 2), [1, 1, 0, 0, 1, 1, 0, 0, 2], CONVOLVE + "y = torch.relu_(y)"),
    ((2, 32, 9, 38), (21, 32, 3, 3), [1, 1, 1, 0, 1, 1, 0, 0, 1], CONVOLVE.replace("0.9", "9.0")),
    ((1, 96, 8, 7), (96, 96, 3, 3), [1, 1, 1, 1, 1, 1, 0, 0, 1], CONVOLVE.replace("0.9", "30.0")),
    ((2, 5, 17), (7, 5, 1, 3), [1, 2, 0, 1, 1, 1, 0, 0, 1], "y = ops.quantized.conv1d(x, self.weight, 0.9, 99)"),
    ((1, 4, 3, 4, 5), (3, 4, 2, 2, 2), [*[1] * 9, 0, 0, 0, 1], "y = ops.quantized.conv3d(x, self.weight, 0.9, 99)"),
    ((2, 7, 37), (19, 37), None, "y = torch.transpose(ops.quantized.linear(x, self.weight, 0.9, 99), 0, 1)"),
    ((1, 64), (33, 64), None, "y = ops.quantized.linear_relu(x, self.weight, 0.9, 99)"),
    ((4, 2100), (5, 2100), None, "y = ops.quantized.linear_dynamic(torch.dequantize(x), self.weight, True)"),
    ((2, 9, 48), (21, 48), None, "y = ops.quantized.linear_dynamic(torch.dequantize(x), self.weight, True)"),
    ((5, 3), (2, 3), None, "y = ops.quantized.linear_relu_dynamic(torch.dequantize(x), self.weight, False)"),
]


def model_of(case, weight, bias, **options):
    *_, settings, body = case
    if settings is None:
        packed = PackedLinear(weight, bias)
    else:
        packed = (PackedConvolution2d if weight.ndim == 4 else PackedConvolution3d)()
        packed.pack(weight, bias, [*settings, 0])
    body = body.replace("self.weight", "packed")
    body = f"packed = unchecked_cast({packed.name}, self.weight)\n{body}\nreturn y"
    model = ndscript.load(with_method(body, weight=b"N", declared=f"Optional[{packed.name}]"), **options)
    setattr(model, attribute_key("weight"), packed)
    return model


def filled(values, at_start=False):
    array = guarded(values.shape, values.dtype, at_start)
    array[...] = values
    return array


def check(case, threads=2):
    random, (shape, sizes, *_) = np.random.default_rng(0), case
    last = (0, *range(2, len(sizes)), 1)
    integers = filled(random.choice(np.int8([-128, 127, 127, -3, 50]), sizes).transpose(last)).transpose(
        np.argsort(last)
    )
    weight = quantized(integers, random.uniform(0.002, 0.01, sizes[0]), np.zeros(sizes[0], int), 0)
    bias = random.standard_normal(sizes[0], np.float32)
    plain, fused = model_of(case, weight, bias, optimize=False), model_of(case, weight, bias, threads=threads)
    with logged() as lines:
        for turn, scale in enumerate([0.1, 0.1, 0.2]):
            values = random.choice(np.uint8([0, 255, 255, 3, 130]), (shape[0] + turn, *shape[1:]))
            given = quantized(filled(values, at_start=turn == 1), scale, 120, None)
            got, want = fused(given), plain(given)
            if type(want) is np.ndarray:
                np.testing.assert_allclose(got, want, 1e-6, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got.integers, want.integers, strict=True)
                assert (got.scale, got.zero_point) == (want.scale, want.zero_point)
    assert lines and all("is fused" in line and "calls back" not in line for line in lines), lines


@pytest.mark.parametrize("case", CASES, ids=range(len(CASES)))
def test_the_plain_operators_integers(case):
    check(case)


def _signed_bytes(total, left, right):
    """What `sdot` does."""
    products = dots.viewed(left, "i8").to("i32") * dots.viewed(right, "i8").to("i32")
    return sum((dots.shuffled(products, products, range(at, products.lanes, 4)) for at in range(4)), total)


@pytest.mark.parametrize(
    ("dot", "vector_bytes"), [(dots.Dot(_signed_bytes, "int8", 16), 16), (dots.Dot(dots._plain, "int16", 16), 64)]
)
@pytest.mark.parametrize("case", [CASES[0], CASES[-2]], ids=["static", "dynamic"])
def test_the_operands_and_tiles_of_other_processors(case, dot, vector_bytes, monkeypatch):
    other = processors.target()._replace(vector_bytes=vector_bytes, registers=32)
    monkeypatch.setattr(processors, "target", lambda: other)
    monkeypatch.setattr(quantised, "best_dot", lambda pairs_fit: dot)
    check(case, threads=1)


@pytest.mark.parametrize(
    ("triple", "name", "features", "pairs_fit", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "neon dotprod", False, "sdot"),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "neon", False, "smull"),
        (
            "x86_64-unknown-linux-gnu",
            "cascadelake",
            "avx avx2 fma avx512f avx512bw avx512vl avx512vnni",
            False,
            "vpdpbusd",
        ),
        ("x86_64-unknown-linux-gnu", "alderlake", "avx avx2 fma avxvnni", False, "vpdpbusd"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "avx avx2 fma avx512f avx512bw", False, "vpmaddwd"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "ssse3 avx avx2 fma avx512f avx512bw", True, "vpmaddubsw"),
        ("x86_64-unknown-linux-gnu", "x86-64", "sse2", True, "pmaddwd"),
    ],
)
def test_each_processor_gets_its_instruction(triple, name, features, pairs_fit, instruction, monkeypatch):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    other = processors.described(triple, name, dict.fromkeys(features.split(), True))
    monkeypatch.setattr(processors, "target", lambda: other)
    text = launching.assembly_of(integer_products.multiplier(dots.best_dot(pairs_fit)))[0]
    assert loading.compiled(text, other)
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, features=other.features)
    listing = machine.emit_assembly(binding.parse_assembly(text))
    assert instruction in listing and (pairs_fit or "pmaddubsw" not in listing)


def test_nan_in_a_dynamic_layer_is_the_plain_operators_error():
    case = None, "y = ops.quantized.linear_dynamic(x, self.weight, True)"
    model, rows = model_of(case, quantized(np.ones((3, 40), np.int8), 0.1, 0, None), None), np.ones((2, 40), np.float32)
    np.testing.assert_allclose(model(rows), 4, 1e-6)
    rows[1, 7] = np.nan
    with pytest.raises(ndscript.RunError, match="NaN"):
        model(rows)
