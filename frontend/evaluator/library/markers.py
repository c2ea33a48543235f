"""The parts of torch that mark code, or set a mode that means nothing while a model is set up."""

from __future__ import annotations

from typing import Any

from ndscript.frontend.evaluator.classes import is_callable
from ndscript.frontend.evaluator.internals import Native
from ndscript.frontend.evaluator.machine import Machine
from ndscript.frontend.evaluator.operations import truth
from ndscript.frontend.evaluator.values import Property, Unknown


def _unchanged(machine: Machine, /, *positional: Any, **named: Any) -> Any:
    """As a decorator, with or without arguments of its own, and as a context manager."""
    if positional and (type(positional[0]) in (Unknown, Property) or is_callable(positional[0])):
        return positional[0]
    return UNCHANGED


def _assert(machine: Machine, condition: Any, message: Any = "") -> None:
    if type(condition) is not Unknown and not truth(machine, condition):
        raise AssertionError(message)


def constant(value: Any) -> Native:
    return Native("constant", lambda _, /, *positional, **named: value, takes_unknown=True)


UNCHANGED = Native("decorator", _unchanged, takes_unknown=True)
_DECORATORS = (
    "jit.script jit.script_if_tracing jit.script_method jit.export jit.unused jit.ignore jit.interface jit._drop"
    " jit._overload jit._overload_method _jit_internal._overload_method _jit_internal._copy_to_script_wrapper"
    " no_grad enable_grad inference_mode set_grad_enabled compile fx.wrap compiler.disable compiler.allow_in_graph"
    " compiler.assume_constant_result _dynamo.disable _dynamo.allow_in_graph autocast amp.autocast cuda.amp.autocast"
    " amp.custom_fwd amp.custom_bwd cuda.amp.custom_fwd cuda.amp.custom_bwd autograd.function.once_differentiable"
)
_FALSE = (
    "jit.is_scripting jit.is_tracing onnx.is_in_onnx_export compiler.is_compiling compiler.is_exporting"
    " _dynamo.is_compiling _C._get_tracing_state overrides.has_torch_function cuda.is_available"
    " backends.mps.is_available distributed.is_initialized is_autocast_enabled"
)
NAMES: dict[str, Any] = {
    **{f"torch.{name}": UNCHANGED for name in _DECORATORS.split()},
    **{f"torch.{name}": constant(False) for name in _FALSE.split()},
    "torch._C._log_api_usage_once": constant(None),
    "torch._assert": Native("_assert", _assert, takes_unknown=True),
    "torch.jit.annotate": Native("annotate", lambda _, kind, value: value, takes_unknown=True),
    "torch.jit.Attribute": Native("Attribute", lambda _, value, type: value, takes_unknown=True),
}
