"""A call of an operator with `**`, whose keys only the run knows: `torch.zeros(n, **options)`.

The overloads are tried in turn as the program runs. The first whose parameters take the entries is called.
"""

from __future__ import annotations

from collections.abc import Callable

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import conversion, folding, unpacking
from ndscript.frontend.checker.arguments import Arguments
from ndscript.frontend.checker.context import Context, after, failed, held, literal
from ndscript.frontend.checker.overloads import Keyword
from ndscript.frontend.source import Span
from ndscript.typesys.schema import REQUIRED, Schema
from ndscript.typesys.types import BOOL, describe


def call(
    cx: Context, name: str, title: str, given: Arguments, span: Span, plainly: Callable[[Arguments], ir.Expression]
) -> ir.Expression:
    """`plainly` checks a call whose keywords are all known."""
    body: ir.Body = []
    positional = [_kept(value, body) for value in given.positional]
    keywords = [keyword._replace(value=_kept(keyword.value, body)) for keyword in given.keywords]
    if any(conversion.has_error(value.type) for value in (*positional, *(keyword.value for keyword in keywords))):
        return failed(span)
    written = [keyword for keyword in keywords if keyword.name != unpacking.UNPACKED]
    loose = [keyword for keyword in keywords if keyword.name == unpacking.UNPACKED]
    attempts: list[tuple[ir.Body, ir.Expression]] = []
    for signature in cx.session.operators.overloads(name):
        if signature.implemented and not any(
            item.written and item.keyword_only for item in signature.schema.parameters
        ):
            reported, slots = len(cx.diagnostics), unpacking.Slots()
            parameters = _left_open(signature.schema, len(positional), written, span)
            matching = unpacking.Matching(cx, parameters, slots, title, span, keeps_tensors=True)
            ahead = matching.run(None, 0, dict(enumerate(loose)))
            found = [Keyword(parameters[index].variable.name, value, span) for index, (_, value) in slots.items()]
            applied = plainly(Arguments(positional, written + found))
            attempts += [(ahead, applied)] if len(cx.diagnostics) == reported else []
            del cx.diagnostics[reported:]
    results = list(dict.fromkeys(applied.type for _, applied in attempts))
    if not results:
        listed = ", ".join(describe(value.type) for value in (*positional, *(keyword.value for keyword in keywords)))
        return cx.report("argument-type", f"no overload of `{title}` takes ({listed})", span)
    if results[1:]:
        construct = f"`**` in a call of `{title}`, whose keywords decide the type of its result,"
        return cx.unsupported(construct, loose[0].span, help="write the keywords out")
    return after(body, _first_that_fits(cx, attempts, title, span))


def _kept(value: ir.Expression, body: ir.Body) -> ir.Expression:
    """`value`, to be used in each attempt. A variable stays itself, so that an operator can rebind it."""
    if isinstance(value, ir.Spread):
        return ir.Spread(value.type, value.span, held(value.value, body))
    if isinstance(value, ir.Collection):
        return ir.Collection(value.type, value.span, [_kept(item, body) for item in value.items])
    return value if isinstance(value, ir.Load) else held(value, body)


def _left_open(schema: Schema, count: int, written: list[Keyword], span: Span) -> list[ir.Parameter]:
    named, supplied = {keyword.name for keyword in written}, []
    for index, item in enumerate(schema.parameters):
        if (item.keyword_only or index >= count) and item.name not in named:
            default = None if item.default is REQUIRED else folding.constant(item.default, span, item.type)
            supplied.append(
                ir.Parameter(ir.Variable(item.name), item.type, span, "keyword", default, length=item.length)
            )
    return supplied


def _first_that_fits(
    cx: Context, attempts: list[tuple[ir.Body, ir.Expression]], title: str, span: Span
) -> ir.Expression:
    if len(attempts) == 1:
        return after(*attempts[0])
    searching, result = ir.Load(BOOL, span, ir.Variable("")), ir.Variable("")
    body: ir.Body = [ir.Assign(span, searching.variable, literal(True, span))]
    misfit = ir.Handler([vocabulary.EXCEPTIONS["builtins.TypeError"]], None, [])
    for ahead, outcome in attempts:
        calling: ir.Body = [ir.Assign(span, result, outcome), ir.Assign(span, searching.variable, literal(False, span))]
        body.append(ir.If(span, [ir.Arm(searching, [ir.Try(span, ahead, [misfit], calling, [])])], []))
    failure = unpacking.type_error(cx, f"no overload of `{title}` takes these keywords", span)
    return after([*body, ir.If(span, [ir.Arm(searching, [failure])], [])], ir.Load(attempts[0][1].type, span, result))
