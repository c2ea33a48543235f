"""The class of a built object: the type of each of its attributes, and which of them are known before the run."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

from ndscript.frontend import ir
from ndscript.frontend.checker import typing_forms
from ndscript.frontend.checker.context import LITERAL_TYPES, BaseSession
from ndscript.frontend.checker.definitions import ClassInfo, name_span
from ndscript.frontend.checker.evaluated import definition_of
from ndscript.frontend.constants import Device
from ndscript.frontend.evaluator.values import (
    BoundMethod,
    Class,
    Function,
    Instance,
    Property,
    Record,
    Tensor,
    TorchName,
    Unknown,
)
from ndscript.frontend.models import overrides
from ndscript.frontend.source import Span
from ndscript.frontend.syntax import walk
from ndscript.typesys import types
from ndscript.typesys.relations import is_subtype, join
from ndscript.typesys.shapes.facts import ANY_SHAPE, Fact, Items, TensorFact
from ndscript.typesys.symbolic import UNKNOWN
from ndscript.typesys.types import ERROR, NONE, TENSOR, ClassType, Type

CALLABLES = (Function, TorchName, BoundMethod, Class, partial)
CONTAINERS = ("Sequential", "ModuleList", "ModuleDict", "ParameterList", "ParameterDict")
_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", *overrides.LOADING_HOOKS)
_BOOKKEEPING = (*_REGISTRIES, "_non_persistent_buffers_set", *_HOOKS)
_MOST_DEPTH = 40


class Unusable(NamedTuple):
    """An attribute that a script has no type for. That is an error only where a method reads it."""

    reason: str
    help: str = ""


class _NoTypeError(Exception):
    pass


def attributes_of(instance: Instance) -> dict[str, Any]:
    """With its parameters, buffers and submodules, each kind in its own order."""
    own = instance.attributes
    if not instance.cls.is_module:
        return own
    found = {name: value for name, value in own.items() if name not in _BOOKKEEPING}
    for registry in (own.get(name) for name in _REGISTRIES):
        found |= registry if type(registry) is dict else {}
    return found


def is_immutable(value: Any) -> bool:
    return (
        type(value) in LITERAL_TYPES
        or type(value) is Device
        or (type(value) is tuple and all(map(is_immutable, value)))
    )


def _about_attributes(method: Any) -> list[ast.AST]:
    """Its attributes and assignments. It keeps them, since each subclass and each file that imports it asks again."""
    if not hasattr(method, "about_attributes"):
        kinds = (ast.Attribute, ast.Assign, ast.AnnAssign)
        method.about_attributes = [node for node in walk(method) if type(node) in kinds]
    return method.about_attributes  # type: ignore[no-any-return]


def _assigned_by_calls(methods: list[ast.FunctionDef], is_module: bool) -> Iterator[str]:
    """The attributes that `forward`, an exported method, or any that those mention may assign."""

    def is_entry(method: ast.FunctionDef) -> bool:
        is_exported = any(getattr(mark, "attr", getattr(mark, "id", "")) == "export" for mark in method.decorator_list)
        return is_exported or method.name == "forward" or not (is_module or method.name.endswith("init__"))

    reached = list(filter(is_entry, methods))
    for method in reached:
        for node in (node for node in _about_attributes(method) if isinstance(node, ast.Attribute)):
            reached += [other for other in methods if other.name == node.attr and other not in reached]
            if isinstance(node.ctx, ast.Store):
                yield node.attr


class Written:
    """What the text of a class and of its bases says of its attributes."""

    def __init__(self, session: BaseSession, cls: Class) -> None:
        self._session, self._cls = session, cls
        listed = (base.namespace.get("__constants__") for base in cls.mro)
        self.final = {name for names in listed if isinstance(names, list | tuple | set) for name in names}
        self._annotations: dict[str, tuple[Class, ast.expr]] = {}
        methods: list[ast.FunctionDef] = []
        for base in reversed(cls.mro):
            for statement in base.node.body if base.node else ():
                if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                    self._annotate(base, statement.target.id, statement.annotation)
                elif isinstance(statement, ast.FunctionDef) and not base.module.source.built_in:
                    methods.append(statement)
                    self._read_annotations(base, statement)
        self.assigned = {"training", *_assigned_by_calls(methods, cls.is_module)}

    def _read_annotations(self, base: Class, method: ast.FunctionDef) -> None:
        for node in _about_attributes(method):
            match node:
                case ast.AnnAssign(ast.Attribute(ast.Name("self"), name), written):
                    self._annotate(base, name, written)
                case ast.Assign(
                    [ast.Attribute(ast.Name("self"), name)], ast.Call(ast.Attribute(_, form), [one, other])
                ):
                    if form in ("annotate", "Attribute"):
                        self._annotate(base, name, one if form == "annotate" else other)

    def _annotate(self, base: Class, name: str, written: ast.expr) -> None:
        head = written.value if isinstance(written, ast.Subscript) else written
        if getattr(head, "id", getattr(head, "attr", "")) == "Final":
            self.final.add(name)
        self._annotations[name] = base, written

    def type_of(self, name: str) -> Type | None:
        """None unless it is annotated with a type of scripts."""
        if name not in self._annotations:
            return None
        base, written = self._annotations[name]
        cx = self._session.top_level(base.module)
        known, cx.diagnostics = len(self._session.infos), []
        names = (node for node in walk(written) if isinstance(node, ast.Name))
        if any(not _is_of_typing(cx, node) for node in names):
            return None
        found = typing_forms.plain_type(cx, written)
        return None if cx.diagnostics or found is types.ANY or len(self._session.infos) > known else found


def _is_of_typing(cx: Any, node: ast.Name) -> bool:
    """A class of the user's may be any Python, so its mention must not have it checked as a script."""
    return not isinstance(getattr(cx.session.global_name(cx, node.id), "node", None), ast.ClassDef)


