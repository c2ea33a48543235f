"""A script's function, as the host calls it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from types import MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.collecting import collecting_seldom
from ndscript.frontend.rendering import harmless
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.core.mirrors import unmirrored
from ndscript.runtime.core.running import explained, exported, holds_code, limited
from ndscript.runtime.errors import ArgumentError, RunError
from ndscript.runtime.host.conversion import ENDLESS, Converters, MisfitError
from ndscript.runtime.host.entry import entry
from ndscript.runtime.host.loans import Loans
from ndscript.runtime.host.shapes import ShapeCheck
from ndscript.runtime.tiers.controller import Tiers
from ndscript.typesys.relations import without
from ndscript.typesys.shapes.annotated import has_shapes
from ndscript.typesys.types import NONE, ListType, Type

if TYPE_CHECKING:
    import inspect

    from ndscript.runtime.bytecode.linker import Linker

_ABSENT: Any = object()
_KINDS = {
    "positional": "POSITIONAL_ONLY",
    "either": "POSITIONAL_OR_KEYWORD",
    "keyword": "KEYWORD_ONLY",
    "variadic": "VAR_POSITIONAL",
    "keywords": "VAR_KEYWORD",
}


class _Written(str):
    """Shows in a signature as it was written."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


class _Entry:
    found_by: tuple[Any, ...]  # The call that gives it again, in any process.

    def __reduce__(self) -> tuple[Any, ...]:
        return self.found_by


