"""`*` and `**` in a call, and the `**` parameter, which is a dict by names.

Where the keys are written out, `**` is only a way to write keywords, and serves any callee. Otherwise the run decides
which parameter takes what, and raises `TypeError` where Python would, or where a value is not of its parameter's type.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, names, overloads, variables
from ndscript.frontend.checker.context import Context, after, held, literal
from ndscript.frontend.checker.conversion import primitive
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.overloads import Keyword, count_message
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import walk
from ndscript.typesys import types
from ndscript.typesys.relations import contains, is_subtype
from ndscript.typesys.types import ANY, BOOL, ERROR, FLOAT, INT, NONE, STR, TENSOR, DictType, ListType, Type, describe

UNPACKED = "**"  # The name of the `Keyword` that stands for `**entries`.
_UNTESTABLE = (types.FunctionType, types.IteratorType, types.InterfaceType, types.FutureType)
Slots = dict[int, tuple[int, ir.Expression]]  # For a parameter's index, where its argument was written, and its value.


# ---- Keys that are written out


class Options(NamedTuple):
    """`options = {"dim": 1, "keepdim": True}`, which is only ever unpacked: each value keeps its own type."""

    keywords: list[ast.keyword]


def _written_out(cx: Context, node: ast.expr) -> list[ast.keyword] | None:
    match node:
        case ast.Dict(keys, values):
            words = [key.value for key in keys if isinstance(key, ast.Constant) and isinstance(key.value, str)]
            if len(set(words)) == len(values):
                return [ast.copy_location(ast.keyword(word, value), value) for word, value in zip(words, values)]
        case ast.Call(ast.Name("dict"), [], keywords) if names.path_of(cx, node.func) == "builtins.dict":
            return keywords if all(keyword.arg for keyword in keywords) else None
        case ast.Name() if isinstance(options := names.resolve(cx, node), Options):
            return options.keywords
    return None


def spelled_out(cx: Context, call: ast.Call) -> ast.Call:
    """`call`, with keywords in place of each `**` whose keys are known."""
    keywords: list[ast.keyword] = []
    for keyword in call.keywords:
        found = None if keyword.arg else _written_out(cx, keyword.value)
        keywords += [keyword] if found is None else found
    return ast.copy_location(ast.Call(call.func, call.args, keywords), call)


def _only_unpacked(function: ast.FunctionDef) -> set[str]:
    """The variables that are assigned once, and that nothing reads but a `**` in a call of the function's own."""
    uses = Counter(node.id for node in walk(function) if isinstance(node, ast.Name))
    unpacked: Counter[str] = Counter()
    waiting: list[ast.AST] = [*function.body]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.keyword) and node.arg is None and isinstance(node.value, ast.Name):
            unpacked[node.value.id] += 1
        elif not isinstance(node, ast.FunctionDef | ast.Lambda | ast.GeneratorExp):
            waiting += ast.iter_child_nodes(node)
    taken = {node.arg for node in walk(function.args) if isinstance(node, ast.arg)}
    return {name for name, count in unpacked.items() if uses[name] == count + 1} - taken


def bind_options(cx: Context, target: ast.Name, node: ast.expr) -> bool:
    """Checks `target = node`, if that makes `Options`."""
    if isinstance(node, ast.Name) or not isinstance(cx.syntax, ast.FunctionDef):
        return False
    if (keywords := _written_out(cx, node)) is None:
        return False
    if cx.only_unpacked is None:
        cx.only_unpacked = _only_unpacked(cx.syntax)
    if target.id not in cx.only_unpacked:
        return False
    kept = []
    for keyword in keywords:
        value = held(cx.expression(keyword.value), cx.body)
        kept.append(ast.copy_location(ast.keyword(keyword.arg, placed(Known(value), value.span)), keyword))
    binding = Binding(ERROR, ERROR, cx.span(target), cx.depth, meaning=Options(kept))
    variables.bind(cx, variables.variable_for(cx, target.id), binding)
    return True