class ConcreteClass(ClassInfo):
    type: ClassType

    def __init__(self, instance: Instance, written: Written, origin: str) -> None:
        cls = instance.cls
        span = name_span(cls.module, cls.node) if cls.node else Span(cls.module.source, 1, 0, 1, 0)
        home = cls.module.path.stem if cls.module.path else "__main__"
        super().__init__(ClassType(f"{home}.{cls.name}"), cls.module, span, f"{home}.{cls.name}#{origin}")
        self.final = True
        self.instance, self.cls, self.written = instance, cls, written
        self.values = attributes_of(instance)
        self.unusable: dict[str, Unusable] = {}
        self.children: dict[str, ConcreteClass] = {}
        self.is_open = instance.is_open or any(base.is_open for base in cls.mro)
        self.is_open |= cls.is_module and any(type(instance.attributes.get(name)) is not dict for name in _REGISTRIES)

    @property
    def built(self) -> ir.Built:
        assert self.code.built
        return self.code.built

    def inherited(self, name: str, after: Class | None = None) -> Any:
        """Raises `KeyError`."""
        bases = self.cls.mro[self.cls.mro.index(after) + 1 :] if after else self.cls.mro
        for base in bases:
            if name in base.namespace:
                return base.namespace[name]
        raise KeyError(name)

    @cached_property
    def members(self) -> dict[str, Any]:
        return {name: value for base in reversed(self.cls.mro) for name, value in base.namespace.items()}

    def member_names(self) -> set[str]:
        return {name for name in (*self.values, *self.members) if not name.startswith("__")}

    @property
    def items(self) -> list[str]:
        """The names of a container's members, in order."""
        registry = "_parameters" if self.built.container.startswith("Parameter") else "_modules"
        found = self.instance.attributes.get(registry)
        return list(found) if type(found) is dict else []


