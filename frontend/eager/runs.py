"""Running a file in the evaluator: first as a program, and then each definition by itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Iterator
from functools import partial
from typing import Any

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.eager.uses import Uses
from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.evaluator.internals import MORE_NAMED, MORE_POSITIONAL, class_member
from ndscript.frontend.evaluator.machine import RaisedError
from ndscript.frontend.evaluator.reporting import describe, diagnose
from ndscript.frontend.evaluator.values import Class, Function, Instance, Unknown
from ndscript.frontend.modules.outline import Piece

_PROGRAM_STEPS, _DEFINITION_STEPS = 2_000_000, 50_000
_ANYTHING = dict.fromkeys([MORE_POSITIONAL, MORE_NAMED], Unknown("it is an argument"))
# What goes wrong whatever state the rest of the program has set up.
_STATELESS = re.compile(
    r"RuntimeError: |AttributeError: ('Tensor'|'tuple'|module 'torch|cannot assign)|TypeError: \S+\(\) "
)


def failures(uses: Uses, evaluator: Evaluator, skipped: Container[Piece]) -> Iterator[Diagnostic]:
    module = uses.module
    pieces = [piece for piece in module.pieces if piece not in skipped]  # An editor knows the others to be sound.
    for piece in pieces:
        if not piece.name and "(" in piece.text and not piece.text.startswith(("import ", "from ")):
            raised = evaluator.failure_of(partial(evaluator.run_statement, module, piece), _PROGRAM_STEPS)
            yield from _reported(evaluator, raised, is_in_program=True)
            if raised:  # Python would have ended here.
                break
    for name in dict.fromkeys(piece.name for piece in pieces if piece.name):
        raised = evaluator.failure_of(partial(_run_alone, uses, evaluator, name), _DEFINITION_STEPS)
        yield from _reported(evaluator, raised, is_in_program=False)


def _run_alone(uses: Uses, evaluator: Evaluator, name: str) -> None:
    """A module is called too."""
    callee: Any = evaluator.global_value(uses.module, name)
    if type(callee) is Function or (type(callee) is Class and callee.is_module):
        result = evaluator.apply(callee, (), dict(_ANYTHING))
        if type(callee) is Class and type(result) is Instance and type(class_member(callee, "forward")) is Function:
            evaluator.apply(evaluator.attribute(result, "forward"), (), dict(_ANYTHING))


def _reported(evaluator: Evaluator, raised: RaisedError | None, is_in_program: bool) -> Iterator[Diagnostic]:
    if raised is None or raised.is_a(ImportError) or raised.is_a(NotImplementedError) or not raised.is_a(Exception):
        return
    (file, node), text = raised.trace[-1], describe(evaluator, raised)
    is_deliberate, is_torchs = isinstance(node, ast.Raise | ast.Assert), file.source.built_in
    if is_deliberate and not is_torchs:
        # A file may refuse to run here, and a definition to run unless it is overridden.
        is_certain = is_in_program and len(raised.trace) > 2 and not evaluator.has_missed_module
    elif raised.is_a(AttributeError) and not is_in_program:  # A subclass may give a module what it lacks.
        is_certain = bool(_STATELESS.match(text))
    else:
        is_certain = is_in_program or is_deliberate or bool(_STATELESS.match(text))
    if is_certain:
        yield diagnose(evaluator, "certain-failure", f"this raises {text}", raised.trace[1:] or raised.trace)
