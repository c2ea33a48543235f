"""`@functools.cache` and `@functools.lru_cache`: the checked function keeps its results in a dict, across calls.

The dict is in the order of last use. Each step on it is one operation, so threads at worst compute a result twice.
"""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import folding, typing_forms
from ndscript.frontend.checker.context import Context, after, held, literal
from ndscript.frontend.checker.conversion import has_error, primitive
from ndscript.frontend.checker.definitions import Routine
from ndscript.frontend.checker.headers import CACHES
from ndscript.frontend.checker.names import path_of
from ndscript.frontend.ir_walk import rebuilt
from ndscript.typesys import types
from ndscript.typesys.relations import contains, without
from ndscript.typesys.types import BOOL, INT, NONE, TupleType, Type


def apply(cx: Context, routine: Routine) -> None:
    """Rewrites the body of `routine`, if it is to be cached."""
    for item in routine.node.decorator_list:
        if (path := path_of(cx, item.func if isinstance(item, ast.Call) else item)) not in CACHES:
            continue
        for parameter in routine.function.parameters:
            if not typing_forms.is_hashable(parameter.type) or contains(parameter.type, _mixes_kinds):
                message = f"a cache cannot tell the values of `{parameter.variable.name}` apart by what they hold"
                help = (
                    f"it is `{types.describe(parameter.type)}`; a key is made of numbers, strings, tuples and objects"
                )
                cx.report("unsupported-decorator", message, item, help=help)
                return
        size = None if path == "functools.cache" else _size(cx, item)
        if not has_error(routine.function.result):
            _keep_results(cx, routine.function, size)


def _mixes_kinds(type_: Type) -> bool:
    """Whether `1` and `1.0` are one key depends on the form of the call."""
    return type_ in (types.ANY, types.NUMBER) or isinstance(without(type_, NONE), types.UnionType)


def _size(cx: Context, item: ast.expr) -> int | None:
    call = item if isinstance(item, ast.Call) else ast.Call(item, [], [])
    written = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "maxsize")]
    try:
        size = folding.fold(cx, written[0]) if written else 128
        if size is None or isinstance(size, int):
            return size and min(max(size, 0), 2**62)
    except folding.NotConstantError:
        pass
    cx.report("not-constant", "the size of a cache must be a constant int, or None", written[0])
    return None


def _keep_results(cx: Context, function: ir.Function, size: int | None) -> None:
    span, body = function.span, ir.Body()
    given: list[ir.Expression] = [ir.Load(item.type, span, item.variable) for item in function.parameters]
    key = held(ir.Collection(TupleType(item.type for item in given), span, given), body)
    boxed = TupleType([function.result])  # So that a result of None is not taken for a miss.
    cache, entry = ir.Constant(types.DictType(key.type, boxed), span, {}), types.OptionalType(boxed)

    def taken(which: ir.Expression) -> ir.Expression:
        return primitive(cx, "aten::pop.optional", entry, span, cache, which, literal(None, span))

    def kept(box: ir.Expression) -> ir.Expression:
        caching: ir.Body = []
        box = held(box, caching)
        caching.append(ir.Evaluate(span, primitive(cx, "aten::_set_item.dict", NONE, span, cache, key, box)))
        if size is not None:
            length = primitive(cx, "aten::len.dict", INT, span, cache)
            oldest = primitive(cx, "aten::keys.dict", types.ListType(key.type), span, cache)
            oldest = primitive(cx, "aten::slice.t", oldest.type, span, oldest, *(literal(n, span) for n in (0, 1, 1)))
            each = ir.Load(key.type, span, ir.Variable(""))
            dropping = ir.For(span, each.variable, oldest, [ir.Evaluate(span, taken(each))], [])
            is_full = primitive(cx, "aten::gt.int", BOOL, span, length, literal(size, span))
            caching.append(ir.If(span, [ir.Arm(is_full, [dropping])], []))
        return after(caching, ir.TupleItem(function.result, span, box, 0))

    def rewritten(node: Any) -> Any:
        if isinstance(node, ir.Return):
            return ir.Return(node.span, kept(ir.Collection(boxed, node.span, [node.value])))
        return node if isinstance(node, ir.Expression) else rebuilt(node, rewritten)

    found = held(primitive(cx, "aten::get.dict", entry, span, cache, key) if size is None else taken(key), body)
    is_known = primitive(cx, "aten::__not__", BOOL, span, ir.IsInstance(BOOL, span, found, NONE))
    body.append(ir.If(span, [ir.Arm(is_known, [ir.Return(span, kept(ir.Cast(boxed, span, found)))])], []))
    function.body = body + [rewritten(statement) for statement in function.body]