# ---- Values whose type only the run knows


def type_error(cx: Context, message: str, span: Span, key: ir.Expression | None = None) -> ir.Statement:
    """`key` takes the place of `{}` in the message."""
    text: ir.Expression = literal(message, span)
    if key:
        pieces: list[ir.Expression] = [literal(piece, span) for piece in message.rsplit("{}", 1)]
        text = primitive(cx, "aten::join", STR, span, key, ir.Collection(ListType(STR), span, pieces))
    return ir.Raise(span, ir.New(vocabulary.EXCEPTIONS["builtins.TypeError"], span, [text]))


def _converted(cx: Context, value: ir.Expression, parameter: ir.Parameter) -> ir.Expression | None:
    repeated = parameter.length and conversion.broadcast(cx, value, parameter.type, parameter.length)
    return repeated or conversion.convert(cx, value, parameter.type)


def _is_open(type_: Type) -> bool:
    return type_ is ANY or isinstance(type_, types.UnionType)


def _taking(
    cx: Context,
    holder: ir.Variable,
    value: ir.Expression,
    parameter: ir.Parameter,
    subject: str,
    keeps_tensors: bool = False,
) -> ir.Body:
    """Assigns `value` to `holder` as `parameter` takes it, or raises. With `keeps_tensors`, none serves as a number."""
    span, wanted = value.span, parameter.type

    def fitted(given: ir.Expression) -> ir.Expression | None:
        is_kept = keeps_tensors and given.type is TENSOR and not is_subtype(TENSOR, wanted)
        return None if is_kept else _converted(cx, given, parameter)

    if converted := fitted(value):
        return [ir.Assign(span, holder, converted)]
    body: ir.Body = []
    value, arms = held(value, body), []
    lists = [types.VariadicTupleType(part.element) for part in types.members_of(wanted) if isinstance(part, ListType)]
    tried = [*types.members_of(wanted), INT, BOOL, FLOAT, STR, TENSOR, *lists]
    problem = f"{subject} must be `{describe(wanted)}`"
    for found in dict.fromkeys(tried if value.type is ANY else types.members_of(value.type)):
        if value.type is ANY and contains(found, lambda part: isinstance(part, _UNTESTABLE)):
            problem += ", which cannot be told of a value of type `Any`"
        elif converted := fitted(ir.Cast(found, span, value)):
            arms.append(ir.Arm(ir.IsInstance(BOOL, span, value, found), [ir.Assign(span, holder, converted)]))
    return body + _chosen(arms, [type_error(cx, problem, span)], span)


def _chosen(arms: list[ir.Arm], otherwise: ir.Body, span: Span) -> ir.Body:
    return [ir.If(span, arms, otherwise)] if arms else otherwise


def takes_anything(cx: Context, value: ir.Expression) -> bool:
    """Whether `value` is a `**` parameter of which nothing says what it holds."""
    last = cx.function.parameters[-1] if cx.function.parameters else None
    is_bare = last is not None and last.kind == "keywords" and last.annotation is None
    return (
        is_bare and value.type is DictType(STR, ANY) and last is not None and variables.place_of(value) is last.variable
    )


def typed_by_default(cx: Context, lookup: ir.Expression) -> ir.Expression:
    """`options.get("scale", 1.0)` is a float, as the parameter `scale=1.0` would be."""
    if not (isinstance(lookup, ir.OperatorCall) and lookup.arguments[2:]) or lookup.arguments[2].type is NONE:
        return lookup
    span, wanted = lookup.span, ir.Parameter(ir.Variable(""), lookup.arguments[2].type, lookup.span)
    body = _taking(cx, wanted.variable, lookup, wanted, f"the argument {lookup.arguments[1].span.text[:40]}")
    return after(body, ir.Load(wanted.type, span, wanted.variable))


# ---- Matching as the program runs


