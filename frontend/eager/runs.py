"""Running a file in the evaluator: first as a program, and then each definition by itself."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import Any

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.eager.uses import Uses
from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.evaluator.internals import MORE_NAMED, MORE_POSITIONAL, class_member
from ndscript.frontend.evaluator.machine import RaisedError, span_of
from ndscript.frontend.evaluator.reporting import describe, diagnose
from ndscript.frontend.evaluator.values import Class, Function, Instance, Unknown
from ndscript.frontend.modules.outline import Piece

_PROGRAM_STEPS, _DEFINITION_STEPS = 2_000_000, 50_000
_ANYTHING = dict.fromkeys([MORE_POSITIONAL, MORE_NAMED], Unknown("it is an argument"))
# What goes wrong whatever state the rest of the program has set up.
_STATELESS = re.compile(
    r"RuntimeError: |AttributeError: ('Tensor'|'tuple'|module 'torch|cannot assign)|TypeError: \S+\(\) "
)
_OF_A_MODEL = re.compile(rf"{_STATELESS.pattern}|TypeError: 'NoneType' object is not callable")
_ANY = re.compile("")
_ADDED = re.compile(r"AttributeError: (?:'Tensor' object|module '.*') has no attribute '(\w+)'")

CheckModels = Callable[[list[str]], list[Diagnostic]]  # Given expressions such as `Net(64)`.


def failures(
    uses: Uses, evaluator: Evaluator, skipped: Container[Piece], check_models: CheckModels
) -> Iterator[Diagnostic]:
    """Adds to `uses.expecting` the lines whose failure the program deals with."""

    def run(work: Callable[[], object], steps: int, believed: re.Pattern[str]) -> tuple[bool, list[Diagnostic]]:
        raised = evaluator.failure_of(work, steps)
        outcomes = [(each, _STATELESS) for each in evaluator.failures_if_reached] + [(raised, believed)] * bool(raised)
        for each in evaluator.failures_handled:
            uses.expecting.update(_lines(uses, each))
        evaluator.failures_if_reached, evaluator.failures_handled = [], []
        return bool(raised), [
            item for each, kinds in outcomes if each for item in _reported(uses, evaluator, each, kinds)
        ]

    module, has_ended = uses.module, False
    pieces = [piece for piece in module.pieces if piece not in skipped]  # An editor knows the others to be sound.
    for piece in pieces:
        if not piece.name and "(" in piece.text and not piece.text.startswith(("import ", "from ")):
            has_ended, found = run(partial(evaluator.run_statement, module, piece), _PROGRAM_STEPS, _ANY)
            yield from found
            if has_ended:
                break
    unfed = {} if has_ended else dict(evaluator.unfed_models)
    for model in unfed:
        yield from run(partial(_feed, evaluator, model), _DEFINITION_STEPS, _OF_A_MODEL)[1]
    if calls := {_call_text(evaluator, model.cls, *given) for model, given in unfed.items()} - {None}:
        yield from check_models(sorted(map(str, calls)))
    for name in dict.fromkeys(piece.name for piece in pieces if piece.name):
        yield from run(partial(_run_alone, uses, evaluator, name), _DEFINITION_STEPS, _STATELESS)[1]


def _run_alone(uses: Uses, evaluator: Evaluator, name: str) -> None:
    """A module is called too."""
    callee: Any = evaluator.global_value(uses.module, name)
    if type(callee) is Function or (type(callee) is Class and callee.is_module):
        result = evaluator.apply(callee, (), dict(_ANYTHING))
        if type(callee) is Class and type(result) is Instance:
            _feed(evaluator, result)


def _feed(evaluator: Evaluator, model: Instance) -> None:
    if type(class_member(model.cls, "forward")) is Function:
        evaluator.apply(evaluator.attribute(model, "forward"), (), dict(_ANYTHING))


def _call_text(evaluator: Evaluator, cls: Class, positional: Any, named: dict[str, Any]) -> str | None:
    """None unless the class is at the top of the file, and its arguments can be written out."""

    def written(value: Any) -> str | None:
        if type(value) is Instance and "__dataclass_fields__" in value.cls.namespace:
            return (
                None
                if value.is_open or positional is None
                else _call_text(evaluator, value.cls, None, value.attributes)
            )
        items = value if type(value) in (list, tuple) and id(value) not in evaluator.vague else [value]
        return repr(value) if all(item is None or type(item) in (bool, int, float, str) for item in items) else None

    given = [("", value) for value in positional or ()] + [(f"{name}=", value) for name, value in named.items()]
    texts = [(label, written(value)) for label, value in given]
    if cls.scope or cls.module is not evaluator.main or any(text is None for _, text in texts):
        return None
    return f"{cls.name}({', '.join(f'{label}{text}' for label, text in texts)})"


def _lines(uses: Uses, raised: RaisedError) -> list[int]:
    return [
        span_of(file, node).line for file, node in raised.trace if file is uses.module and isinstance(node, ast.AST)
    ]


def _reported(uses: Uses, evaluator: Evaluator, raised: RaisedError, believed: re.Pattern[str]) -> Iterator[Diagnostic]:
    if not uses.expecting.isdisjoint(lines := _lines(uses, raised)):
        uses.expecting.update(lines)
        return
    if any(map(raised.is_a, (ImportError, NotImplementedError, StopIteration))) or not raised.is_a(Exception):
        return
    (file, node), text = raised.trace[-1], describe(evaluator, raised)
    is_deliberate = isinstance(node, ast.Raise | ast.Assert)
    if is_deliberate and not file.source.built_in:
        # A file may refuse to run here or without options, and a definition to run unless it is overridden.
        is_inner = len(raised.trace) > (3 if "parse_args" in uses.module.source.text else 2)
        is_certain = believed is _ANY and is_inner and not evaluator.has_missed_module
    elif believed is _OF_A_MODEL and not _STATELESS.match(text):  # A method may have yet to fill it in.
        name = getattr(getattr(node, "func", None), "attr", "")
        is_certain = bool(believed.match(text)) and uses.module.source.text.count(f".{name} = ") == 1
    elif added := _ADDED.match(text):
        is_certain = added[1] not in uses.stored and added[1] not in uses.texts and bool(believed.match(text))
    else:  # A subclass may give a module the attribute that it lacks.
        is_certain = bool(believed.match(text)) or (is_deliberate and not raised.is_a(AttributeError))
    if is_certain:
        yield diagnose(evaluator, "certain-failure", f"this raises {text}", raised.trace[1:] or raised.trace)
