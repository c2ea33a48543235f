"""What a program's classes say of shapes: the annotations of fields and attributes, and which method a call reaches."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.ir_walk import walk
from ndscript.typesys.relations import without
from ndscript.typesys.types import NONE, ClassType, NamedTupleType, Type


class Member(NamedTuple):
    """A field or an attribute. Without an annotation, it holds an object that has shapes of its own."""

    type: Type
    annotation: ir.Annotation | None


def is_constructor(function: ir.Function) -> bool:
    return function.name.endswith(".__init__") and bool(function.parameters)


def variable_of(node: ir.Expression) -> ir.Variable | None:
    while isinstance(node, ir.Cast):
        node = node.value
    return node.variable if isinstance(node, ir.Load) else None


class Classes:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._calls: dict[ir.MethodCall, ir.Call | None] = {}
        self.members: dict[Type, dict[str, Member]] = {}  # Only the types, and the members, that lead to a shape.
        if any(code.annotations for code in program.classes.values()):
            self._find_members()

    def built(self, type_: Type) -> ir.Built | None:
        code = self._program.classes.get(type_)
        return code.built if code else None

    def receiver_of(self, function: ir.Function) -> ir.Built | None:
        """For a method of a built object, which knows the shapes of its weights."""
        return self.built(function.parameters[0].type) if function.parameters else None

    def _find_members(self) -> None:
        declared = {type_: self._declared(type_) for type_ in self._program.classes}
        holders: dict[Type, list[tuple[Type, str]]] = {}
        found: list[tuple[Type, str]] = []
        for type_, members in declared.items():
            for name, member in members.items():
                listed = found if member.annotation else holders.setdefault(without(member.type, NONE), [])
                listed.append((type_, name))
        for type_, name in found:
            self.members.setdefault(type_, {})[name] = declared[type_][name]
            found += holders.pop(type_, ())

    def _declared(self, type_: Type) -> dict[str, Member]:
        owners = type_.lineage[::-1] if isinstance(type_, ClassType) else [type_]
        types: dict[str, Type] = dict(type_.fields) if isinstance(type_, NamedTupleType) else {}
        annotations: dict[str, ir.Annotation] = {}
        for owner in owners:
            types |= owner.attributes if isinstance(owner, ClassType) else {}
            annotations |= self._program.classes[owner].annotations if owner in self._program.classes else {}
        return {name: Member(held, annotations.get(name)) for name, held in types.items()}

    @cached_property
    def reassigned(self) -> set[str]:
        """The attributes that are assigned other than by the `__init__` of their object."""
        names, functions = set[str](), list(self._program.functions)
        for function in functions:
            constructed = function.parameters[0].variable if is_constructor(function) else None
            for node in walk(function.body):
                if isinstance(node, ir.FunctionValue) and node.function.nested:
                    functions.append(node.function)
                elif isinstance(node, ir.SetAttribute) and not (constructed and variable_of(node.owner) is constructed):
                    names.add(node.name)
        return names

    @cached_property
    def _overridden(self) -> set[tuple[Type, str]]:
        return {
            (base, name)
            for type_, code in self._program.classes.items()
            for base in (type_.lineage[1:] if isinstance(type_, ClassType) else ())
            for name in code.methods
        }

    def resolved(self, node: ir.MethodCall) -> ir.Call | None:
        """The call of the one method that `node` can reach. One that only raises is there to be overridden."""
        if node not in self._calls:
            receiver, classes = node.arguments[0].type, self._program.classes
            is_known = isinstance(receiver, ClassType) and (receiver, node.name) not in self._overridden
            owners = receiver.lineage if is_known and isinstance(receiver, ClassType) else []
            methods = (classes[owner].methods.get(node.name) for owner in owners if owner in classes)
            method = next(filter(None, methods), None)
            if method and method.body and not isinstance(method.body[0], ir.Raise):
                self._calls[node] = ir.Call(node.type, node.span, method, node.arguments)
        return self._calls.setdefault(node, None)
