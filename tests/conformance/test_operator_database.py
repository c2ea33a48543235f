"""The samples of torch's own operator database, each written as a script and run by both.

A sample counts if torch.jit compiles it and it draws no random numbers. `NDSCRIPT_SEED` draws other samples.
"""

import itertools
import os
import random
import re

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db

from tests.conformance.oracle import REFUSALS, ask_torch, assert_agrees, from_torch
from tests.operators.harness import HEADER, script

SEED = int(os.environ.get("NDSCRIPT_SEED", "0"))
SAMPLES = {torch.float32: 5, torch.float64: 2, torch.int64: 2, torch.bool: 1, torch.complex64: 1}
MOST_ELEMENTS = 20_000
# Private, for training, sparse, or uninitialised.
NOT_OFFERED = r"_[a-z].*|torch\..*|.*backward.*|jiterator.*|(masked|sparse|signal)\..*|to_sparse|resize_.*|hash_tensor"
# Vectors that may differ by sign, pivots, and the order of equal elements.
NOT_UNIQUE = (
    r"(linalg\.)?(svd|qr|eig|eigh|eigvals|lstsq|ldl_.*)|geqrf|.*_lowrank"
    r"|argsort|sort|topk|kthvalue|(nan)?median|mode|.*fractional_max_pool.*"
)
# In double precision, torch's own answers are good to six digits.
SIX_DIGITS = r"special\.(airy|bessel)_"
# The database gives the first two arguments of these in the other order.
SWAPPED = {
    "where",
    "einsum",
    "polygamma",
    "special.polygamma",
    "nn.functional.embedding",
    "nn.functional.embedding_bag",
}


class Unwritable(Exception):
    """A script cannot hold this value."""


def _written(value, inputs):
    """A value as a literal. A tensor is added to `inputs`, and written as its name."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.numel() > MOST_ELEMENTS or value.dtype == torch.complex32:
            raise Unwritable
        inputs[name := f"x{len(inputs)}"] = from_torch(value)
        return name
    if isinstance(value, tuple | list):
        return f"[{', '.join(_written(item, inputs) for item in value)}]"
    if isinstance(value, torch.device):
        return repr(str(value))
    if value is None or type(value) in (bool, int, float, str, torch.dtype, torch.layout, torch.memory_format):
        return repr(value)
    raise Unwritable


def _call(name, sample, inputs):
    arguments = [_written(value, inputs) for value in (sample.input, *sample.args)]
    arguments += [f"{key}={_written(value, inputs)}" for key, value in sample.kwargs.items() if key != "requires_grad"]
    if name in SWAPPED:
        arguments[:2] = arguments[1::-1]
    if "." in name or callable(getattr(torch, name, None)):
        return f"torch.{name}({', '.join(arguments)})"
    return f"{arguments[0]}.{name}({', '.join(arguments[1:])})"


def _torch_runs(code, inputs):
    state = torch.get_rng_state()
    definition = script(re.sub(r"\b(nan|inf)\b(?!=)", "0.0", code), inputs).removeprefix(HEADER)
    try:
        torch.jit.CompilationUnit(definition)
        ask_torch(code, **inputs)
    except (*REFUSALS, TypeError, AttributeError, torch.jit.frontend.FrontendError):
        return False
    return torch.equal(state, torch.get_rng_state())


def _samples(info):
    for dtype, count in SAMPLES.items():
        if dtype in info.supported_dtypes("cpu") and not (dtype == torch.float64 and re.match(SIX_DIGITS, info.name)):
            torch.manual_seed(SEED)
            drawn = list(itertools.islice(info.sample_inputs_func(info, "cpu", dtype, False), 60))
            yield from random.Random(SEED).sample(drawn, min(count, len(drawn)))


ENTRIES = [
    info
    for info in op_db
    if not re.fullmatch(f"{NOT_OFFERED}|{NOT_UNIQUE}", info.name) and not info.has_nondeterministic_output
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("info", ENTRIES, ids=lambda info: info.full_name)
def test_entry(info):
    compared = 0
    for sample in _samples(info):
        inputs = {}
        try:
            code = _call(info.name, sample, inputs)
        except Unwritable:
            continue
        if _torch_runs(code, inputs):
            try:
                assert_agrees(code, slack=20, **inputs)
            except Exception as error:
                error.add_note(f"{code} on {[f'{given.dtype}{list(given.shape)}' for given in inputs.values()]}")
                raise
            compared += 1
    if not compared:
        pytest.skip("no sample can be written as a script without random numbers")
