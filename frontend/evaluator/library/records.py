"""`dataclasses`. The functions that only read the fields are in `dataclasses.script`."""

from __future__ import annotations

import ast
from typing import Any

from ndscript.frontend.evaluator.attributes import get_attribute
from ndscript.frontend.evaluator.calls import bind
from ndscript.frontend.evaluator.classes import choose_identity
from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, View, class_member
from ndscript.frontend.evaluator.machine import Machine
from ndscript.frontend.evaluator.objects import set_attribute, store_attribute
from ndscript.frontend.evaluator.operations import ANY_TYPE, as_key, known, special
from ndscript.frontend.evaluator.operators import MIRRORED, compare
from ndscript.frontend.evaluator.text import joined, shown
from ndscript.frontend.evaluator.values import Class, Function, Instance

MISSING = Library("dataclasses.MISSING")
_FIELD = {"default": MISSING, "default_factory": MISSING, "init": True, "repr": True, "compare": True, "type": ANY_TYPE}


def _field(machine: Machine, **options: Any) -> View:
    return View("field", _FIELD | {"metadata": {}} | options)


def _outermost(annotation: ast.expr) -> str:
    if isinstance(annotation, ast.Constant):
        return str(annotation.value).partition("[")[0].rpartition(".")[2]
    node = annotation.value if isinstance(annotation, ast.Subscript) else annotation
    return str(getattr(node, "id", getattr(node, "attr", "")))


def _collect(machine: Machine, cls: Class, kw_only: bool) -> dict[str, View]:
    fields: dict[str, View] = {}
    for base in cls.mro[:0:-1]:
        fields |= base.namespace.get("__dataclass_fields__", {})
    for name, annotation in cls.annotations.items():
        marker = _outermost(annotation)
        kw_only |= marker == "KW_ONLY"
        if marker in ("KW_ONLY", "ClassVar"):
            continue
        given = class_member(cls, name)
        if type(given) is View and given.name == "field":
            fields[name] = given
            cls.namespace[name] = given.members["default"]
            if given.members["default"] is MISSING:
                del cls.namespace[name]
        else:
            fields[name] = _field(machine, default=MISSING if given is ABSENT else given)
        fields[name].members |= {"name": name, "is_stored": marker != "InitVar"}
        fields[name].members.setdefault("kw_only", kw_only)
    return fields


def _initialiser(cls: Class, fields: list[dict[str, Any]], is_frozen: bool) -> Native:
    taken = [field for field in fields if field["init"]]
    parameters = [
        [ast.arg(field["name"]) for field in taken if bool(field["kw_only"]) is only] for only in (False, True)
    ]
    arguments = ast.arguments([], [ast.arg("self"), *parameters[0]], None, parameters[1], [], None, [])
    header = Function(ast.FunctionDef("__init__", arguments, [], [], None, None), cls.module, cls.position, None, cls)
    for field in taken:
        if field["default"] is not MISSING or field["default_factory"] is not MISSING:
            header.defaults[field["name"]] = field["default"]

    def initialise(machine: Machine, /, *positional: Any, **named: Any) -> None:
        given, passed = bind(header, positional, named), []
        machine.step(len(fields))
        for field in fields:
            value = given.get(field["name"], field["default"])
            if value is MISSING and field["default_factory"] is not MISSING:
                value = machine.apply(field["default_factory"])
            if not field["is_stored"]:
                passed.append(value)
            elif value is not MISSING:
                (store_attribute if is_frozen else set_attribute)(machine, given["self"], field["name"], value)
        if class_member(positional[0].cls, "__post_init__") is not ABSENT:
            special(machine, positional[0], "__post_init__", *passed)

    return Native("__init__", initialise, takes_unknown=True, is_method=True, header=header)


def _dataclass(machine: Machine, cls: Any = None, /, **options: Any) -> Any:
    if cls is None:
        return Native("dataclass", lambda _, cls: _dataclass(machine, cls, **options))
    if type(cls) is not Class:
        raise TypeError("dataclass() takes a class")
    cls.namespace["__dataclass_fields__"] = _collect(machine, cls, bool(options.get("kw_only")))
    fields = [field.members for field in cls.namespace["__dataclass_fields__"].values()]

    def values(owner: Any, flag: str) -> dict[str, Any]:
        return {f["name"]: get_attribute(machine, owner, f["name"]) for f in fields if f[flag] and f["is_stored"]}

    def comparing(name: str) -> Any:
        def method(_: Machine, left: Any, right: Any) -> Any:
            if type(right) is not Instance or right.cls is not left.cls:
                return NotImplemented
            return compare(machine, name, *(tuple(values(side, "compare").values()) for side in (left, right)))

        return method

    def show(_: Machine, owner: Instance) -> str:
        parts = [f"{name}={shown(machine, value)}" for name, value in values(owner, "repr").items()]
        return f"{owner.cls.name}({joined(machine, ', ', parts)})"

    def refuse(_: Machine, owner: Any, name: str, value: Any) -> None:
        raise AttributeError(f"cannot assign to field '{known(name)}'")

    methods: dict[str, Any] = {"__repr__": show} if options.get("repr", True) else {}
    compared = [*["eq"] * bool(options.get("eq", True)), *list(MIRRORED)[2:] * bool(options.get("order"))]
    methods |= {f"__{name}__": comparing(name) for name in compared}
    if is_frozen := bool(options.get("frozen")):
        methods["__setattr__"] = refuse
    if (is_frozen and "__eq__" in methods) or options.get("unsafe_hash"):
        methods["__hash__"] = lambda _, owner: hash(as_key(machine, tuple(values(owner, "compare").values())))
    for name, method in methods.items():
        cls.namespace.setdefault(name, Native(name, method, is_method=True))
    if options.get("init", True):
        cls.namespace.setdefault("__init__", _initialiser(cls, fields, is_frozen))
    cls.namespace.setdefault("__match_args__", tuple(f["name"] for f in fields if f["init"] and not f["kw_only"]))
    defaults = {"init": True, "repr": True, "eq": True, "order": False, "frozen": False}
    cls.namespace["__dataclass_params__"] = View("options", defaults | options)
    choose_identity(machine, cls)
    return cls


NAMES: dict[str, Any] = {
    "dataclasses.dataclass": Native("dataclass", _dataclass),
    "dataclasses.field": Native("field", _field, takes_unknown=True),
    "dataclasses.MISSING": MISSING,
    "dataclasses.FrozenInstanceError": AttributeError,
    **dict.fromkeys(["dataclasses.InitVar", "dataclasses.KW_ONLY"], ANY_TYPE),
}