class _Supply(NamedTuple):
    """What is left of a `*` or a `**`, from which each parameter in turn may take its argument."""

    has: Callable[[ir.Parameter], ir.Expression | None]
    take: Callable[[ir.Parameter], ir.Expression]


def _by_place(cx: Context, items: ir.Expression, open_: list[ir.Parameter]) -> _Supply:
    span = items.span
    return _Supply(
        lambda parameter: _has_items(cx, items) if parameter in open_ else None,
        lambda _: primitive(cx, "aten::pop.t", items.type.parts[0], span, items, literal(0, span)),
    )


def _has_items(cx: Context, items: ir.Expression) -> ir.Expression:
    length = primitive(cx, "aten::len.t", INT, items.span, items)
    return primitive(cx, "aten::gt.int", BOOL, items.span, length, literal(0, items.span))


def _by_name(cx: Context, entries: ir.Expression) -> _Supply:
    def call(operator: str, result: Type, parameter: ir.Parameter) -> ir.Expression:
        return primitive(cx, operator, result, entries.span, entries, literal(parameter.variable.name, entries.span))

    return _Supply(
        lambda parameter: call("aten::__contains__.dict", BOOL, parameter) if parameter.kind != "positional" else None,
        lambda parameter: call("aten::pop.dict", entries.type.parts[1], parameter),
    )


def item_of(parameter: ir.Parameter) -> ir.Parameter:
    """What one item of a `*` or `**` parameter must fit."""
    return ir.Parameter(parameter.variable, parameter.type.parts[-1], parameter.span, annotation=parameter.annotation)


