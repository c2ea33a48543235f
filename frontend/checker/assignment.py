"""Assignment in every form, `del`, and imports inside a function."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Any

from ndscript.frontend import ir, vocabulary
from ndscript.frontend.checker import (
    arithmetic,
    atoms,
    closures,
    conversion,
    names,
    objects,
    subscripts,
    typing_forms,
    unpacking,
    variables,
)
from ndscript.frontend.checker.arguments import not_iterable
from ndscript.frontend.checker.context import EXPRESSIONS, STATEMENTS, Context, after, failed, held, rule
from ndscript.frontend.checker.definitions import Rest
from ndscript.frontend.checker.entities import Applied, Builtin, Package, Partial
from ndscript.frontend.checker.flow import Binding
from ndscript.frontend.checker.inference import with_holes, with_inner_holes
from ndscript.frontend.diagnostics import Label
from ndscript.frontend.modules.index import Assigned, Definition, imports
from ndscript.frontend.syntax import newer_nodes
from ndscript.typesys import types
from ndscript.typesys.relations import FIXED_TUPLES, erased
from ndscript.typesys.types import ERROR, NONE, TENSOR, ListType, Type, describe


def assign(cx: Context, target: ast.expr, value: ir.Expression) -> None:
    span = cx.span(target)
    match target:
        case ast.Name(name):
            variables.assign(cx, variables.variable_for(cx, name), value, span)
        case ast.Tuple(targets) | ast.List(targets):
            _unpack(cx, targets, value, target)
        case ast.Attribute(owner, name):
            objects.set_attribute(cx, cx.expression(owner), name, value, span)
        case ast.Subscript(container, index):
            checked = cx.expression(container)
            subscripts.set_item(cx, checked, subscripts.indices(cx, checked, index), value, span)
        case _:
            cx.unsupported("assigning to this", target)


def _unpack(cx: Context, targets: list[ast.expr], value: ir.Expression, node: ast.expr) -> None:
    starred = next((index for index, item in enumerate(targets) if isinstance(item, ast.Starred)), None)
    plain = [item.value if isinstance(item, ast.Starred) else item for item in targets]
    is_tuple = isinstance(value.type, types.VariadicTupleType) or conversion.is_shape(cx, value)
    if isinstance(value.type, FIXED_TUPLES):
        found = list(value.type.elements)
        if len(found) != len(targets) if starred is None else len(found) < len(targets) - 1:
            message = f"{len(targets)} names cannot take the {len(found)} items of `{describe(value.type)}`"
            value, found = cx.report("unpack-count", message, node), [ERROR] * len(targets)
        elif starred is not None or isinstance(value, ir.Collection):
            _unpack_known(cx, plain, starred, value)
            return
    else:
        value = conversion.iterable(cx, value) or not_iterable(cx, value)
        element = conversion.element_of(value.type) or ERROR
        found = [
            ListType(element) if index == starred and element is not ERROR else element for index in range(len(plain))
        ]
    direct = all(isinstance(item, ast.Name) and _takes(cx, item.id, type_) for item, type_ in zip(plain, found))
    holders = [
        variables.variable_for(cx, item.id) if direct and isinstance(item, ast.Name) else ir.Variable("")
        for item in plain
    ]
    cx.body.append(ir.Unpack(cx.span(node), holders, value, starred, [cx.span(item) for item in plain]))
    for item, holder, type_ in zip(plain, holders, found):
        if direct:
            variables.bind(cx, holder, variables.binding_for(cx, holder, type_, cx.span(item)))
        else:
            assign(cx, item, ir.Load(type_, value.span, holder))
    if starred is not None and is_tuple:
        _note_rest(cx, plain[starred], None)


def _takes(cx: Context, name: str, type_: Type) -> bool:
    """Whether a variable can be given a value of `type_` with no conversion."""
    variable = variables.variable_for(cx, name)
    return variable not in cx.pinned and (
        not variables.is_nested_assignment(cx, variable) or type_.is_subtype_of(cx.flow.bindings[variable].wide)
    )


def _unpack_known(cx: Context, targets: list[ast.expr], starred: int | None, value: ir.Expression) -> None:
    """`a, b = b, a`: every item is evaluated before any target is assigned."""
    written = conversion.tuple_items(held(value, cx.body) if isinstance(value, ir.Load) else value, cx.body)
    items = [item if with_holes(item) is not item.type else held(item, cx.body) for item in written]
    if starred is not None:
        end = len(items) - (len(targets) - starred - 1)
        rest, kinds = items[starred:end], [item.type for item in items[starred:end]]
        # Python makes a list. Items of several types need the tuple that TorchScript makes.
        alike = set(kinds) or {item.type for item in items}
        type_ = ListType(alike.pop()) if len(alike) == 1 else types.TupleType(kinds)
        items[starred:end] = [ir.Collection(type_, value.span, rest)]
    for target, item in zip(targets, items):
        assign(cx, target, _open_if_empty(cx, target, item))
    if starred is not None:
        _note_rest(cx, targets[starred], len(written) - len(targets) + 1)


def _note_rest(cx: Context, target: ast.expr, length: int | None) -> None:
    if isinstance(target, ast.Name):
        variable = variables.variable_for(cx, target.id)
        if isinstance((binding := cx.flow.bindings[variable]).type, ListType):
            cx.flow.set(variable, binding._replace(meaning=Rest(length)))


def _hint(cx: Context, target: ast.expr, node: ast.expr) -> Type | None:
    """The type that `target` has already, for a value that needs one."""
    if isinstance(target, ast.Name):
        variable = cx.scopes[-1].get(target.id)
        binding = cx.flow.bindings.get(variable) if variable else None
        if not (variable and binding) or binding.problem or binding.wide is ERROR:
            return None
        is_open = isinstance(node, ast.Lambda) or getattr(node, "elts", getattr(node, "keys", None)) == []
        return binding.wide if is_open or binding.depth < cx.depth or variable in cx.pinned else None
    if isinstance(node, ast.Constant | ast.Name | ast.Attribute) and not isinstance(target, ast.Attribute):
        return None
    # The target is checked for real after the value, so this look at it leaves no trace.
    mark, reported = cx.flow.mark(), len(cx.diagnostics)
    owner = cx.expression(target.value).type if isinstance(target, ast.Attribute | ast.Subscript) else None
    cx.flow.rewind(mark)
    del cx.diagnostics[reported:]
    if isinstance(target, ast.Attribute) and owner and (info := cx.session.infos.get(owner)):
        return objects.attribute_type(cx, info, target.attr)
    if isinstance(target, ast.Subscript) and isinstance(owner, types.TypedDictType):
        return owner.fields.get(getattr(target.slice, "value", ""))
    if isinstance(target, ast.Subscript) and isinstance(owner, ListType | types.DictType):
        return owner if isinstance(target.slice, ast.Slice) else owner.parts[-1]
    return None


def _holder(cx: Context, target: ast.expr) -> object:
    """What the inference knows `target` by, if it is a variable or an attribute that is being defined."""
    match target:
        case ast.Name(name):
            return variables.variable_for(cx, name)
        case ast.Attribute(ast.Name(owner), name) if cx.owner and cx.constructing and owner == cx.constructing.name:
            return cx.owner.type, name
    return None


def _open_if_empty(cx: Context, target: ast.expr, value: ir.Expression, node: ast.expr | None = None) -> ir.Expression:
    """`xs = []` takes its type from the uses of `xs`. So does `None`, where other functions will replace it."""
    if not (value.type is NONE or value.type.parts) or not (holder := _holder(cx, target)):
        return value
    if (open_ := with_holes(value)) is not value.type:
        return replace(value, type=cx.inference.type_of(target, holder, open_))
    if value.type is NONE and (not isinstance(target, ast.Name) or variables.is_nonlocal(cx, target.id)):
        return ir.Cast(cx.inference.type_of(target, holder, ERROR), value.span, value)
    if node and (open_ := with_inner_holes(node, value.type)) is not value.type:
        return cx.expression(node, cx.inference.type_of(target, holder, open_))
    return value


@rule(STATEMENTS, ast.Assign)
def _assign(cx: Context, node: ast.Assign) -> None:
    first = node.targets[0]
    if node.type_comment and len(node.targets) == 1 and isinstance(first, ast.Name | ast.Attribute):
        if written := _commented_type(cx, node):
            _declare(cx, first, written, node.value)
            return
    if len(node.targets) == 1 and isinstance(first, ast.Name):
        if _alias(cx, first, node.value) or unpacking.bind_options(cx, first, node.value):
            return
    hint = _hint(cx, first, node.value)
    value = cx.expression(node.value, hint)
    if hint is None or (
        value.type is not NONE and not any(type(m) is type(value.type) for m in types.members_of(hint))
    ):
        value = _open_if_empty(cx, first, value, node.value)
    if len(node.targets) > 1:
        value = held(value, cx.body)
    for target in node.targets:
        assign(cx, target, value)
    if value.type is types.NEVER:
        cx.flow.reachable = False


def _commented_type(cx: Context, node: ast.Assign) -> ir.Annotation | None:
    """torch.jit does not read these, so one that is not a type of ours, or is too wide, is only a comment."""
    reported, known = len(cx.diagnostics), len(cx.session.diagnostics)
    written = typing_forms.parsed(cx, node.type_comment or "", cx.span(node))
    found = written and typing_forms.annotation(cx, written)
    del cx.diagnostics[reported:], cx.session.diagnostics[known:]
    return found if found and found.type.parts and not conversion.has_error(found.type) else None


def _built_in_method(cx: Context, node: ast.Attribute) -> closures.OpenMethod | None:
    variable = cx.scopes[0].get(node.value.id) if isinstance(node.value, ast.Name) else None
    binding = cx.flow.bindings.get(variable) if variable else None
    if not (binding and binding.type.parts) or not atoms.method_operator(cx, binding.type, node.attr):
        return None  # A tensor's method without its `()` is more likely a slip, and is reported here.
    return closures.OpenMethod(held(cx.expression(node.value), cx.body), node, cx)


def _alias(cx: Context, target: ast.Name, node: ast.expr) -> bool:
    """`relu = torch.relu`: the variable stands for the function, module or class, so calls are resolved as usual."""
    entity = names.resolve(cx, node) if isinstance(node, ast.Name | ast.Attribute) else None
    if isinstance(node, ast.Lambda) and (node.args.args or closures.is_early(cx, node)):
        entity, static = closures.OpenLambda(node, cx, list(cx.scopes)), True
    elif entity is None and isinstance(node, ast.Attribute) and (method := _built_in_method(cx, node)):
        entity, static = method, True
    elif isinstance(entity, Builtin):
        static = entity.path not in vocabulary.CONSTANTS and names.exists(cx, entity.path)
    elif isinstance(entity, Definition):
        static = not isinstance(entity.node, ast.FunctionDef) or bool(cx.session.overloads_of(entity))
    else:
        is_dispatcher = isinstance(entity, Assigned) and names.is_dispatcher(cx, entity)
        static = is_dispatcher or isinstance(entity, Package | Partial | Applied)
    if not (static or isinstance(entity, Definition)):
        return False
    variable, span = variables.variable_for(cx, target.id), cx.span(target)
    if isinstance(_hint(cx, target, node), types.FunctionType | types.UnionType):
        return False
    if static:
        variables.bind(cx, variable, Binding(ERROR, ERROR, span, cx.depth, meaning=entity))
    else:
        variables.assign(cx, variable, cx.expression(node), span, entity)
    return True


@rule(STATEMENTS, ast.AnnAssign)
def _annotated(cx: Context, node: ast.AnnAssign) -> None:
    if names.path_of(cx, node.annotation) == "typing.Final" and node.value:
        assign(cx, node.target, cx.expression(node.value))
    else:
        _declare(cx, node.target, typing_forms.annotation(cx, node.annotation), node.value)


def _declare(cx: Context, target: ast.expr, written: ir.Annotation, node: ast.expr | None) -> None:
    declared, span = erased(written.type), cx.span(target)
    if node is None:
        if isinstance(target, ast.Name) and (variable := variables.variable_for(cx, target.id)) not in cx.flow.bindings:
            cx.flow.set(variable, Binding(declared, declared, span, cx.depth, problem="declared", origin="annotated"))
        return
    origin = Label(written.span, "declared here")
    value = conversion.coerce(
        cx, cx.expression(node, declared), declared, "assignment-type", f"`{span.text[:40]}`", origin
    )
    if isinstance(target, ast.Name):
        variable = variables.variable_for(cx, target.id)
        value = variables.fitted(cx, variable, value) if variable in cx.pinned else value
        cx.body.append(ir.Assign(value.span, variable, value, written, span))
        variables.declare(cx, variable, declared, value, span)
    elif isinstance(target, ast.Attribute):
        if cx.owner and _holder(cx, target):
            cx.owner.with_shapes(target.attr, written)
        if declared is not written.type:  # It has shapes, which hold here as they would for a variable.
            cx.body.append(ir.Assign(value.span, variable := ir.Variable(""), value, written, span))
            value = ir.Load(value.type, value.span, variable)
        objects.set_attribute(cx, cx.expression(target.value), target.attr, value, span, written)
    else:
        assign(cx, target, value)


@rule(STATEMENTS, newer_nodes.TypeAlias)
def _type_alias(cx: Context, node: Any) -> None:
    typing_forms.refuse_type_parameters(cx, node, "a generic alias inside a function")
    binding = Binding(ERROR, ERROR, cx.span(node.name), cx.depth, meaning=typing_forms.annotation(cx, node.value).type)
    variables.bind(cx, variables.variable_for(cx, node.name.id), binding)


@rule(STATEMENTS, ast.AugAssign)
def _augmented(cx: Context, node: ast.AugAssign) -> None:
    target, span = node.target, cx.span(node)

    def updated(current: ir.Expression) -> ir.Expression:
        operand = cx.expression(node.value, current.type if current.type.parts else None)
        if operand.type is ERROR:  # The update is dropped, and the shape pass must know that there was one.
            cx.evaluate(after([ir.Evaluate(operand.span, operand)], failed(operand.span)))
        return arithmetic.in_place(cx, type(node.op), current, operand, span)

    if isinstance(target, ast.Name):
        current = cx.expression(target)
        found = names.local_owner(cx, target.id)
        if current.type is not ERROR and (found is None or cx.scopes[0].get(target.id) is not found[1]):
            help = "declare it `nonlocal`" if found else "pass it in, and return its new value"
            current = cx.report("read-only", f"`{target.id}` is not a variable of this function", target, help=help)
        value = updated(current)
        # A failed update leaves the variable as it was, so that its other uses are still checked.
        assign(cx, target, current if value.type is ERROR and current.type is not types.INT else value)
        return
    owner = cx.expression(target.value)
    owner = owner if isinstance(owner, ir.Load) else held(owner, cx.body)
    if isinstance(target, ast.Attribute):
        place = cx.span(target)
        current = atoms.attribute(cx, owner, target.attr, place) or atoms.report_missing(cx, owner, target.attr, place)
        if current.type is not ERROR:
            objects.set_attribute(cx, owner, target.attr, updated(current), place)
        else:
            updated(current)
        return
    items = [subscripts.reusable(item, cx.body) for item in subscripts.indices(cx, owner, target.slice)]
    current = subscripts.get_item(cx, owner, items, cx.span(target))
    value = updated(current)
    is_view = all(isinstance(item, ir.Slice) or item.type in (types.INT, types.NONE, types.ANY) for item in items)
    if owner.type is TENSOR and is_view and not isinstance(node.op, ast.MatMult):
        cx.evaluate(value)
    elif current.type is not ERROR:
        subscripts.set_item(cx, owner, items, value, cx.span(target))


@rule(EXPRESSIONS, ast.NamedExpr)
def _walrus(cx: Context, node: ast.NamedExpr, expected: Type | None) -> ir.Expression:
    name, span = node.target.id, cx.span(node.target)
    if cx.function.generator and cx.outer and names.local_owner(cx.outer, name):
        return cx.unsupported("`:=` on an outer variable in a generator expression", node)
    value, variable = cx.expression(node.value, expected), variables.variable_for(cx, name, scope=0)
    body = cx.collect(lambda: variables.assign(cx, variable, value, span))
    return failed(span) if value.type is ERROR else after(body, variables.load(cx, variable, span))


@rule(STATEMENTS, ast.Delete)
def _delete(cx: Context, node: ast.Delete) -> None:
    waiting = node.targets[::-1]
    while waiting:
        target = waiting.pop()
        span = cx.span(target)
        if isinstance(target, ast.Tuple | ast.List):
            waiting += target.elts[::-1]
        elif isinstance(target, ast.Subscript):
            owner = cx.expression(target.value)
            subscripts.delete_item(cx, owner, subscripts.indices(cx, owner, target.slice), span)
        elif not isinstance(target, ast.Name):
            cx.unsupported("deleting an attribute", target)
        elif cx.expression(target).type is not ERROR:
            variable = variables.variable_for(cx, target.id)
            if variable in cx.pinned:
                cx.unsupported("deleting a variable that a nested function shares", target)
            cx.body.append(ir.Assign(span, variable, ir.Constant(types.NONE, span, None)))
            variables.bind(cx, variable, Binding(ERROR, ERROR, span, problem="deleted"))


@rule(STATEMENTS, ast.Import, ast.ImportFrom)
def _import(cx: Context, node: ast.Import | ast.ImportFrom) -> None:
    for name, imported in imports(node):
        binding = Binding(ERROR, ERROR, cx.span(node), cx.depth, meaning=names.follow(cx, cx.module, imported))
        variables.bind(cx, variables.variable_for(cx, name), binding)
