"""From LLVM's assembly language to a function that Python can call."""

from __future__ import annotations

import ctypes
import mmap
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

from ndscript.runtime.native.machine import disk, processors
from ndscript.runtime.native.machine.processors import Processor

_FASTCALL = 0x80
# Code is never unloaded: an array that it made calls it to free its memory.
_loaded: dict[str, int] = {}


class _Definition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def _machine(processor: Processor) -> Any:
    target = binding.Target.from_triple(processor.triple)
    return target.create_target_machine(cpu=processor.name, features=processor.features, opt=2, jit=True)


@cache
def _code_of_llvm() -> list[tuple[int, int]]:
    """The start and length of each mapping of its machine code, where the system tells them."""
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        spans = (line.split()[0].split(b"-") for line in maps if b" r-xp " in line and b"libllvmlite" in line)
        return [(int(start, 16), int(end, 16) - int(start, 16)) for start, end in spans]
    return []


def _release_pages() -> None:
    """Each phase brings in some 30 MB of LLVM's code, which would stay for good. It is read again if it is needed."""
    for start, length in _code_of_llvm():
        ctypes.pythonapi["madvise"](ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def compiled(text: str, processor: Processor) -> bytes:
    machine = _machine(processor)
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # Tensors' loops are written with vectors already, so the slow half of the usual pipeline would gain nothing.
        options = binding.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = binding.create_pass_builder(machine, options)
        _release_pages()
        builder.getModulePassManager().run(module, builder)
        _release_pages()
        return bytes(machine.emit_object(module))


def _provide(symbols: Iterable[str]) -> None:
    """A symbol that LLVM cannot find would end the process, so each is looked up here first."""
    for name in symbols:
        if not name.startswith("llvm.") and name != "free_capsule":
            found = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
            binding.add_symbol(name, found)


def address_of(text: str, symbols: Iterable[str]) -> int:
    """Of the function `entry`."""
    processor = processors.target()
    key = disk.key_of(llvmlite.__version__, *processor[:3], text)
    if key not in _loaded:
        _provide(symbols)
        if (code := disk.read(key)) is None:
            disk.write(key, code := compiled(text, processor))
            _release_pages()
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine(processor))
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address("entry")
        engine.detach()
        _loaded[key] = address
    return _loaded[key]


@cache
def _definition(address: int) -> _Definition:
    definition = _Definition(b"native", address, _FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # It must outlive this module, at exit.
    return definition


def load(text: str, symbols: Iterable[str], objects: tuple[Any, ...]) -> Callable[..., Any]:
    """`entry`, as a function that is written in C, whose `self` is `objects`."""
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    definition = ctypes.addressof(_definition(address_of(text, symbols)))
    result: Callable[..., Any] = new(("PyCFunction_NewEx", ctypes.pythonapi))(definition, objects, None)
    return result
