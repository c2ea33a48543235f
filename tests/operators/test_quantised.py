"""A dynamic layer whose int8 weights the host passes in."""

import numpy as np
import pytest

import ndscript
from ndscript.runtime.operators.quantized.tensors import quantized
from tests.operators.harness import assert_same, run

INTEGERS = np.int8([[10, -20], [-30, 5]])
INPUTS = {"w": quantized(INTEGERS, 0.5, 2, None), "x": np.float32([[1, -2], [0.3, 0.7]])}
CODE = (
    "packed = torch.ops.quantized.linear_prepack(w, x[0]); unpacked, _ = torch.ops.quantized.linear_unpack(packed)"
    "; unpacked.int_repr(), unpacked.dequantize(), torch.ops.quantized.linear_dynamic(x, packed, True)"
    ", torch.ops.quantized.linear_relu_dynamic(x, packed, True)"
)


def test_a_layer_gives_what_torch_gave():
    outputs = np.float32([[27.0551, -20.8858], [-5.5669, -5.8504]])
    assert_same(run(CODE, **INPUTS), (INTEGERS, np.float32([[4, -11], [-16, 1.5]]), outputs, outputs.clip(0)))


@pytest.mark.parametrize(
    ("form", "usual"),
    [
        ("q.clip(-1.0, 1.0)", "q.clamp(-1.0, 1.0)"),
        ("torch.concat([q, q])", "torch.cat([q, q])"),
        ("torch._adaptive_avg_pool2d(q, [3, 3])", "torch.nn.functional.adaptive_avg_pool2d(q, [3, 3])"),
        ("q.clone().sigmoid_()", "q.sigmoid()"),
    ],
)
def test_the_other_forms_of_an_operator_take_a_quantised_tensor_too(form, usual):
    source = "import torch\ndef main(x):\n    q = torch.quantize_per_tensor(x, 0.05, 100, torch.quint8)\n"
    main = ndscript.compile(f"{source}    return {form}.dequantize(), {usual}.dequantize()\n").main
    np.testing.assert_array_equal(*main(np.random.default_rng(0).standard_normal((1, 4, 6, 6), "float32")))
