"""The kernels for large tensors, on small ones of odd sizes and layouts that end where the memory does."""

import ctypes
import mmap
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

import ndscript
from ndscript.runtime.native.fusion import program
from ndscript.runtime.native.kernels import driver, launching
from ndscript.runtime.native.machine import loading, processors
from tests.native.harness import HEADER, logged

LINES = [line for line in Path(__file__).with_name("fused.txt").read_text().splitlines() if line[:1] not in "#"]
CASES = pytest.mark.parametrize("line", LINES, ids=[line.partition("->")[2].strip()[:50] for line in LINES])
RANGES = {"n": (1, 4), "m": (1, 4), "k": (1, 40), "l": (1, 40), "h": (7, 23), "w": (7, 23)}
HEAVY = [line for line in LINES if re.search(r"linear|@|conv2d|max_pool2d|attention|lstm\(|layer_norm|permute", line)]


def guarded(shape, dtype, at_start=False):
    """An array with a page that cannot be touched just behind it, or just before."""
    size, page = int(np.prod(shape)) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (size // page + 3) * page), np.uint8)
    for offset in (0, len(memory) - page):
        assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0)
    start = page if at_start else len(memory) - page - size
    return memory[start : start + size].view(dtype).reshape(shape)


@pytest.fixture(autouse=True)
def _every_buffer_apart(monkeypatch):
    monkeypatch.setenv("NDSCRIPT_NATIVE", "fused")
    monkeypatch.setattr(program, "empty", guarded)
    monkeypatch.setattr(program, "_lasting", lambda segments: [buffer for used in segments for buffer in used])


def arguments_for(line, random, dtype, turn):
    sizes = {letter: int(random.integers(low, high + 1)) for letter, (low, high) in RANGES.items()}
    for kind, text in re.findall(r"(\w*)\[(.*?)\]", line.partition("->")[0]):
        shape = [sizes.get(size) or int(size) for size in text.split(",") if size]
        values = np.asarray(random.standard_normal(shape), dtype)
        values = np.asarray({"": values, "bool": values > 0, "index": (abs(values) * 99 % 5).astype(np.int64)}[kind])
        order = random.permutation(len(shape)) if turn == 3 else np.arange(len(shape))
        array = guarded([shape[axis] for axis in order], values.dtype, turn == 1).transpose(np.argsort(order))
        array[...] = values
        yield array


def results_of(function, arguments):
    try:
        result = function(*arguments)
    except ndscript.RunError as error:
        return str(error)
    return list(result) if isinstance(result, tuple | list) else [result]


def check(line, dtype, turns, spoiler=None, **options):
    text, _, called = line.partition("->")[2].partition(" calls ")
    names = "abcde"[: line.partition("->")[0].count("[")]
    source = f"{HEADER}def main({', '.join(names)}):\n    return {text.strip()}\n"
    plain = ndscript.compile(source, optimize=False, native=False).main
    fused, random = ndscript.compile(source, **options).main, np.random.default_rng(zlib.crc32(line.encode()))
    with logged() as lines:
        for turn in turns:
            arguments = list(arguments_for(line, random, dtype, turn))
            if spoiler is not None and arguments[0].dtype == dtype:
                arguments[0][tuple(random.integers(arguments[0].shape))] = spoiler
            got, want = results_of(fused, arguments), results_of(plain, arguments)
            assert len(got) == len(want) and (type(want) is not str or (got == want and turn == 3)), (got, want)
            for one, other in zip(got, want) if type(want) is list else ():
                largest = abs(other[np.isfinite(other)]).max(initial=1)
                tolerance = largest * (2e-5 if other.dtype == np.float32 else 1e-12)
                np.testing.assert_allclose(one, other, 0, tolerance, err_msg=f"call {turn}", strict=True)
                assert all(n == 1 or a == b for n, a, b in zip(one.shape, one.strides, other.strides)), f"call {turn}"
    assert any("is fused" in line for line in lines), lines
    assert spoiler is not None or all("is fused" in line for line in lines), lines
    assert {name for line in lines for name in re.findall(r"`(\S+)`", line)} <= set(called.split()), lines


@CASES
def test_single_precision(line):
    check(line, np.float32, range(5), threads=2)


@CASES
def test_double_precision(line):
    check(line, np.float64, [0, 2], threads=1)


@CASES
@pytest.mark.parametrize("spoiler", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_goes_where_it_does_in_plain_code(line, spoiler):
    check(line, np.float32, [0], spoiler, threads=2)


@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("line", HEAVY)
def test_the_tiles_of_other_processors(line, vector_bytes, monkeypatch):
    """LLVM splits or widens the vectors, so the loops of NEON and AVX-512 run on any processor."""
    other = processors.target()._replace(vector_bytes=vector_bytes, registers=32)
    monkeypatch.setattr(processors, "target", lambda: other)
    check(line, np.float32, [0, 2], threads=2)


@pytest.mark.parametrize(
    ("triple", "name", "features", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "neon", "fmla"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", "avx avx2 fma avx512f", "zmm"),
    ],
)
def test_kernels_compile_for_other_processors(triple, name, features, instruction, monkeypatch):
    calls, entry = {}, launching._entry
    monkeypatch.setattr(launching, "_entry", lambda call: calls.setdefault(call.kernel, call) and entry(call))
    for line in HEAVY:
        check(line, np.float32, [0], threads=1)
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    other = processors.described(triple, name, dict.fromkeys(features.split(), True))
    monkeypatch.setattr(processors, "target", lambda: other)
    texts = [launching.assembly_of(call)[0] for call in calls.values()]
    texts += [driver.assembly_of(write)[0] for write in (driver._write_run, driver._write_work)]
    assert len(texts) > 12 and all(loading.compiled(text, other) for text in texts)
    machine = binding.Target.from_triple(triple).create_target_machine(cpu=name, features=other.features)
    assert instruction in machine.emit_assembly(
        binding.parse_assembly(min(texts, key=lambda text: -text.count("fmuladd")))
    )
