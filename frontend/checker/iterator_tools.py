"""`itertools`. Each call becomes a generator of its own, from a template that is checked with the call's types.

So these iterators are code like the script's: they take steps and memory under limits, and need no operator.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache
from pathlib import Path

from ndscript.frontend import ir
from ndscript.frontend.checker import bodies, closures, conversion, names
from ndscript.frontend.checker.arguments import abandon
from ndscript.frontend.checker.builtin_sequences import integer_argument, source_argument
from ndscript.frontend.checker.context import FORMS, Context, after, failed, held, literal
from ndscript.frontend.checker.conversion import primitive
from ndscript.frontend.checker.definitions import type_of
from ndscript.frontend.checker.reflection import takes
from ndscript.frontend.checker.syntax_nodes import Known, placed
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Definition, Module
from ndscript.frontend.source import Source
from ndscript.frontend.syntax import parse_expression
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype
from ndscript.typesys.types import BOOL, ERROR, FLOAT, INT, NONE, IteratorType, ListType, TupleType, Type, describe

MAX_SOURCES = 12  # Of a product or a `zip_longest`. A longer tuple of one type has no fixed length.
_Form = Callable[["_Call"], ir.Expression]


@cache
def _module(text: str | None = None) -> Module:
    text = text or Path(__file__).with_suffix(".script").read_text(encoding="utf-8")
    return Module(Source("<itertools>", f"from typing import Iterable\n{text}", built_in=True))


class _Call:
    """One call, with its arguments by the names of the parameters."""

    def __init__(self, cx: Context, node: ast.Call, title: str, parameters: list[str]) -> None:
        self.cx, self.node, self.title, self.span = cx, node, title, cx.span(node)
        self.given = dict(zip(parameters, node.args)) | {item.arg: item.value for item in node.keywords if item.arg}

    def optional(self, name: str) -> ast.expr | None:
        node = self.given.get(name)
        return None if isinstance(node, ast.Constant) and node.value is None else node

    def source(self, node: ast.expr) -> tuple[ir.Expression, Type]:
        source, item = source_argument(self.cx, node, lazy=True)
        return ir.Cast(IteratorType(item), source.span, source), item

    def pool(self, node: ast.expr) -> ir.Expression:
        source, item = source_argument(self.cx, node)
        return primitive(self.cx, "aten::list.iterable", ListType(item), source.span, source)

    def number(self, node: ast.expr | None, least: int | None, may_be_none: bool = False) -> ir.Expression:
        """An int, which fails the call if it is below `least`."""
        cx, span = self.cx, self.span
        value = cx.expression(node) if node else literal(None, span)
        if not (may_be_none and value.type in (NONE, types.OptionalType(INT))):
            value = integer_argument(cx, placed(Known(value), value.span), self.title)
        if least is None or value.type is NONE or ((known := _literal(value)) is not None and known >= least):
            return value
        body: ir.Body = []
        value = held(value, body)
        low = primitive(cx, "aten::lt.int", BOOL, span, ir.Cast(INT, span, value), literal(least, span))
        if value.type is not INT:
            low = ir.Conditional(BOOL, span, ir.IsInstance(BOOL, span, value, NONE), literal(False, span), low)
        message = literal(f"`{value.span.text[:40]}` must be at least {least} in `{self.title}`", span)
        return after([*body, ir.If(span, [ir.Arm(low, [bodies.raising("ValueError", [message], span)])], [])], value)

    def function(self, written: ast.expr | str, *given: Type) -> ir.Expression:
        node = parse_expression(written, self.span) if isinstance(written, str) else written
        return closures.function_value(self.cx, node, given, None)

    def iterator(
        self, name: str, item: Type, *arguments: ir.Expression, text: str | None = None, **type_arguments: Type
    ) -> ir.Expression:
        """The iterator of `item`s that the template `name` makes. `text` has one that is written for this call."""
        cx, span, module = self.cx, self.span, _module(text)
        if any(map(conversion.has_error, [item, *(argument.type for argument in arguments)])):
            return failed(span)
        template = module.lookup(name)
        assert isinstance(template, Definition) and isinstance(template.node, ast.FunctionDef)
        parameters = [
            ir.Parameter(ir.Variable(written.arg), given.type, span, annotation=ir.Annotation(given.type, span))
            for written, given in zip(template.node.args.args, arguments, strict=True)
        ]
        function = ir.Function(
            f"itertools.{self.title}", span, parameters, IteratorType(item), nested=True, generator=True
        )
        inner, body = Context(cx.session, module, function), template.node.body
        inner.syntax, inner.type_arguments = template.node, type_arguments
        bodies.fill(inner, lambda: inner.block(body))
        for found in inner.diagnostics[:1]:
            cx.diagnostics.append(Diagnostic(found.code, f"in `{self.title}`, {found.message}", span))
        iterator = ir.ValueCall(
            function.result, span, ir.FunctionValue(type_of(function), span, function), [*arguments]
        )
        ahead: ir.Body = []
        return after(ahead, held(iterator, ahead))  # A census of memory finds only what a variable holds.


def _form(paths: str, parameters: str, keywords: str = "") -> Callable[[_Form], _Form]:
    """`parameters` are the positional ones: `name?` may be left out, and `*` is any number."""
    words = [word.rstrip("?") for word in parameters.split()]
    least = sum(word[-1] not in "?*" for word in parameters.split())

    def register(form: _Form) -> _Form:
        def check(cx: Context, node: ast.Call, expected: Type | None) -> ir.Expression:
            call = _Call(cx, node, (names.path_of(cx, node.func) or "").removeprefix("itertools."), words)
            allowed = tuple(word for word in keywords.split() if word not in words[: len(node.args)])
            named = sum(keyword.arg in words[len(node.args) : least] for keyword in node.keywords)
            is_spread = words == ["*"] and len(node.args) == 1 and isinstance(node.args[0], ast.Starred)
            plain = ast.copy_location(ast.Call(node.func, [], node.keywords), node) if is_spread else node
            most = MAX_SOURCES if words == ["*"] else len(words)
            return form(call) if takes(cx, plain, least - named, most, allowed) else failed(call.span)

        FORMS.update({f"itertools.{path}": check for path in paths.split()})
        return form

    return register


def _literal(value: ir.Expression) -> int | None:
    return value.value if isinstance(value, ir.Constant) and value.type is INT else None


def _tuples(call: _Call, name: str, item: Type, length: int | None, *arguments: ir.Expression) -> ir.Expression:
    iterator = call.iterator(name, types.VariadicTupleType(item), *arguments)
    is_fixed = iterator.type is not ERROR and length is not None and 0 <= length <= MAX_SOURCES
    return ir.Cast(IteratorType(TupleType([item] * (length or 0))), call.span, iterator) if is_fixed else iterator


def _inner_item(call: _Call, source: Type) -> Type:
    message = f"`{call.title}` cannot go through `{describe(source)}`"
    return conversion.element_of(source) or call.cx.report("not-iterable", message, call.span).type


def _starred(call: _Call) -> ast.expr | None:
    return next((node.value for node in call.node.args if isinstance(node, ast.Starred)), None)


@_form("product", "*", "repeat")
def _product(call: _Call) -> ir.Expression:
    cx, span, body, written = call.cx, call.span, ir.Body(), call.given.get("repeat")
    if rows := _starred(call):
        listed = ast.Call(Known("builtins.list"), [ast.Name("the source", ast.Load())], [])
        clause = ast.comprehension(ast.Name("the source", ast.Store()), rows, [], 0)
        every = cx.expression(placed(ast.ListComp(listed, [clause]), span))
        times = call.number(written, 0) if written else literal(1, span)
    else:
        pools = [held(call.pool(node), body) for node in call.node.args]
        times = call.number(written, 0) if written else literal(1, span)
        if 0 < len(pools) * (count := _literal(times) or 0) <= MAX_SOURCES:
            return after(body, _nested_loops(call, pools * count))
        item = conversion.joined((pool.type.parts[0] for pool in pools), types.NEVER)
        pools = [ir.Cast(ListType(item), span, pool) for pool in pools]
        every = ir.Collection(ListType(ListType(item)), span, pools)
    if conversion.has_error(every.type):
        return failed(span)
    every = primitive(cx, "aten::mul.left_t", every.type, span, every, times)
    return after(body, _tuples(call, "product", every.type.parts[0].parts[0], None, every))


def _nested_loops(call: _Call, pools: list[ir.Expression]) -> ir.Expression:
    places = range(len(pools))
    lines = [f"def product({', '.join(f'pool{at}' for at in places)}):"]
    lines += [f"{' ' * at} for item{at} in pool{at}:" for at in places]
    lines += [f"{' ' * len(pools)} yield {''.join(f'item{at}, ' for at in places)}"]
    return call.iterator("product", TupleType(pool.type.parts[0] for pool in pools), *pools, text="\n".join(lines))


@_form("combinations combinations_with_replacement", "iterable r", "iterable r")
def _combinations(call: _Call) -> ir.Expression:
    pool, length = call.pool(call.given["iterable"]), call.number(call.given["r"], 0)
    gap = literal(int(call.title == "combinations"), call.span)
    return _tuples(call, "combinations", pool.type.parts[0], _literal(length), pool, length, gap)


@_form("permutations", "iterable r?", "iterable r")
def _permutations(call: _Call) -> ir.Expression:
    pool, length = call.pool(call.given["iterable"]), call.number(call.given.get("r"), 0, may_be_none=True)
    return _tuples(call, "permutations", pool.type.parts[0], _literal(length), pool, length)


@_form("chain", "*")
def _chain(call: _Call) -> ir.Expression:
    if rows := _starred(call):
        pool = call.pool(rows)
        return call.iterator("chain", _inner_item(call, pool.type.parts[0]), pool)
    found = [call.source(node) for node in call.node.args if getattr(node, "elts", None) != []]
    item = conversion.joined((item for _, item in found), types.NEVER)
    sources = ir.Collection(ListType(IteratorType(item)), call.span, [source for source, _ in found])
    return call.iterator("chain", item, sources)


@_form("chain.from_iterable", "iterable")
def _chain_from_iterable(call: _Call) -> ir.Expression:
    sources, source = call.source(call.given["iterable"])
    return call.iterator("chain", _inner_item(call, source), sources)


@_form("zip_longest", "*", "fillvalue")
def _zip_longest(call: _Call) -> ir.Expression:
    if _starred(call) or not call.node.args:
        call.cx.unsupported("`zip_longest` of sources that are not written out", call.span)
        return abandon(call.cx, call.node)
    sources, items = zip(*map(call.source, call.node.args))
    written = call.given.get("fillvalue")
    filler = call.cx.expression(written, items[0]) if written else literal(None, call.span)
    columns, places = [conversion.joined([item, filler.type], ERROR) for item in items], range(len(items))
    lines = [f"def zip_longest({''.join(f'source{at}, ' for at in places)}filler):"]
    lines += [f" items{at} = iter(source{at})" for at in places]
    lines += [" while True:", "  found = False"]
    for at in places:
        lines += [
            f"  item{at}: T{at} = filler",
            f"  for item in items{at}:",
            f"   item{at}, found = item, True",
            "   break",
        ]
    lines += ["  if not found:", "   break", f"  yield {''.join(f'item{at}, ' for at in places)}"]
    named = {f"T{at}": column for at, column in enumerate(columns)}
    return call.iterator("zip_longest", TupleType(columns), *sources, filler, text="\n".join(lines), **named)


@_form("count", "start? step?", "start step")
def _count(call: _Call) -> ir.Expression:
    cx, defaults = call.cx, {"start": 0, "step": 1}
    given = [cx.expression(call.given.get(name) or placed(ast.Constant(n), call.span)) for name, n in defaults.items()]
    kind = INT if all(value.type in (INT, BOOL) for value in given) else FLOAT
    given = [conversion.coerce(cx, value, kind, "argument-type", "an argument of `count`") for value in given]
    return call.iterator("count", kind, *given)


@_form("repeat", "object times?", "object times")
def _repeat(call: _Call) -> ir.Expression:
    item, written = call.cx.expression(call.given["object"]), call.given.get("times")
    return call.iterator("repeat", item.type, item, call.number(written, None, may_be_none=not written))


@_form("cycle pairwise", "iterable")
def _of_one_source(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["iterable"])
    return call.iterator(call.title, item if call.title == "cycle" else TupleType([item, item]), source, T=item)


@_form("islice", "iterable first second? step?")
def _islice(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["iterable"])
    written: list[ast.expr | None] = [*[None] * (len(call.node.args) == 2), *call.node.args[1:], None]
    bounds = [call.number(node, least, may_be_none=True) for node, least in zip(written, (0, 0, 1))]
    return call.iterator("islice", item, source, *bounds)


@_form("batched", "iterable n", "iterable n")
def _batched(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["iterable"])
    return call.iterator("batched", types.VariadicTupleType(item), source, call.number(call.given["n"], 1), T=item)


@_form("accumulate", "iterable func?", "iterable func initial")
def _accumulate(call: _Call) -> ir.Expression:
    cx, (source, item) = call.cx, call.source(call.given["iterable"])
    initial = cx.expression(written, item) if (written := call.optional("initial")) else None
    if initial and initial.type is INT and item is FLOAT:
        initial = conversion.convert(cx, initial, item)
    total = initial.type if initial else item
    combine = call.function(call.optional("func") or "lambda total, item: total + item", total, item)
    if not is_subtype(result := combine.type.parts[-1], total):
        message = f"`accumulate` starts from `{describe(total)}`, but goes on with `{describe(result)}`"
        return cx.report("argument-type", message, call.span, help="give it an `initial=` of that type")
    if initial:
        return call.iterator("accumulate_from", total, source, combine, initial)
    return call.iterator("accumulate", total, source, combine)


@_form("takewhile dropwhile filterfalse", "predicate iterable")
def _tested(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["iterable"])
    test = call.function(call.optional("predicate") or "lambda item: item", item)
    return call.iterator(call.title, item, test, source)


@_form("compress", "data selectors", "data selectors")
def _compress(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["data"])
    return call.iterator("compress", item, source, call.source(call.given["selectors"])[0])


@_form("starmap", "function iterable")
def _starmap(call: _Call) -> ir.Expression:
    spread = ast.Call(call.given["function"], [ast.Starred(ast.Name("the item", ast.Load()), ast.Load())], [])
    function = ast.Lambda(ast.arguments([], [ast.arg("the item")], None, [], [], None, []), spread)
    mapping = ast.Call(Known("builtins.map"), [function, call.given["iterable"]], [])
    return call.cx.expression(placed(mapping, call.span))


@_form("groupby", "iterable key?", "iterable key")
def _groupby(call: _Call) -> ir.Expression:
    source, item = call.source(call.given["iterable"])
    key = call.function(call.optional("key") or "lambda item: item", item)
    label = key.type.parts[-1]
    return call.iterator("groupby", TupleType([label, IteratorType(item)]), source, key, T=item, K=label)
