"""`ndscript.grad` and `ndscript.value_and_grad`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from types import MethodType
from typing import Any

import numpy as np

from ndscript.runtime.autodiff import means
from ndscript.runtime.autodiff.tape import TAPE
from ndscript.runtime.autodiff.windows import history
from ndscript.runtime.bytecode.recording import recording_code, with_tape
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.core.running import limited
from ndscript.runtime.core.values import Sealed
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.host.functions import Overloaded, ScriptFunction
from ndscript.runtime.tiers.cost_model import surveys_of
from ndscript.runtime.tiers.taped import with_kernels


def _resolved(
    function: Any, positional: tuple[Any, ...], named: dict[str, Any]
) -> tuple[ScriptFunction, tuple[Any, ...]]:
    """The script's function that such a call goes to, and the receiver if it has one."""
    receivers: tuple[Any, ...] = ()
    if hasattr(function, "__declared__") and hasattr(function, "forward"):
        if getattr(function.__declared__, "has_backward_hooks", False):
            raise ArgumentError(f"a gradient cannot pass through the backward hooks of `{function.__declared__.type}`")
        if any(function.__declared__.lists.get(f"__forward_{kind}__") for kind in ("hooks", "pre_hooks")):
            raise ArgumentError("a gradient cannot pass through the hooks of the model itself: give its `forward`")
        function = function.forward
    if isinstance(function, MethodType):
        function, receivers = function.__func__, (function.__self__,)
    while not isinstance(function, ScriptFunction):
        if isinstance(function, Overloaded):
            function = function.chosen((*receivers, *positional), named)
        elif hasattr(function, "_callee"):
            function = function._callee(*positional, **named)
        else:
            raise ArgumentError(f"only a compiled function, a model or a method has a gradient, not {function!r:.60}")
    return function, receivers


def _differentiating(function: ScriptFunction, orders: tuple[tuple[int, ...], ...]) -> ScriptFunction:
    """One that takes the same arguments, and gives a value and its gradients by those at the places `orders[0]`.

    The value is the function's, or else its gradient by the orders that follow.
    """
    function.link()
    linker, code = function._linker, function._function
    surveys = surveys_of(code, linker.program)
    records, makes_sparse = any(found.records for found in surveys), any(found.makes_sparse for found in surveys)

    @cache
    @uncharged()
    def recording(has_sparse: bool) -> Callable[..., Any]:
        if not has_sparse:
            return recording_code(linker, code)
        from ndscript.runtime.bytecode.sparse import sparse_code

        return sparse_code(linker, code)

    def run(*admitted: Any, depth: int = 0) -> Any:
        tape, arguments, places = TAPE.get(), list(admitted), orders[depth]
        for place in set(places):
            name, tensor = code.parameters[place].variable.name, arguments[place]
            if type(tensor) is not np.ndarray or tensor.dtype.kind in "biuc":
                kind = tensor if isinstance(tensor, Sealed) else getattr(tensor, "dtype", type(tensor).__name__)
                raise function._wrong(f"`{name}` has no gradient: it must be a floating point tensor, not {kind}")
            if not any(place in outer for outer in orders[:depth]):
                arguments[place] = means.require_gradient(tape, tensor.view())  # It may be another argument too.
        inputs, tape.arguments = [arguments[place] for place in places], arguments
        is_innermost = depth == len(orders) - 1
        code_now = recording(makes_sparse or linker.has_sparse)
        value = code_now(*arguments) if is_innermost else run(*arguments, depth=depth + 1)[1][0]
        if type(value) is not np.ndarray or value.size != 1:
            found = f"has the shape {[*value.shape]}" if isinstance(value, np.ndarray) else "is no tensor"
            what = "result" if is_innermost else "gradient"
            raise function._wrong(
                f"a gradient needs a tensor with one element, but the {what} of `{code.name}` {found}"
            )
        gradients: list[Any] = [None] * len(inputs)
        if history(tape, value):
            gradients = means.grad(tape, [value], inputs, None, None, depth > 0, True)
        return value, tuple(np.zeros_like(by) if found is None else found for found, by in zip(gradients, inputs))

    result = object.__new__(ScriptFunction)
    vars(result).update(vars(function))
    taped = with_tape(linker, with_kernels(linker, code, run), records)
    result._run = limited(np.errstate(all="ignore")(taped), linker)
    return result


class _Gradient:
    _argnums: int | tuple[int, ...]
    _gives_value: bool

    def __init__(self, function: Any, argnums: int | tuple[int, ...], gives_value: bool) -> None:
        numbers = tuple(argnums) if isinstance(argnums, tuple | list) else (argnums,)
        if not numbers or not all(type(number) is int for number in numbers):
            raise ArgumentError(f"`argnums` is an int or a tuple of ints, not {argnums!r:.60}")
        if isinstance(function, _Gradient) and (function._gives_value or not isinstance(function._argnums, int)):
            raise ArgumentError("a gradient needs a tensor with one element, but this function gives a tuple")
        if not callable(function):
            raise ArgumentError(f"only a compiled function, a model or a method has a gradient, not {function!r:.60}")
        self._function, self._argnums, self._gives_value = function, argnums, gives_value
        inner = function if isinstance(function, _Gradient) else None
        self._innermost: Any = inner._innermost if inner else function
        self._orders: list[tuple[int, ...]] = [numbers, *(inner._orders if inner else ())]
        self._known: dict[tuple[ScriptFunction, tuple[tuple[int, ...], ...]], ScriptFunction] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Gradient, (self._function, self._argnums, self._gives_value)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        function, receivers = _resolved(self._innermost, positional, named)
        count = min(len(positional), len(function._function.parameters) - len(receivers))
        if beyond := [number for numbers in self._orders for number in numbers if not -count <= number < count]:
            raise ArgumentError(f"`argnums` has {beyond[0]}, but there are {count} positional arguments")
        key = function, tuple(tuple(len(receivers) + number % count for number in numbers) for numbers in self._orders)
        if key not in self._known:
            self._known[key] = _differentiating(*key)
        value, gradients = self._known[key]._call_generally(*receivers, *positional, **named)
        gradient = gradients[0] if isinstance(self._argnums, int) else gradients
        return (value, gradient) if self._gives_value else gradient


def grad(function: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """A function that gives the gradient of `function`'s one-element result by its positional argument `argnums`.

    `function` is a compiled function, a model or a method. A tuple of `argnums` gives a tuple of gradients.
    """
    return _Gradient(function, argnums, gives_value=False)


def value_and_grad(function: Callable[..., Any], argnums: int | tuple[int, ...] = 0) -> Callable[..., Any]:
    """Like `grad`, but its function gives the result too, ahead of the gradient."""
    return _Gradient(function, argnums, gives_value=True)
