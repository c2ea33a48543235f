"""Holds optimised code to plain code: the same bits, layouts, shared memory, effects and errors."""

import copy
import os
from itertools import combinations
from unittest import mock

import numpy as np

import ndscript

HEADER = "import math\nimport torch.nn.functional as F\n\n"


def both(source, name="f", **options):
    """The function as plain code, and as code that is optimised at its first call."""
    plain = getattr(ndscript.compile(source, optimize=False, **options), name)
    function = getattr(ndscript.compile(source, native=False, **options), name)

    def optimised(*arguments):
        with eagerly():
            return function(*arguments)

    return plain, optimised


def eagerly():
    return mock.patch.dict(os.environ, NDSCRIPT_OPTIMIZE="always")


def _seen(value, arrays):
    if isinstance(value, np.ndarray):
        arrays.append(value)
        strides = [step for size, step in zip(value.shape, value.strides) if size > 1 and value.size]
        canonical = np.where(value != value, np.nan, value) if value.dtype.kind == "f" else value
        return str(value.dtype), value.shape, strides, repr(canonical.tolist())
    if isinstance(value, dict):
        return _seen(list(value.items()), arrays)
    if isinstance(value, list | tuple):
        return type(value).__name__, [_seen(item, arrays) for item in value]
    return type(value).__name__, repr(value)


def _with_its_strides(array):
    if min(array.strides) < 0:
        backwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in array.strides)
        return _with_its_strides(array[backwards])[backwards]
    extent = sum((size - 1) * step for size, step in zip(array.shape, array.strides)) + array.itemsize
    made = np.ndarray(array.shape, array.dtype, bytearray(extent), 0, array.strides)
    made[...] = array
    return made


def copied(arguments):
    strided = [given for given in arguments if isinstance(given, np.ndarray) and not given.flags.forc]
    return copy.deepcopy(arguments, {id(given): _with_its_strides(given) for given in strided})


def outcome(function, arguments):
    """All that the host can see of a call."""
    arguments = copied(arguments)
    try:
        result = function(*arguments)
    except ndscript.RunError as error:
        result = str(error)
    arrays = []
    seen = _seen([result, arguments], arrays)
    return seen, [np.shares_memory(one, other) for one, other in combinations(arrays[:24], 2)]


def assert_alike(source, *calls, **options):
    """Gives the number of calls that did not fail."""
    plain, optimised = both(source, **options)
    succeeded = 0
    for arguments in calls:
        expected = outcome(plain, arguments)
        assert outcome(optimised, arguments) == expected, f"{source}\n{arguments}"
        succeeded += expected[0][1][0][0] != "str"
    return succeeded
