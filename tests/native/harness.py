"""Runs a function on both back ends, and compares all that the host can see: results, arguments, aliases and errors."""

import logging
import math
import re
import threading
from contextlib import contextmanager

import numpy as np

import ndscript
from tests.optimiser.comparing import copied

HEADER = """import math
from typing import *
import torch
import torch.nn.functional as F
from torch import Tensor
"""


@contextmanager
def logged(on_first_line=lambda: None):
    lines, logger, handler = [], logging.getLogger("ndscript.native"), logging.Handler()
    handler.emit = lambda record: (lines.append(logging.Formatter().format(record)), lines[1:] or on_first_line())
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def settle():
    """Waits until nothing is being compiled."""
    for thread in threading.enumerate():
        if thread.name.startswith("ndscript"):
            thread.join()


def _strides(array):
    return [stride for size, stride in zip(array.shape, array.strides) if size > 1 and array.size]


def assert_alike(got, want, where="result", exact=True):
    """Without `exact`, a float may have come out of a tensor, and so differ by rounding."""
    assert type(got).__name__ == type(want).__name__, where
    if isinstance(want, np.ndarray):
        assert _strides(got) == _strides(want), where
        tolerance = 2e-5 if want.dtype == np.float32 else 1e-11
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance / 10, err_msg=where, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=where, strict=True)
    elif isinstance(want, dict):
        assert_alike(list(got.items()), list(want.items()), where)
    elif isinstance(want, list | tuple):
        assert len(got) == len(want), where
        for index, pair in enumerate(zip(got, want)):
            assert_alike(*pair, f"{where}[{index}]", exact)
    elif isinstance(want, float):
        is_close = not exact and math.isclose(got, want, rel_tol=2e-5, abs_tol=2e-6)
        assert is_close or repr(got) == repr(want), (where, got, want)
    elif hasattr(want, "__dict__"):
        assert_alike(sorted(vars(got).items()), sorted(vars(want).items()), where)
    else:
        assert got == want, (where, got, want)


def _outcome(function, arguments):
    arguments = copied(arguments)
    try:
        return function(*arguments), arguments
    except ndscript.RunError as error:
        return f"{type(error).__name__}: {error}", arguments


def compare(source, *calls, **options):
    """Calls `main` with each tuple of arguments. Gives the log, and how many calls the machine code gave up."""
    plain = ndscript.compile(HEADER + source, functions=["main"], optimize=False, native=False, **options).main
    native = ndscript.compile(HEADER + source, functions=["main"], native=True, **options).main
    with logged() as lines:
        for index, arguments in enumerate(calls):
            assert_alike(_outcome(native, arguments), _outcome(plain, arguments), f"call {index}")
    assert not any("could not be compiled" in line for line in lines), lines
    return [line for line in lines if "gave a call up" not in line], sum("gave a call up" in line for line in lines)


def assert_native(source, *calls, gives_up=0, **options):
    """`gives_up` is how many calls it may leave to the bytecode. Gives the operators that are called back."""
    lines, count = compare(source, *calls, **options)
    assert lines and all(line.startswith("main") and "is native" in line for line in lines), lines
    assert count <= gives_up, f"{count} of {len(calls)} calls were given up"
    return {name for line in lines for name in re.findall(r"`(\w+)`", line.partition("calls back")[2])}
