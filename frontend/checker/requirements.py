"""The functions that a host requires of a script, each given as a signature in the script's own syntax.

A function fits if it takes every call that the signature allows, and its result is a subtype. The built-in names of a
signature mean the same whatever the script defines; any other name is one of the script's types.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import erasure, headers, names, typing_forms
from ndscript.frontend.checker.context import suggestion
from ndscript.frontend.checker.entities import Missing
from ndscript.frontend.checker.session import Session
from ndscript.frontend.checker.syntax_nodes import placed
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Source, Span
from ndscript.typesys.errors import Error
from ndscript.typesys.types import ERROR, FLOAT, INT, Type, describe, is_subtype

_IMPORTS = "import numpy as np\nfrom typing import Annotated, Callable, Iterable, Literal, Mapping, Sequence, Set\n"
_BY_PLACE, _BY_NAME = ("positional", "either"), ("either", "keyword")
_Call = tuple[list[ir.Parameter], dict[str, ir.Parameter]]  # What the signature says of each argument.


class SignatureError(Error):
    """The host's mistake, not the script's."""

    def __init__(self, text: object, cause: str) -> None:
        super().__init__(f"the required signature {text!r} cannot be read: {cause}")


class Requirement(NamedTuple):
    text: str
    module: Module
    node: ast.FunctionDef


def parse(text: str) -> Requirement:
    if not isinstance(text, str):
        raise SignatureError(text, "it is not text")
    header = text.strip().removeprefix("def ").removesuffix(":")
    module = Module(Source("<required>", f"{_IMPORTS}def {header}: pass\n"), None)
    match [piece.parsed for piece in module.pieces if not piece.text.startswith(("import", "from"))]:
        case [[ast.FunctionDef(body=[ast.Pass()]) as node]]:
            return Requirement(" ".join(header.split()), module, node)
    raise SignatureError(text, "write it as in `score(x: Tensor, scale: float) -> float`")


def header_of(session: Session, required: Requirement) -> ir.Function:
    cx, script = session.top_level(required.module), session.top_level(session.main)
    cx.diagnostics = []
    for node in ast.walk(required.node):
        if isinstance(node, ast.Name) and node.id not in vocabulary.BARE_TYPES:
            if isinstance(names.resolve(cx, node), Missing):
                own = placed(ast.Name(node.id, ast.Load()), _start(session))
                if isinstance(names.resolve(script, own), Missing):
                    message = f"this file defines no type `{node.id}`, which the required `{required.text}` names"
                    cx.type_arguments[node.id] = script.report("required-function", message, own).type
                else:
                    cx.type_arguments[node.id] = typing_forms.annotation(script, own).type
    header = headers.header(cx, required.node, required.node.name)
    if cx.diagnostics:
        raise SignatureError(required.text, cx.diagnostics[0].message)
    return header


def with_unmet(session: Session, required: list[tuple[str, ir.Function]], found: list[Diagnostic]) -> list[Diagnostic]:
    """`found`, and an error for each header that the checked program does not meet."""
    for text, header in required:
        entry = session.program.entries.get(name := header.name)
        if isinstance(entry, list):
            if all(faults := [_fault(header, function) for function in entry]):
                message = f"`{name}` does not fit the required `{text}`: {faults[0]}"
                found = [*found, Diagnostic("required-function", message, entry[0].span)]
        elif not any(item.code == "syntax-error" for item in found):  # That may be what hides it.
            found = [item for item in found if item.code != "undefined-function" or f"`{name}`" not in item.message]
            message, start = f"this file defines no function `{name}`, and `{text}` is required", _start(session)
            details = suggestion(name, [other for other in session.main.names() if other != name], start)
            found.append(Diagnostic("required-function", message, start, **details))
    return found


def _start(session: Session) -> Span:
    return Span(session.main.source, 1, 0, 1, 0)


def _of_kind(function: ir.Function, *kinds: str) -> list[ir.Parameter]:
    return [parameter for parameter in function.parameters if parameter.kind in kinds]


def _calls(header: ir.Function, function: ir.Function) -> Iterator[_Call]:
    """For each number of arguments by position, the calls with the fewest and the most by name."""
    in_order = _of_kind(header, *_BY_PLACE) + _of_kind(header, "variadic") * (len(function.parameters) + 1)
    own = {parameter.variable.name for parameter in _of_kind(header, *_BY_NAME)}
    others = [parameter.variable.name for parameter in _of_kind(function, *_BY_NAME)] + ["**"]
    further = {name: rest for rest in _of_kind(header, "keywords") for name in others if name not in own}
    least = sum(parameter.default is None for parameter in _of_kind(header, "positional"))
    for count in range(len(in_order), least - 1, -1):
        named = {each.variable.name: each for each in _of_kind(header, *_BY_NAME) if each not in in_order[:count]}
        yield in_order[:count], named | further
        yield in_order[:count], {name: each for name, each in named.items() if each.default is None}


def _written(parameter: ir.Parameter) -> Type:
    """Of one argument, with its shapes."""
    type_ = erasure.at_run_time(parameter.annotation.type if parameter.annotation else parameter.type)
    return type_.parts[-1] if parameter.kind in ("variadic", "keywords") else type_


def _refusal(function: ir.Function, by_place: list[ir.Parameter], by_name: dict[str, ir.Parameter]) -> str | None:
    takers = _of_kind(function, *_BY_PLACE) + _of_kind(function, "variadic") * len(by_place)
    if len(by_place) > len(takers):
        return f"it has no parameter in the place of `{by_place[len(takers)].variable.name}`"
    pairs = list(zip(by_place, takers))
    named = {parameter.variable.name: parameter for parameter in _of_kind(function, *_BY_NAME)}
    for name, given in by_name.items():
        if (taker := named.get(name) or next(iter(_of_kind(function, "keywords")), None)) is None:
            return f"it does not take `{name}` by name"
        if taker in takers[: len(by_place)]:
            return f"it could be given `{name}` twice"
        pairs.append((given, taker))
    for given, taker in pairs:
        passed, taken = _written(given), _written(taker)
        if not (is_subtype(passed, taken) or (passed is INT and is_subtype(FLOAT, taken))):
            return f"`{taker.variable.name}` is `{describe(taken)}`, and may be given `{describe(passed)}`"
    for parameter in _of_kind(function, "positional", *_BY_NAME):
        if parameter.default is None and not any(parameter is taker for _, taker in pairs):
            return f"`{parameter.variable.name}` has no default, and may not be given"
    return None


def _fault(header: ir.Function, function: ir.Function) -> str | None:
    for call in _calls(header, function):
        if refusal := _refusal(function, *call):
            return refusal
    result = function.annotation.type if function.annotation else function.result
    wanted = erasure.at_run_time(header.annotation.type) if header.annotation else ERROR
    return None if is_subtype(result, wanted) else f"it returns `{describe(result)}`"
