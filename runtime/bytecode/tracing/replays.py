"""A finished tape as a function, which passes a call on to another where a test fails."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from ndscript.runtime.bytecode.tracing.calls import TRACED
from ndscript.runtime.bytecode.tracing.nesting import text_of
from ndscript.runtime.bytecode.tracing.plans import Plan
from ndscript.runtime.bytecode.tracing.tape import Line, Tape, text
from ndscript.runtime.core.meter import uncharged

# Nothing of a script is in this text but the ints that it passed. Where numpy objects, the kernel knows what to do.
_REPLAY = """
def traced({parameters}):
    while True:
        try:
            {body}
        except Exception:
            break
    return {behind}({parameters})
"""
_REPLAY_ALONE = """
def traced({parameters}):
    while {counter}:
        try:
            uses = {counter}.pop()
        except IndexError:
            break
        try:
            {body}
        except Exception:
            break
        finally:
            {counter}.append(uses + 1)
    return {behind}({parameters})
"""


def _compiled(source: str) -> CodeType:
    with uncharged():
        module = compile(source, TRACED, "exec")
    return next(part for part in module.co_consts if isinstance(part, CodeType))


@cache
def passing_on(parameters: str) -> CodeType:
    return _compiled(f"def traced({parameters}): return miss({parameters})")


def looking_up(parameters: str, key: Iterable[str], table: str, other: str) -> CodeType:
    """The last two are names of globals. What is not in the table goes to the other, with its key first."""
    found = f"found = {table}.get(key := ({''.join(f'{part}, ' for part in sorted(key))}))"
    calling = f"found({parameters}) if found else {other}(key, {parameters})"
    return _compiled(f"def traced({parameters}): {found}; return {calling}")


def _running(lines: Iterable[str], parameters: str, behind: str, uses: str = "") -> CodeType:
    body, template = f"\n{' ' * 12}".join(lines), _REPLAY_ALONE if uses else _REPLAY
    return _compiled(template.format(parameters=parameters, body=body, behind=behind, counter=uses))


def replaying(lines: Sequence[Line], parameters: str, behind: str) -> CodeType:
    """`behind` is the name of a global."""
    return _running(text(lines), parameters, behind)


class Program:
    """A plan, compiled. `counts` has it count its calls even if it has no workspace."""

    def __init__(self, plan: Plan, parameters: str, behind: str, counts: bool = False) -> None:
        uses = plan.tape.held(plan.workspace.uses)
        self.key, self.length, self._names = plan.key, len(plan.lines), plan.tape.names
        self._code = _running(text(plan.lines), parameters, behind, uses * (counts or plan.has_workspace))
        ending = f"return {{{', '.join(f'{name!r}: {name}' for name in sorted(plan.prepared))}}}"
        preparing = _running([*plan.preparation, ending], parameters, "(lambda *given: None)", uses)
        self._prepare = FunctionType(preparing, self._names)

    def fitted(self, arguments: tuple[Any, ...]) -> tuple[CodeType, dict[str, Any]] | None:
        """The code and the globals for calls like this one. CPython tunes code to its globals, so that is a copy."""
        prepared = self._prepare(*arguments)
        return None if prepared is None else (self._code.replace(), {**self._names, **prepared})


def anew(tape: Tape, result: Any) -> str:
    """Code for a result, such that each call gives lists of its own."""
    if type(result) not in (list, tuple):
        return text_of(tape, result)
    items = "".join(f"{anew(tape, item)}, " for item in result)
    return f"[{items}]" if type(result) is list else f"({items})"
