"""The rules for attributes, calls and loops on built objects. Each leaves all else to the checker's own rule."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import calls, context, folding, loops, names, variables
from ndscript.frontend.checker.arguments import abandon
from ndscript.frontend.checker.context import Context, after, failed, held, literal, rule
from ndscript.frontend.checker.entities import Builtin
from ndscript.frontend.checker.evaluated import NoConstantError, constant_of, entity_of
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import (
    BoundMethod,
    Class,
    ClassMethod,
    Function,
    Property,
    StaticMethod,
    Unknown,
)
from ndscript.frontend.models import eager, statics
from ndscript.frontend.models.concrete import CALLABLES, ConcreteClass
from ndscript.frontend.models.state import BaseModelSession
from ndscript.frontend.models.statics import OPEN, Fixed, Item, Row, class_of, items_of, value_of
from ndscript.frontend.modules.index import Definition
from ndscript.frontend.source import Span
from ndscript.typesys import types
from ndscript.typesys.types import ERROR, Type

EXPRESSIONS, STATEMENTS = dict(context.EXPRESSIONS), dict(context.STATEMENTS)


def _usual(cx: Context, node: ast.expr, expected: Type | None) -> ir.Expression:
    return context.EXPRESSIONS[type(node)](cx, node, expected)


def _known(value: ir.Expression) -> ast.expr:
    return placed(Known(value), value.span)


def _session(cx: Context) -> BaseModelSession:
    assert isinstance(cx.session, BaseModelSession)
    return cx.session


def _data(cx: Context, value: Any, span: Span) -> ir.Expression | None:
    try:
        return failed(span) if type(value) is Unknown else folding.constant(constant_of(cx.session, value), span)
    except (NoConstantError, folding.NotConstantError):
        return None


def attribute(cx: Context, info: ConcreteClass, owner: ir.Expression, name: str, span: Span) -> ir.Expression | None:
    """None for one that is stored and may change, for a property or a method, and for one that is missing."""
    if type(info.members.get(name)) is Property:
        return None
    if (value := statics.constant_attribute(cx, info, name)) is not OPEN:
        effects: ir.Body = [] if variables.place_of(owner) else [ir.Evaluate(span, owner)]
        return after(effects, folding.constant(value, span))
    if unusable := info.unusable.get(name):
        return cx.report("unusable-attribute", f"`{name}` cannot be used: {unusable.reason}", span, help=unusable.help)
    if type(value := info.values.get(name)) is Unknown or info.type.attributes.get(name) is ERROR:
        if not _session(cx).is_building:
            _session(cx).unknown_reads.append(span)
            return failed(span)
        reason = value.reason if type(value) is Unknown else "a part of it is unknown"
        return cx.report("not-constant", f"`{name}` cannot be known, since {reason}", span)
    if name in info.values:
        return None
    if name in info.members:
        return _data(cx, info.members[name], span)
    return failed(span) if info.is_open else None


def _callable(info: ConcreteClass, name: str) -> Any:
    value = info.values.get(name, info.members.get(name))
    return value if isinstance(value, (*CALLABLES, StaticMethod, ClassMethod)) else None


@rule(EXPRESSIONS, ast.Compare)
def _compare(cx: Context, node: ast.Compare, expected: Type | None) -> ir.Expression:
    match node:
        case ast.Compare(ast.Attribute(owner, name), [ast.Is() | ast.IsNot() as kind], [ast.Constant(None)]):
            if (info := class_of(cx, owner)) and (_callable(info, name) or name in info.unusable):
                return literal(type(kind) is ast.IsNot, cx.span(node))
    is_own = any(isinstance(part, ast.Name) for part in ast.walk(node))  # Both sides of `1 > 2` are checked.
    answer = value_of(cx, node) if is_own else OPEN
    return literal(answer, cx.span(node)) if type(answer) is bool else _usual(cx, node, expected)


@rule(EXPRESSIONS, ast.IfExp)
def _conditional(cx: Context, node: ast.IfExp, expected: Type | None) -> ir.Expression:
    """In eager code, `rate if self.training else 0` is a float."""
    has_int = any(isinstance(side, ast.Constant) and type(side.value) is int for side in (node.body, node.orelse))
    return _usual(cx, node, expected or (types.FLOAT if has_int and _session(cx).folds_attributes else None))


@rule(EXPRESSIONS, ast.Subscript)
def _subscript(cx: Context, node: ast.Subscript, expected: Type | None) -> ir.Expression:
    if spelled := statics.as_attribute(cx, node):
        return cx.expression(spelled, expected)
    info, span = class_of(cx, node.value), cx.span(node)
    if not (info and info.built.container):
        return _usual(cx, node, expected)
    if info.is_open:
        return failed(span)
    if (items := items_of(cx, node)) is not None:
        return _as_value(cx, items, span)
    if value_of(cx, node.slice) is not OPEN or not info.items:
        return cx.report("index-out-of-range", f"`{info.type}` has no member {cx.span(node.slice).text[:60]}", span)
    members = [cx.expression(statics.member(node.value, name)) for name in info.items]
    each = types.UnionType(member.type for member in members)
    table: ir.Expression = ir.Collection(types.ListType(each), span, members)
    if info.built.container.endswith("Dict"):
        entries = [part for key, member in zip(info.items, members) for part in (literal(key, span), member)]
        table = ir.Dictionary(types.DictType(types.STR, each), span, entries)
    return _usual(cx, ast.copy_location(ast.Subscript(_known(table), node.slice, ast.Load()), node), expected)


# Calls.


@rule(EXPRESSIONS, ast.Call)
def _call(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
    callee, span = statics.as_attribute(cx, node.func) or node.func, cx.span(node)
    if spelled := statics.as_attribute(cx, node):
        return cx.expression(spelled, expected)
    match callee, node.args:
        case ast.Name("len"), [owner] if (items := items_of(cx, owner)) is not None:
            return failed(span) if statics.is_unknown(cx, owner) else literal(len(items), span)
        case ast.Name("next"), [source] if first := statics.first_of(cx, source):
            return _as_value(cx, first, span)
        case ast.Name("hasattr"), [owner, written] if (info := class_of(cx, owner)) and value_of(
            cx, written
        ) is not OPEN:
            is_there = value_of(cx, written) in (*info.values, *info.members)
            return failed(span) if info.is_open and not is_there else literal(is_there, span)
        case ast.Name("isinstance"), [owner, tested] if (answer := _is_instance(cx, owner, tested)) is not None:
            return literal(answer, span)
        case ast.Attribute(ast.Call(ast.Name("super")), name), _ if isinstance(cx.owner, ConcreteClass):
            return _call_inherited(cx, cx.owner, name, node, expected)
        case ast.Attribute(owner, name), _ if (info := class_of(cx, owner)) and _callable(info, name):
            return _call_member(cx, info, cx.expression(owner), name, node, expected)
        case ast.Attribute(owner, name), [given, *rest] if (info := class_of(cx, given)) and (
            base := _class(cx, owner)
        ):
            if type(function := next((found.namespace.get(name) for found in base.mro), None)) is Function:
                return _call_method(cx, info, cx.expression(given), name, function, _with(node, rest))
        case ast.Subscript(owner, ast.Slice()), [value] if (layers := items_of(cx, callee)) is not None:
            if (info := class_of(cx, owner)) and info.built.container == "Sequential":
                return _chained(cx, layers, value)
    if info := class_of(cx, callee):
        return call_object(cx, info, cx.expression(callee), node)
    node = _with(node, node.args, callee) if callee is not node.func else node
    return _call_eagerly(cx, names.resolve(cx, callee), node) or _usual(cx, node, expected)


def _with(node: ast.Call, arguments: list[ast.expr], callee: ast.expr | None = None) -> ast.Call:
    return ast.copy_location(ast.Call(callee or node.func, arguments, node.keywords), node)


def _entity(cx: Context, value: Any) -> Any:
    entity = entity_of(cx.session, value)
    if isinstance(entity, Builtin) and "." in entity.path:  # It may be a script of the prelude.
        owner, _, name = entity.path.rpartition(".")
        return names.member(cx, Builtin(owner), name)
    return entity


def _chained(cx: Context, layers: list[Any], first: ast.expr) -> ir.Expression:
    body: ir.Body = []
    value = cx.expression(first)
    for layer in layers:
        value = cx.expression(ast.copy_location(ast.Call(layer, [_known(held(value, body))], []), first))
    return after(body, value)


def _class(cx: Context, node: ast.expr) -> Class | None:
    if names.resolve(cx, node) is None or cx.session.evaluator is None:
        return None
    try:
        found = cx.session.evaluator.evaluate(cx.module, node)
    except EvaluationError:
        return None
    return found if type(found) is Class else None


def _is_instance(cx: Context, owner: ast.expr, tested: ast.expr) -> bool | None:
    """None unless a built object or the class of a module is involved."""
    info, written = class_of(cx, owner), tested.elts if isinstance(tested, ast.Tuple) else [tested]
    if not (info or (isinstance(owner, ast.Attribute) and class_of(cx, owner.value))):
        return None
    classes = [_class(cx, item) for item in written]
    if info:
        return any(found in info.cls.mro for found in classes)
    return False if all(found and found.is_module for found in classes) else None


def call_object(cx: Context, info: ConcreteClass, receiver: ir.Expression, node: ast.Call) -> ir.Expression:
    if any(info.instance.attributes.get(name) for name in ("_forward_hooks", "_forward_pre_hooks")):
        cx.unsupported(f"calling a `{info.type}` that has forward hooks", node.func)
        return abandon(cx, node)
    own = info.members.get("__call__")
    name = "forward" if info.cls.is_module and (type(own) is not Function or own.module.source.built_in) else "__call__"
    if name in info.children:
        return call_object(
            cx, info.children[name], ir.GetAttribute(info.children[name].type, receiver.span, receiver, name), node
        )
    if _callable(info, name):
        return _call_member(cx, info, receiver, name, node, None)
    if not info.is_open and type(info.values.get(name, info.members.get(name))) is not Unknown:
        cx.report("not-callable", f"`{info.type}` cannot be called: it has no `{name}`", node.func)
    return abandon(cx, node)


def _call_inherited(
    cx: Context, info: ConcreteClass, name: str, node: ast.Call, expected: Type | None
) -> ir.Expression:
    receiver = ir.Load(info.type, cx.span(node.func), cx.function.parameters[0].variable)
    try:
        function = info.inherited(name, _session(cx).defining_class())
    except KeyError:
        if not info.is_open:
            cx.report("unknown-attribute", f"no base class of `{info.type}` has a method `{name}`", node.func)
        return abandon(cx, node)
    if type(function) is Function:
        return _call_method(cx, info, receiver, name, function, node)
    return _call_value(cx, info, receiver, function, node, expected)


def _call_member(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, name: str, node: ast.Call, expected: Type | None
) -> ir.Expression:
    value = _callable(info, name)
    if type(value) is Function and name not in info.values:
        return _call_method(cx, info, receiver, name, value, node)
    return _call_value(cx, info, receiver, value, node, expected)


def _call_method(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, name: str, function: Function, node: ast.Call
) -> ir.Expression:
    if function.module.source.built_in and function.owner and function.owner.name == "Module":
        message = f"`{info.type}` has no `forward`" if name == "forward" else f"only a constructor can call `{name}`"
        if not info.is_open:
            cx.report("not-callable" if name == "forward" else "unsupported", message, node.func)
        return abandon(cx, node)
    found = _session(cx).candidates(info, name, function)
    if _session(cx).folds_attributes and len(found) == 1:
        return eager.call(cx, found[0], node, receiver)
    return calls.call_one_of(cx, found, node, receiver)


def _call_eagerly(cx: Context, callee: Any, node: ast.Call) -> ir.Expression | None:
    if not (_session(cx).folds_attributes and isinstance(callee, Definition) and type(callee.node) is ast.FunctionDef):
        return None
    if callee.module.source.built_in or cx.session.overloads_of(callee) or not all(item.arg for item in node.keywords):
        return None
    return eager.call(cx, cx.session.routine_of(callee), node)


def _call_value(
    cx: Context, info: ConcreteClass, receiver: ir.Expression, value: Any, node: ast.Call, expected: Type | None
) -> ir.Expression:
    """`value` is a function that an attribute of `receiver` holds."""
    span = cx.span(node.func)
    if isinstance(value, partial):
        given = {keyword.arg for keyword in node.keywords}
        leading = [_data(cx, item, span) for item in value.args]
        named = {name: _data(cx, item, span) for name, item in value.keywords.items() if name not in given}
        if all([*leading, *named.values()]):
            keywords = [ast.keyword(name, _known(item)) for name, item in named.items() if item]
            call = ast.Call(
                node.func, [*(_known(item) for item in leading if item), *node.args], keywords + node.keywords
            )
            return _call_value(cx, info, receiver, value.func, placed(call, cx.span(node)), expected)
    elif type(value) is BoundMethod and value.receiver is info.instance and type(value.function) is Function:
        return _call_method(cx, info, receiver, getattr(value.function.node, "name", "lambda"), value.function, node)
    elif type(value) is Function and (method := eager.as_method(value, info)):
        return _call_method(cx, info, receiver, "closure", method, node)
    elif entity := _entity(cx, value):
        return _call_eagerly(cx, entity, node) or calls.call_entity(cx, entity, node, expected)
    cx.unsupported(f"calling what `{span.text[:60]}` holds", node.func)
    return abandon(cx, node)


# Loops.


def _rows(item: Item) -> Iterator[Row]:
    if isinstance(item, Row):
        yield item
    for part in item if isinstance(item, list) else ():
        yield from _rows(part)


def _as_value(cx: Context, item: Item, span: Span) -> ir.Expression:
    if isinstance(item, Fixed):
        return literal(item.value, span)
    if isinstance(item, Row):
        return cx.expression(placed(ast.Subscript(item.source, ast.Constant(item.index_), ast.Load()), span))
    if isinstance(item, list):
        parts = [_as_value(cx, part, span) for part in item]
        return ir.Collection(types.TupleType(part.type for part in parts), span, parts)
    return cx.expression(item)


def _assign(cx: Context, target: ast.expr, item: Item) -> None:
    span = cx.span(target)
    is_flat = isinstance(target, ast.Tuple) and not any(isinstance(part, ast.Starred) for part in target.elts)
    if isinstance(target, ast.Tuple) and is_flat and isinstance(item, list) and len(item) == len(target.elts):
        for pair in zip(target.elts, item):
            _assign(cx, *pair)
    elif isinstance(target, ast.Name) and isinstance(item, Fixed):
        cx.flow.set(variable := variables.variable_for(cx, target.id), None)
        variables.assign(cx, variable, literal(item.value, span), span, item)
    else:
        loops.assign_afresh(cx, target, _as_value(cx, item, span))


def _with_lists_held(cx: Context, items: list[Item], body: ir.Body) -> list[Item]:
    """Each list beside the modules is evaluated once."""
    sources: dict[ast.expr, ast.expr] = {}

    def changed(item: Item) -> Any:
        if isinstance(item, Row) and item.source not in sources:
            value = cx.expression(item.source)
            if not isinstance(value.type, types.ListType | types.TupleType) and value.type is not ERROR:
                value = cx.expression(placed(ast.Call(Known("builtins.list"), [_known(value)], []), value.span))
            sources[item.source] = _known(held(value, body))
        if isinstance(item, Row):
            return Row(sources[item.source], item.index_)
        return list(map(changed, item)) if isinstance(item, list) else item

    def is_within(row: Row) -> bool:
        type_ = getattr(row.source, "meaning").type  # noqa: B009
        return not isinstance(type_, types.TupleType) or row.index_ < len(type_.elements)

    return [item for item in map(changed, items) if all(map(is_within, _rows(item)))]


def _is_beyond(row: Row, span: Span) -> ast.expr:
    length = ast.Call(Known("builtins.len"), [row.source], [])
    return placed(ast.Compare(length, [ast.LtE()], [ast.Constant(row.index_)]), span)


@rule(STATEMENTS, ast.For)
def _for(cx: Context, node: ast.For) -> None:
    span, items = cx.span(node.iter), items_of(cx, node.iter)
    if items is None or statics.is_unknown(cx, node.iter):
        _session(cx).unknown_reads += [span] * (items is not None)
        node = copy(node)
        node.iter = node.iter if items is None else _known(failed(span))
        return context.STATEMENTS[ast.For](cx, node)

    def begin(item: Item) -> None:
        for row in _rows(item):
            if not isinstance(getattr(row.source, "meaning").type, types.TupleType):  # noqa: B009
                context.STATEMENTS[ast.If](cx, placed(ast.If(_is_beyond(row, span), [ast.Break()], []), span))
        _assign(cx, node.target, item)

    def check(first: Callable[[], None]) -> ir.Body:
        """A round is no nested block: as in torch.jit, it may give a variable another type."""
        cx.depth -= 1
        body = cx.block(node.body, first)
        cx.depth += 1
        return body

    rounds: list[Callable[[], None]] = [partial(begin, item) for item in _with_lists_held(cx, items, cx.body)]
    return loops.unrolled(cx, span, rounds, check, node.orelse)


@rule(EXPRESSIONS, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
def _comprehension(cx: Context, node: ast.ListComp, expected: Type | None) -> ir.Expression:
    clause, body = copy(node.generators[0]), list[ir.Statement]()
    if (items := items_of(cx, clause.iter)) is None:
        return _usual(cx, node, expected)
    span, is_unknown = cx.span(clause.iter), statics.is_unknown(cx, clause.iter)
    clause.iter = _known(failed(span) if is_unknown else _as_value(cx, _with_lists_held(cx, items, body), span))
    node = copy(node)
    node.generators = [clause, *node.generators[1:]]
    return after(body, _usual(cx, node, expected))
