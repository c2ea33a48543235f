"""Reading and assigning variables, the function's own and those that a closure shares with it."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend import ir
from ndscript.frontend.checker import conversion, powers, totals
from ndscript.frontend.checker.context import Context, failed
from ndscript.frontend.checker.flow import Binding, Place
from ndscript.frontend.diagnostics import Edit, Label
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import walk
from ndscript.typesys import types
from ndscript.typesys.relations import common_type, is_subtype
from ndscript.typesys.types import ANY, ERROR, FLOAT, INT, NONE, NUMBER, Type, UnionType, describe, members_of

_BY_CLOSURE = 1 << 60


def load(cx: Context, variable: ir.Variable, span: Span) -> ir.Expression:
    binding = cx.flow.bindings[variable]
    if binding.problem:
        _report(cx, variable.name, binding, span)
        cx.flow.set(variable, Binding(ERROR, ERROR, span))
        return failed(span)
    if variable in cx.volatile and binding.type is not binding.wide:
        return ir.Cast(binding.type, span, ir.Load(binding.wide, span, variable), checked=True)
    if binding.type.parts and (learnt := cx.inference.type_so_far(variable)) and conversion.has_error(binding.type):
        return ir.Load(learnt, span, variable)
    return ir.Load(binding.type, span, variable)


def _report(cx: Context, name: str, binding: Binding, span: Span) -> None:
    if binding.problem == "deleted":
        cx.report(
            "possibly-unassigned", f"`{name}` has been deleted", span, related=[Label(binding.span, "deleted here")]
        )
    elif binding.rival is None:
        related = [
            Label(binding.span, "declared here" if binding.problem == "declared" else "assigned on some paths only")
        ]
        cx.report("possibly-unassigned", f"`{name}` may not be assigned here", span, related=related)
    else:
        one, other = binding, binding.rival
        kinds = [f"`{describe(side.type)}`" if not side.is_static else "a built-in or a class" for side in (one, other)]
        details: dict[str, Any] = {"help": f"declare `{name}` with a `Union` of both, or give each its own name"}
        if {one.type, other.type} == {INT, FLOAT}:
            details = _float_mend(one.span if one.type is INT else other.span)
        related = [Label(one.span, f"{kinds[0]} here"), Label(other.span, f"{kinds[1]} here")]
        message = f"`{name}` is {kinds[0]} on one path and {kinds[1]} on the other"
        cx.report("branch-type-mismatch", message, span, label="read here", related=related, **details)


def _float_mend(target: Span) -> dict[str, Any]:
    rest = target.source.line(target.line)[target.end_column :].partition("#")[0].rstrip()
    digits = rest.partition("=")[2].strip()
    if not digits.lstrip("-").isdigit():
        return {"help": f"convert the int on line {target.line} with `float()`"}
    end = target.end_column + len(rest)
    edit = Edit(target._replace(column=end - len(digits), end_column=end), f"{digits}.0")
    return {"help": f"write `{digits}.0` on line {target.line}", "edit": edit}


def variable_for(cx: Context, name: str, scope: int = -1) -> ir.Variable:
    names = cx.scopes[scope]
    if name not in names:
        names[name] = ir.Variable(name)
    return names[name]


def bind(cx: Context, variable: ir.Variable, binding: Binding) -> None:
    cx.flow.forget_attributes(lambda place: place[0] is variable)
    if cx.session.editing:
        cx.session.editing.assigned[binding.span] = binding.type
    cx.flow.set(variable, binding)


def is_nested_assignment(cx: Context, variable: ir.Variable) -> bool:
    old = cx.flow.bindings.get(variable)
    return old is not None and not old.problem and old.depth < cx.depth


def fitted(cx: Context, variable: ir.Variable, value: ir.Expression) -> ir.Expression:
    """`value`, converted where the variable has to keep its type."""
    if pinned := cx.pinned.get(variable):
        if pinned.wide is ERROR:
            cx.inference.learn_assigned(variable, value)
        subject = f"`{variable.name}`, which a nested function shares,"
        return conversion.coerce(cx, value, pinned.wide, "assignment-type", subject, Label(pinned.span, "typed here"))
    if (bare := cx.flow.bindings.get(variable)) and bare.problem == "declared":
        origin = Label(bare.span, "declared here")
        return conversion.coerce(cx, value, bare.wide, "assignment-type", f"`{variable.name}`", origin)
    if is_nested_assignment(cx, variable):
        # TorchScript converts to the type from outside the block. An int stays one unless a float was declared.
        old = cx.flow.bindings[variable]
        if value.type is ERROR and not cx.inference.pending and not is_subtype(types.NONE, old.wide):
            # What failed was presumably meant to have that type, so the variable's other uses are still checked.
            return value if isinstance(old.wide, UnionType) else ir.Cast(old.wide, value.span, value)
        if total := totals.assigned(cx, old, value):
            return total
        is_float = value.type is NUMBER and FLOAT in members_of(old.wide)
        if (is_float or not common_type(old.wide, value.type)) and (value.type is not INT or old.origin == "annotated"):
            return conversion.convert(cx, value, old.wide) or value
    return value


def binding_for(cx: Context, variable: ir.Variable, type_: Type, target: Span) -> Binding:
    old = cx.flow.bindings.get(variable)
    if old is None or old.problem not in (None, "declared"):
        return Binding(type_, type_, target, cx.depth)
    keeps = old.wide is not ERROR and type_ is not ERROR and is_subtype(type_, old.wide)
    origin = old.origin if keeps and old.origin == "annotated" else None
    return Binding(type_, old.wide if keeps else type_, target, old.depth, origin=origin)


def assign(cx: Context, variable: ir.Variable, value: ir.Expression, target: Span, meaning: Any = None) -> None:
    value = fitted(cx, variable, value)
    binding = binding_for(cx, variable, value.type, target)
    if meaning is not None:
        binding = binding._replace(meaning=meaning)
    if conversion.is_shape(cx, value):
        binding = binding._replace(origin="shape")
    elif binding.origin is None and powers.can_be_kept(cx, value):
        binding = binding._replace(origin="power")
    cx.body.append(ir.Assign(value.span, variable, value, target=target))
    bind(cx, variable, binding)


def declare(cx: Context, variable: ir.Variable, declared: Type, value: ir.Expression, target: Span) -> None:
    """A declared union is narrowed to what it is given. `None` is what it will not stay, so that does not count."""
    narrows = (
        isinstance(declared, UnionType)
        and value.type not in (NONE, ERROR, ANY)
        and not conversion.has_error(value.type)
    )
    type_ = value.type if narrows else declared
    bind(cx, variable, Binding(type_, declared, target, cx.depth, origin="annotated", just_declared=True))


def declared_type(cx: Context, value: ir.Expression) -> Type:
    """The type of `value` as an item of a new container: `[x]` holds whatever `x` was just declared to hold."""
    binding = cx.flow.bindings.get(value.variable) if isinstance(value, ir.Load) else None
    return binding.wide if binding and binding.just_declared else value.type


def capture(cx: Context, owner: Context, variable: ir.Variable, *, writes: bool = False) -> None:
    """Makes a variable of the enclosing function `owner` visible in `cx` and in each function between them."""
    assert cx.outer is not None
    if cx.outer is not owner:
        capture(cx.outer, owner, variable, writes=writes)
    binding = cx.outer.flow.bindings[variable]
    if not binding.problem and (writes or (cx.escapes and _may_change(cx.outer, variable.name, cx.function.span))):
        binding = binding._replace(type=binding.wide, meaning=binding.meaning if binding.is_static else None)
        cx.outer.pinned[variable] = cx.pinned[variable] = binding
    if writes:
        cx.outer.volatile.add(variable)
        cx.outer.flow.set(variable, binding)
    if variable not in cx.function.captures:
        cx.function.captures.append(variable)
    # It was there before the nested function began, so no branch of that function winds it back.
    cx.flow.bindings.setdefault(variable, binding._replace(depth=0))


def _last_store(cx: Context, name: str) -> int:
    """The last line that assigns `name`. A closure that assigns it counts as later than any line."""
    if cx.stores is None:
        cx.stores = {}
        for node in walk(cx.syntax) if cx.syntax else ():
            if isinstance(node, ast.Nonlocal):
                cx.stores.update(dict.fromkeys(node.names, _BY_CLOSURE))
            elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                cx.stores[node.id] = max(node.lineno, cx.stores.get(node.id, 0))
    return cx.stores.get(name, 0)


def is_nonlocal(cx: Context, name: str) -> bool:
    return cx.outer is None and _last_store(cx, name) == _BY_CLOSURE


def _may_change(cx: Context, name: str, closure: Span) -> bool:
    """Whether `name` may be assigned after a closure is made: further down, in a loop, or by another closure."""
    return _last_store(cx, name) >= (1 if cx.loops else closure.line)


def place_of(value: ir.Expression) -> Place | None:
    """What a test on `value` can narrow."""
    match value:
        case ir.Load():
            return value.variable
        case ir.Cast():
            return place_of(value.value)
        case ir.Block():
            return place_of(value.result)
        case ir.GetAttribute() | ir.TupleItem():
            owner = place_of(value.owner)
            step = value.name if isinstance(value, ir.GetAttribute) else value.index
            return owner and ((*owner, step) if isinstance(owner, tuple) else (owner, step))
    return None


def narrowed(cx: Context, value: ir.GetAttribute | ir.TupleItem) -> ir.Expression:
    """An attribute under the type that a test gave it. Another name may have changed it since, so the run checks."""
    binding = cx.flow.bindings.get(place_of(value) or ())
    if binding is None or binding.problem or binding.type is value.type:
        return value
    return ir.Cast(binding.type, value.span, value, checked=isinstance(value, ir.GetAttribute))