class ScriptFunction(_Entry):
    """Checks the arguments, runs the generated code, and turns any failure into a `RunError`."""

    def __init__(self, linker: Linker, converters: Converters, function: ir.Function) -> None:
        self._linker, self._converters, self._function = linker, converters, function
        self.__name__, self.__qualname__, self.__doc__ = function.name.rpartition(".")[2], function.name, function.doc
        self._enter: Callable[..., Any] = self._call_first
        self._is_linked = False

    def _call_first(self, /, *positional: Any, **named: Any) -> Any:
        self.link()
        return self._enter(*positional, **named)

    def link(self) -> None:
        """Generates the code. That waits for the first call, since most functions of a large script get none."""
        with uncharged(), unforked(), self._linker.lock, collecting_seldom():
            if not self._is_linked:
                self._prepare(self._linker, self._function)
                self._is_linked = True

    def _prepare(self, linker: Linker, function: ir.Function) -> None:
        self._admit = [self._admitter(parameter) for parameter in function.parameters]
        self._defaults = [
            linker.compiled(_maker(parameter.default)) if parameter.default else None
            for parameter in function.parameters
        ]
        Tiers(linker, function, self._install)
        plain = all(parameter.kind in ("positional", "either") for parameter in function.parameters)
        self._count = len(function.parameters) if plain else -1
        self._shapes = None
        if any(found.annotation and has_shapes(found.annotation.type) for found in function.parameters):
            self._shapes = ShapeCheck(function)
        self._enter = entry(function.parameters, self) if plain and self._shapes is None else self._call_generally

    # Python finds the entry and calls it without a frame of ours in between.
    __call__ = property(attrgetter("_enter"))

    def _install(self, run: Callable[..., Any], is_sparse: bool = False) -> None:
        """`run` takes admitted arguments."""
        linker = self._linker
        if is_sparse:
            from ndscript.runtime.host.sparse import for_host

            run = partial(lambda inner, *arguments: for_host(inner(*arguments)), run)
        self._run = run = limited(run, linker)
        if linker.context.limits is not None and holds_code(self._function.result):
            self._run = lambda *arguments: exported(run(*arguments), linker)

    def _admitter(self, parameter: ir.Parameter) -> Callable[[Any], Any]:
        admit, length = self._converters.of(parameter.type), parameter.length
        if length and isinstance(without(parameter.type, NONE), ListType):
            return lambda value: admit([value] * length if isinstance(value, int | float) else value)
        return admit

    def _call_generally(self, /, *positional: Any, **named: Any) -> Any:
        try:
            with Loans() as loans:
                arguments = self.admitted(positional, named)
            if not loans.stand_ins:
                return self._run(*arguments)
            try:
                return unmirrored(self._run(*arguments), {})
            finally:
                loans.write_back()
        except RunError:
            raise
        except Exception as error:
            raise (error_shown := self._failure(error)) from error_shown.__cause__

    def _failure(self, error: Exception) -> RunError:
        return explained(error, self._linker)

    def admitted(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        given = positional if len(positional) == self._count and not named else self._arranged(positional, named)
        arguments: list[Any] = []
        try:
            for admit, value in zip(self._admit, given):
                arguments.append(admit(value) if value is not _ABSENT else self._defaults[len(arguments)]())  # type: ignore[misc]
        except RecursionError:
            name = self._function.parameters[len(arguments)].variable.name
            raise self._wrong(f"argument `{name}` of `{self._function.name}` {ENDLESS}") from None
        except MisfitError as error:
            name = self._function.parameters[len(arguments)].variable.name
            hint = (
                ""
                if self._function.parameters[len(arguments)].annotation
                else f": `{name}` has no annotation, so it is a Tensor"
            )
            raise self._wrong(
                f"argument `{name}{error.path}` of `{self._function.name}` {error.problem}{hint}"
            ) from None
        if self._shapes is not None and (complaint := self._shapes.complaint(arguments)):
            raise self._wrong(complaint)
        return arguments

    def _wrong(self, message: str) -> ArgumentError:
        span = self._function.span
        return ArgumentError(f"{message}\n  defined at {harmless(span.source.name)}:{span.line}", reason=message)

    def _arranged(self, positional: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        title, given, left = self._function.name, list[Any](), dict(named)
        value: Any
        for parameter in self._function.parameters:
            name = parameter.variable.name
            if parameter.kind == "variadic":
                value, positional = positional, ()
            elif parameter.kind == "keywords":
                taken = [each.variable.name for each in self._function.parameters if each.kind in ("either", "keyword")]
                value = {key: left.pop(key) for key in [*left] if key not in taken}
            elif positional and parameter.kind != "keyword":
                value, positional = positional[0], positional[1:]
            else:
                value = left.pop(name, _ABSENT) if parameter.kind != "positional" else _ABSENT
            given.append(value)
        names = [parameter.variable.name for parameter in self._function.parameters]
        for name in left:
            raise self._wrong(
                f"`{title}` is given `{name}` twice" if name in names else f"`{title}` has no parameter `{name}`"
            )
        if positional:
            raise self._wrong(
                f"`{title}` is given {len(positional)} more argument{'s' * (len(positional) > 1)} than it takes"
            )
        if missing := [
            name for name, value, default in zip(names, given, self._defaults) if value is _ABSENT and not default
        ]:
            raise self._wrong(f"`{title}` is missing its argument `{'`, `'.join(missing)}`")
        return given

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property
    def parameter_types(self) -> dict[str, Type]:
        return {parameter.variable.name: parameter.type for parameter in self._function.parameters}

    @cached_property
    def __signature__(self) -> inspect.Signature:
        from inspect import Parameter, Signature

        output = []
        for parameter in self._function.parameters:
            written = parameter.annotation.type if parameter.annotation else parameter.type
            annotation = _Written(written.parts[-1] if parameter.kind in ("variadic", "keywords") else written)
            default = _shown_default(self._linker, parameter.default) if parameter.default else Parameter.empty
            output.append(
                Parameter(
                    parameter.variable.name,
                    getattr(Parameter, _KINDS[parameter.kind]),
                    default=default,
                    annotation=annotation,
                )
            )
        result = self._function.annotation.type if self._function.annotation else self._function.result
        return Signature(output, return_annotation=_Written(result))

    def __repr__(self) -> str:
        return f"<script function {self._function.name}{self.__signature__}>"


def _maker(default: ir.Expression) -> ir.Function:
    return ir.Function("default", default.span, [], default.type, [ir.Return(default.span, default)])


def _shown_default(linker: Linker, default: ir.Expression) -> Any:
    return (
        linker.classes.materialised(default.value) if isinstance(default, ir.Constant) else _Written(default.span.text)
    )


class Overloaded(_Entry):
    """A function with `_overload`s: the first that takes the arguments is called, if it can without unboxing."""

    def __init__(self, candidates: list[ScriptFunction]) -> None:
        self._candidates, self._linker = candidates, candidates[0]._linker
        self.__name__, self.__doc__ = candidates[0].__name__, candidates[0].__doc__

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return self.chosen(positional, named)(*positional, **named)

    def chosen(self, positional: tuple[Any, ...], named: dict[str, Any]) -> ScriptFunction:
        fitting = []
        for candidate in self._candidates:
            candidate.link()
            try:
                admitted = candidate.admitted(positional, named)
            except ArgumentError:
                continue
            fitting.append(candidate)
            if _count_arrays(admitted) >= _count_arrays([*positional, *named.values()]):
                return candidate
        return fitting[0] if fitting else self._candidates[-1]


def _count_arrays(values: list[Any]) -> int:
    return sum(isinstance(value, np.ndarray) for value in values)
