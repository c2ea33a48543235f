"""What fails whenever its line is reached: a name or an attribute that there is not, and a call that cannot fit."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from ndscript.frontend import vocabulary
from ndscript.frontend.checker.context import suggestion
from ndscript.frontend.diagnostics import Diagnostic, Label
from ndscript.frontend.eager.uses import Use, Uses, dotted
from ndscript.frontend.evaluator.calls import bind
from ndscript.frontend.evaluator.evaluator import Evaluator
from ndscript.frontend.evaluator.internals import ABSENT, MORE_NAMED, MORE_POSITIONAL, class_member
from ndscript.frontend.evaluator.machine import span_of
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import Class, Function, TorchName, Unknown
from ndscript.frontend.torch_keywords import keyword_refusal

_ALWAYS_THERE = {*dir(builtins), "exit", "quit", "help", "get_ipython", "display", "reveal_type", "WindowsError"}
_MAKES_NAMES = {"globals", "exec", "vars", "locals"}
_NAMING = {"setattr": 1, "add_module": 0, "register_module": 0, "register_buffer": 0, "register_parameter": 0}
_OPTIMISER = re.compile(r"(\w+) = (?:torch\.)?optim\.(?:SGD|AdamW?|RMSprop|Adagrad|Adadelta)\(")
_OF_OPTIMISERS = "step zero_grad state state_dict load_state_dict param_groups add_param_group defaults".split()
_ARGUMENT = Unknown("it is an argument")


def mistakes(uses: Uses, evaluator: Evaluator) -> Iterator[Diagnostic]:
    @cache
    def meaning(*parts: str) -> Any:
        """Of a dotted name, once the file has run."""
        try:
            if parts[1:]:
                return evaluator.attribute_of(meaning(*parts[:-1]), parts[-1])
            return evaluator.global_value(uses.module, parts[0])
        except EvaluationError:
            return _ARGUMENT

    def steady(use: Use, node: ast.expr) -> list[str]:
        parts = dotted(node)
        is_global = parts and parts[0] in uses.top.bound and not use.scope.binds(parts[0])
        return parts if is_global and parts[0] not in uses.rebound and uses.stored.isdisjoint(parts[1:]) else []

    yield from _undefined_names(uses)
    from_torch = set(_imported_from_torch(uses))
    for use in uses.attributes:
        parts = steady(use, use.node)
        if parts and parts[0] in from_torch and parts[-1] not in uses.texts and not parts[-1].startswith("__"):
            if type(owner := meaning(*parts[:-1])) is TorchName and vocabulary.torch_lacks(owner.path, parts[-1]):
                message = f"`{owner.path}` has no `{parts[-1]}`"
                if use.node.lineno not in uses.elsewhere:
                    yield Diagnostic("unknown-attribute", message, span_of(uses.module, use.node))
    for use in uses.calls:
        if (parts := steady(use, use.node.func)) and use.node.lineno not in uses.elsewhere:
            yield from _misfit(uses, use.node, meaning(*parts))
    yield from _misspelt_members(uses, meaning)
    if "optim." in uses.module.source.text:
        yield from _misspelt_of_optimisers(uses)


def _misspelt_of_optimisers(uses: Uses) -> Iterator[Diagnostic]:
    text = uses.module.source.text
    holders = {name for name in _OPTIMISER.findall(text) if len(re.findall(rf"\b{name} = ", text)) == 1}
    for node, _ in uses.attributes:
        if holders.intersection(dotted(node.value)[-1:]) and node.attr not in (*_OF_OPTIMISERS, *uses.stored):
            if details := suggestion(node.attr, _OF_OPTIMISERS, span := span_of(uses.module, node)):
                yield Diagnostic("unknown-attribute", f"an optimiser has no attribute `{node.attr}`", span, **details)


def _imported_from_torch(uses: Uses) -> Iterator[str]:
    for node in uses.statements:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if (getattr(node, "module", None) or alias.name).partition(".")[0] == "torch":
                yield alias.asname or alias.name.partition(".")[0]


def _undefined_names(uses: Uses) -> Iterator[Diagnostic]:
    free = [use for use in uses.names if use.node.id not in uses.top.bound and not use.scope.binds(use.node.id)]
    if "*" in uses.top.bound or any(use.node.id in _MAKES_NAMES for use in free):
        return
    # One missing import is one mistake.
    for name, use in {use.node.id: use for use in sorted(free, key=lambda use: -use.node.lineno)}.items():
        if name not in _ALWAYS_THERE and not name.startswith("__") and use.node.lineno not in uses.elsewhere:
            span = span_of(uses.module, use.node)
            details = suggestion(name, [*use.scope.bound, *uses.top.bound], span)
            yield Diagnostic("undefined-name", f"`{name}` is not defined", span, **details)


def _misfit(uses: Uses, call: ast.Call, callee: Any) -> Iterator[Diagnostic]:
    if type(callee) is TorchName:
        if refusal := keyword_refusal(callee.path, [given.arg for given in call.keywords if given.arg]):
            yield Diagnostic("unknown-keyword", refusal, span_of(uses.module, call))
        return
    positional = [_ARGUMENT for given in call.args if type(given) is not ast.Starred]
    if type(callee) is Class and callee.kind == "plain" and not any(base.is_open or base.native for base in callee.mro):
        positional.append(_ARGUMENT)
        callee = class_member(callee, "__init__") if class_member(callee, "__new__") is ABSENT else None
    if type(callee) is not Function or getattr(callee.node, "decorator_list", None):
        return
    named = {given.arg or MORE_NAMED: _ARGUMENT for given in call.keywords}
    if any(type(given) is ast.Starred for given in call.args):
        named[MORE_POSITIONAL] = _ARGUMENT
    try:
        bind(callee, positional, named)
    except TypeError as error:
        related = [] if callee.module.source.built_in else [Label(_header(callee), "defined here")]
        code = "unknown-keyword" if "keyword" in str(error) else "missing-argument" if "missing" in str(error) else ""
        yield Diagnostic(code or "too-many-arguments", str(error), span_of(uses.module, call), related=related)


def _header(function: Function) -> Any:
    span = span_of(function.module, function.node)
    return span._replace(end_line=span.line, end_column=len(span.source.line(span.line)))


def _computed_names(uses: Uses) -> dict[ast.ClassDef | None, list[str]]:
    """For each class, patterns for the names of the attributes that it sets by a call."""
    found: dict[ast.ClassDef | None, list[str]] = {}
    for call, scope in uses.calls:
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        match call.args[_NAMING[name] :] if name in _NAMING else []:
            case [ast.JoinedStr(parts), *_]:
                texts = (re.escape(str(part.value)) if isinstance(part, ast.Constant) else ".*" for part in parts)
                found.setdefault(scope.owner, []).append("".join(texts))
            case [given, *_] if not isinstance(given, ast.Constant):
                found.setdefault(scope.owner, []).append(".*")
    return found


def _misspelt_members(uses: Uses, meaning: Any) -> Iterator[Diagnostic]:
    """A subclass or a caller may give an object anything. So only a name that is close to one that it has counts."""
    own = [
        use for use in uses.attributes if use.scope.owner and getattr(use.node.value, "id", None) == use.scope.receiver
    ]
    doubtful = [use for use in own if use.node.attr not in uses.stored and use.node.attr not in uses.texts]
    computed = _computed_names(uses) if doubtful else {}
    for node, scope in doubtful:
        cls, name = meaning(scope.owner and scope.owner.name), node.attr
        if type(cls) is not Class or name.startswith("__") or class_member(cls, name) is not ABSENT:
            continue
        written = [base for base in cls.mro if not base.module.source.built_in]
        if node.lineno in uses.elsewhere:  # It may be for an object that an older version has pickled.
            continue
        if any(base.name.startswith("Lazy") for base in cls.mro):  # We have only their names.
            continue
        if any(base.is_open or base.native or base.node is None or "__getattr__" in base.namespace for base in written):
            continue
        if any(
            name in base.annotations or (base.module is not uses.module and name in base.module.source.text)
            for base in cls.mro
        ):
            continue
        if any(re.fullmatch(pattern, name) for base in written for pattern in computed.get(base.node, ())):
            continue
        if re.search(rf"\bdef {name}\b|\b{name} *=[^=]", uses.module.source.text):  # In a subclass, say.
            continue
        stores = (part for base in written if base.node for part in ast.walk(base.node) if type(part) is ast.Attribute)
        known = {part.attr for part in stores if type(part.ctx) is ast.Store}
        known.update(member for base in written for member in base.namespace)
        known.update(text for text in uses.texts if text.isidentifier())
        if details := suggestion(name, known, span := span_of(uses.module, node)):
            yield Diagnostic("unknown-attribute", f"`{cls.name}` has no attribute `{name}`", span, **details)