class ConcreteClasses:
    """Gives objects their classes. Two share one if the values of all but their tensors' elements are equal."""

    def __init__(self, session: BaseSession, origin: str) -> None:
        self._session, self._origin = session, origin
        self._of_objects: dict[Instance, ConcreteClass | None] = {}  # None while its attributes are being typed.
        self._shared: dict[Hashable, ConcreteClass] = {}
        self._written: dict[Class, Written] = {}

    def of(self, instance: Instance, depth: int = 0) -> ConcreteClass:
        if instance not in self._of_objects:
            self._of_objects[instance] = None
            self._of_objects[instance] = self._concrete(instance, depth)
        if (found := self._of_objects[instance]) is None:
            raise _NoTypeError(Unusable("it leads back to an object that holds this one"))
        return found

    def _concrete(self, instance: Instance, depth: int) -> ConcreteClass:
        cls = instance.cls
        if cls not in self._written:
            self._written[cls] = Written(self._session, cls)
        info = ConcreteClass(instance, self._written[cls], f"{self._origin}.{len(self._of_objects)}")
        for name, value in info.values.items():
            try:
                if not isinstance(value, CALLABLES):
                    info.type.attributes[name] = self._attribute_type(info, name, value, depth)
            except _NoTypeError as error:
                info.unusable[name] = error.args[0]
            if (child := self._session.infos.get(info.type.attributes.get(name, NONE))) and type(
                child
            ) is ConcreteClass:
                info.children[name] = child
        info.code.built = _built(info)
        told = (info.type.attributes.get(name) for name in info.values)
        key = cls, info.is_open, *zip(info.values, told, map(_key, info.values.values())), *info.built.transient
        key += (len(info.built.parameters), len(info.built.buffers), *info.built.loaders, info.built.hooked)
        key += tuple(bool(instance.attributes.get(name)) for name in _HOOKS)
        if self._shared.setdefault(key, info) is info:
            self._session.infos[info.type], self._session.program.classes[info.type] = info, info.code
        return self._shared[key]

    def _attribute_type(self, info: ConcreteClass, name: str, value: Any, depth: int) -> Type:
        hint = None if type(value) is Instance else info.written.type_of(name)
        found = self.type_of(value, hint, depth + 1)
        if found is ERROR or name in info.written.final:
            return found
        if hint and (is_subtype(found, hint) or (found is types.INT and hint is types.FLOAT)):
            return hint
        return types.OptionalType(TENSOR) if found is NONE and name in info.written.assigned else found

    def type_of(self, value: Any, hint: Type | None = None, depth: int = 0) -> Type:
        kind = type(value)
        if kind is Unknown:
            return ERROR
        if kind in LITERAL_TYPES and not (kind is int and value.bit_length() > 63):
            return LITERAL_TYPES[kind]
        if kind is Device or (kind is Tensor and not value.is_numpy):
            return types.DEVICE if kind is Device else TENSOR
        if depth > _MOST_DEPTH:
            raise _NoTypeError(Unusable("it is nested too deeply"))
        if kind is Instance and value.cls.kind != "enum":
            return self.of(value, depth).type
        if kind in (Instance, Record) and (info := self._session.class_named(definition_of(self._session, value.cls))):
            return info.type
        if isinstance(value, tuple | list | set | dict):
            return self._container_type(value, hint, depth + 1)
        what = "a numpy array" if kind is Tensor else "a function" if isinstance(value, CALLABLES) else "a value"
        raise _NoTypeError(Unusable(f"it holds {what} that a script has no type for"))

    def _container_type(self, value: Any, hint: Type | None, depth: int) -> Type:
        items = list(value.values() if isinstance(value, dict) else value)
        if any(type(item) is Instance and item.cls.is_module for item in items):
            wanted = "ModuleDict" if isinstance(value, dict) else "ModuleList"
            reason = f"it is a plain {type(value).__name__} of modules, which are then no part of the model"
            raise _NoTypeError(Unusable(reason, f"make it an `nn.{wanted}`"))
        kind: Any = next(found for python, found in _CONTAINER_TYPES.items() if isinstance(value, python))
        hints: Any = next((part.parts for part in types.members_of(hint or NONE) if type(part) is kind), ())

        def joined(listed: list[Any], wanted: Type | None, empty: Type) -> Type:
            found = dict.fromkeys(self.type_of(item, wanted, depth) for item in listed)
            if wanted and all(is_subtype(part, wanted) or (part, wanted) == (types.INT, types.FLOAT) for part in found):
                return wanted
            return types.FLOAT if found.keys() == {types.INT, types.FLOAT} else reduce(join, found or [empty])

        if kind is types.TupleType:
            hints = hints if len(hints) == len(items) else [None] * len(items)
            parts = [joined([item], part, NONE) for item, part in zip(items, hints)]
            return ERROR if ERROR in parts else types.TupleType(parts)
        parts = [joined(list(value), hints[0] if hints else None, types.STR)] if kind is types.DictType else []
        parts.append(joined(items, hints[-1] if hints else None, TENSOR))
        return ERROR if ERROR in parts or any(type(item) is Unknown for item in items) else kind(*parts)


