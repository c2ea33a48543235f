"""From LLVM's assembly language to a function that Python can call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import llvmlite
from llvmlite import binding

from ndscript.runtime.native.machine import disk

_FASTCALL = 0x80
# Code is never unloaded: an array that it made calls it to free its memory.
_loaded: dict[str, tuple[Any, Any]] = {}


class _Definition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


@cache
def _processor() -> tuple[str, str]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def _machine() -> Any:
    name, features = _processor()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=2, jit=True)


def _compiled(text: str) -> bytes:
    machine = _machine()
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # Tensors' loops are written with vectors already, so the slow half of the usual pipeline would gain nothing.
        options = binding.create_pipeline_tuning_options(speed_level=1)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = binding.create_pass_builder(machine, options)
        builder.getModulePassManager().run(module, builder)
        return bytes(machine.emit_object(module))


def _provide(symbols: Iterable[str]) -> None:
    """A symbol that LLVM cannot find would end the process, so each is looked up here first."""
    for name in symbols:
        if not name.startswith("llvm.") and name != "free_capsule":
            found = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, name))
            binding.add_symbol(name, found)


def load(text: str, symbols: Iterable[str], objects: tuple[Any, ...]) -> Callable[..., Any]:
    key = disk.key_of(llvmlite.__version__, binding.get_process_triple(), *_processor(), text)
    if key not in _loaded:
        _provide(symbols)
        if (code := disk.read(key)) is None:
            disk.write(key, code := _compiled(text))
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        definition = _Definition(b"native", engine.get_function_address("entry"), _FASTCALL, None)
        engine.detach()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # It must outlive this module, at exit.
        _loaded[key] = engine, definition
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    result: Callable[..., Any] = new(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(_loaded[key][1]), objects, None
    )
    return result
