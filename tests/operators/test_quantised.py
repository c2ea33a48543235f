"""A dynamic layer whose int8 weights the host passes in."""

import numpy as np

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