_CONTAINER_TYPES = {tuple: types.TupleType, list: types.ListType, set: types.SetType, dict: types.DictType}


def _key(value: Any, depth: int = 0) -> Hashable:
    """What the check may depend on, besides the type."""
    if type(value) is Tensor:
        return value.dtype, value.shape
    if isinstance(value, partial):
        return value.func, _key(value.args, depth + 1), _key(tuple(value.keywords.items()), depth + 1)
    if isinstance(value, CALLABLES):
        return value
    if isinstance(value, tuple | list) and depth < _MOST_DEPTH:
        return tuple(_key(item, depth + 1) for item in value)
    return repr(value) if is_immutable(value) else None


def _fact(value: Any) -> Fact:
    if type(value) is Tensor:
        sizes = ANY_SHAPE if value.shape is None else tuple(UNKNOWN if size is None else size for size in value.shape)
        return TensorFact(value.dtype, sizes)
    if type(value) is tuple:
        return Items(tuple(map(_fact, value)))
    return (
        int(value) if isinstance(value, int) and type(value) is not bool else value if is_immutable(value) else UNKNOWN
    )


def _registered(info: ConcreteClass, registry: str) -> Iterator[str]:
    found = info.instance.attributes.get(registry) if info.cls.is_module else None
    return (name for name in (found if isinstance(found, dict | set) else ()) if name in info.type.attributes)


def _built(info: ConcreteClass) -> ir.Built:
    bases = (base.name for base in info.cls.mro if base.module.source.built_in)
    steady = {name: value for name, value in info.values.items() if name not in info.written.assigned}
    own = (
        base.namespace.items()
        for base in info.cls.mro
        if not base.module.source.built_in or "forward" in base.namespace
    )
    return ir.Built(
        info.cls.is_module,
        next((name for name in bases if name in CONTAINERS), ""),
        list(_registered(info, "_parameters")),
        list(_registered(info, "_buffers")),
        sorted(_registered(info, "_non_persistent_buffers_set")),
        [
            f"get {name}" if type(member) is Property else name
            for members in own
            for name, member in members
            if isinstance(member, Function | Property) and (name == "forward" or not _owner_is_built_in(member))
        ],
        {name: fact for name, value in steady.items() if (fact := _fact(value)) is not UNKNOWN},
        info.instance.made_at,
        "\n".join(info.cls.module.source.lines[node.lineno - 1 : node.end_lineno]) if (node := info.cls.node) else "",
        {name for name in info.written.final if is_immutable(info.values.get(name, ...)) and name != "training"},
        has_backward_hooks=bool(info.instance.attributes.get("_backward_hooks")),
        hooked=tuple(name for name, value in info.values.items() if type(value) is Tensor and value.has_hooks),
        loaders=overrides.loaders_of(info.instance),
    )


def _owner_is_built_in(member: Function | Property) -> bool:
    return isinstance(member, Function) and member.module.source.built_in