class Matching:
    """Completes the `slots` of one call, in statements that must run ahead of it."""

    def __init__(
        self,
        cx: Context,
        parameters: Sequence[ir.Parameter],
        slots: Slots,
        title: str,
        span: Span,
        keeps_tensors: bool = False,
    ) -> None:
        self.cx, self.parameters, self.slots, self.title, self.span = cx, parameters, slots, title, span
        self.keeps_tensors = keeps_tensors  # Where another overload may take a tensor as it is.
        self.body: ir.Body = []

    def run(self, tail: ir.Spread | None, start: int, loose: dict[int, Keyword]) -> ir.Body:
        """`tail` is a `*` at the position `start`. `loose` has each `**`, and the keywords that name no parameter."""
        cx, items = self.cx, None
        owners = {place: index for index, (place, _) in self.slots.items()}
        for place in sorted({*owners, *loose, *([start] if tail else [])}):
            if place in owners:
                self.slots[owners[place]] = place, held(self.slots[owners[place]][1], self.body)
            elif place in loose:
                value = loose[place].value
                if loose[place].name == UNPACKED:
                    value = primitive(cx, "aten::copy.dict", value.type, value.span, value)
                loose[place] = loose[place]._replace(value=held(value, self.body))
            elif tail:
                items = held(ir.Collection(ListType(tail.type), tail.span, [tail]), self.body)
        supplies = [_by_name(cx, keyword.value) for keyword in loose.values() if keyword.name == UNPACKED]
        end = start
        while end < len(self.parameters) and self.parameters[end].kind in ("positional", "either"):
            if end in self.slots:
                break
            end += 1
        if items:
            supplies.insert(0, _by_place(cx, items, list(self.parameters[start:end])))
        for index, parameter in enumerate(self.parameters):
            if index not in self.slots and parameter.kind == "variadic":
                self.slots[index] = -1, ir.Collection(parameter.type, self.span, [])
            elif index not in self.slots and parameter.kind != "keywords":
                self._fill(index, parameter, supplies)
        if items:
            self._rest_of_items(items, end)
        self._rest_of_entries(list(loose.values()))
        return self.body

    def _subject(self, parameter: ir.Parameter) -> str:
        return f"argument `{parameter.variable.name}` of `{self.title}`"

    def _fill(self, index: int, parameter: ir.Parameter, supplies: list[_Supply]) -> None:
        cx, span, holder = self.cx, self.span, ir.Variable("")
        offers = [(test, supply.take(parameter)) for supply in supplies if (test := supply.has(parameter))]
        if not offers:
            return
        subject, values = self._subject(parameter), [value for _, value in offers]
        if not (parameter.default or any(_is_open(item.type) or _converted(cx, item, parameter) for item in values)):
            conversion.coerce(cx, values[0], parameter.type, "argument-type", subject)
        missing = type_error(cx, count_message("missing-argument", self.title, parameter.variable.name), span)
        arms = [
            ir.Arm(test, _taking(cx, holder, value, parameter, subject, self.keeps_tensors)) for test, value in offers
        ]
        self.body.append(
            ir.If(span, arms, [ir.Assign(span, holder, parameter.default) if parameter.default else missing])
        )
        self.slots[index] = -1, ir.Load(parameter.type, span, holder)

    def _rest_of_items(self, items: ir.Expression, index: int) -> None:
        cx, span = self.cx, items.span
        gatherer = self.parameters[index] if index < len(self.parameters) else None
        if gatherer and gatherer.kind == "variadic" and is_subtype(items.type.parts[0], gatherer.type.parts[0]):
            self.slots[index] = -1, ir.Collection(gatherer.type, span, [ir.Spread(items.type.parts[0], span, items)])
        elif gatherer and gatherer.kind == "variadic":
            cx.report("argument-type", f"{self._subject(gatherer)} must be `{describe(gatherer.type.parts[0])}`", span)
        else:
            failure = type_error(cx, count_message("too-many-arguments", self.title, ""), span)
            self.body.append(ir.If(span, [ir.Arm(_has_items(cx, items), [failure])], []))

    def _rest_of_entries(self, loose: list[Keyword]) -> None:
        cx, span, gathered = self.cx, self.span, None
        if self.parameters and (gatherer := self.parameters[-1]).kind == "keywords":
            gathered = held(ir.Dictionary(gatherer.type, span, []), self.body)
            self.slots[len(self.parameters) - 1] = -1, gathered
        for keyword in loose:
            if keyword.name != UNPACKED:
                self.body += self._gathering(gathered, literal(keyword.name, keyword.span), keyword.value)
                continue
            entries, key = keyword.value, ir.Load(STR, keyword.span, ir.Variable(""))
            taken = [
                literal(item.variable.name, span) for item in self.parameters if item.kind in ("either", "keyword")
            ]
            named = overloads.apply(cx, "aten::__contains__", [ir.Collection(ListType(STR), span, [*taken]), key], span)
            assert named is not None
            value = primitive(cx, "aten::__getitem__.dict", entries.type.parts[1], entries.span, entries, key)
            turn = [self._unless_repeated(named, key), *self._gathering(gathered, key, value)]
            keys = primitive(cx, "aten::keys.dict", ListType(STR), span, entries)
            self.body.append(ir.For(span, key.variable, keys, turn, []))

    def _unless_repeated(self, test: ir.Expression, key: ir.Expression) -> ir.Statement:
        failure = type_error(self.cx, count_message("repeated-argument", self.title, "{}"), self.span, key)
        return ir.If(self.span, [ir.Arm(test, [failure])], [])

    def _gathering(self, gathered: ir.Expression | None, key: ir.Expression, value: ir.Expression) -> ir.Body:
        cx, span = self.cx, self.span
        if gathered is None:
            return [type_error(cx, count_message("unknown-keyword", self.title, "{}"), span, key)]
        item, holder = item_of(self.parameters[-1]), ir.Variable("")
        stored = primitive(cx, "aten::_set_item.dict", NONE, span, gathered, key, ir.Load(item.type, span, holder))
        taking = _taking(cx, holder, value, item, self._subject(item))
        repeated = self._unless_repeated(primitive(cx, "aten::__contains__.dict", BOOL, span, gathered, key), key)
        return [repeated, *taking, *([] if isinstance(taking[-1], ir.Raise) else [ir.Evaluate(span, stored)])]
