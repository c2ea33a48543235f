"""The smaller modules: copying, signatures, imports by name, and what only reports and so does nothing here."""

from __future__ import annotations

import ast
import copy
import keyword
import os
import sys
from collections import OrderedDict, defaultdict, deque
from typing import Any

from ndscript.frontend.evaluator.classes import AUTO, NAMED_TUPLE, add_fields, begin_class
from ndscript.frontend.evaluator.imports import imported
from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, Partial, View, class_member
from ndscript.frontend.evaluator.library.markers import UNCHANGED, constant
from ndscript.frontend.evaluator.machine import Machine, RaisedError, Undecided
from ndscript.frontend.evaluator.operations import known, listed, special
from ndscript.frontend.evaluator.values import BoundMethod, Class, Function, Instance, Record, Tensor
from ndscript.frontend.modules.index import Imported


def _copied(machine: Machine, value: Any, memo: dict[int, Any] | None) -> Any:
    """Deeply, if there is a `memo`."""

    def inner(item: Any) -> Any:
        return item if memo is None else _copied(machine, item, memo)

    def noted(result: Any) -> Any:
        if memo is not None:
            memo[id(value)] = value, result
        return result

    machine.step()
    kind = type(value)
    if memo and id(value) in memo:
        return memo[id(value)][1]
    if id(value) in machine.vague:
        return machine.vague[id(value)][1]
    if kind is Tensor:
        return noted(copy.copy(value) if memo is None else machine.tensors.copy(value))
    if kind is Instance and value.cls.kind != "enum":
        if class_member(value.cls, hook := "__copy__" if memo is None else "__deepcopy__") is not ABSENT:
            return noted(special(machine, value, hook, *([] if memo is None else [{}])))
        result = noted(Instance(value.cls, {}, value.made_at, value.is_open, copy.copy(value.payload)))
        machine.reserve(len(value.attributes) + 8, 40)
        result.attributes = {name: inner(item) for name, item in value.attributes.items()}
        result.payload = _copied(machine, value.payload, memo)
        return result
    if kind in (dict, defaultdict, list, deque, set):
        result = noted(machine.copy_of(value))
        for key in () if kind is set else list(value) if isinstance(value, dict) else range(len(value)):
            result[key] = inner(value[key])
        return result
    if kind is tuple or kind is Record:
        result = noted(kind([inner(item) for item in value]))
        if kind is Record:
            result.cls = value.cls
        return result
    if kind is Partial:
        return Partial.of(inner(value.func), *inner(value.args), **inner(value.keywords))
    return BoundMethod(value.function, inner(value.receiver)) if kind is BoundMethod else value


def _namedtuple(
    machine: Machine, typename: str, field_names: Any, *, defaults: Any = None, module: Any = None
) -> Class:
    names = field_names.replace(",", " ").split() if isinstance(field_names, str) else listed(machine, field_names)
    machine.reserve(len(names), 512)
    cls = begin_class(machine, machine.frames[-1], str.__str__(typename), None, [NAMED_TUPLE])
    fields = tuple(str.__str__(known(name)) for name in names)
    add_fields(cls, fields, dict(zip(fields[::-1], listed(machine, defaults or ())[::-1])))
    return cls


def _parameters(machine: Machine, callee: Any) -> list[Any]:
    """The name, the kind as `inspect` numbers it, and the default, in a tuple that is empty if there is none."""
    machine.step()
    kind = type(known(callee))
    if kind is Native and callee.header:
        return _parameters(machine, callee.header)
    if kind is Function:
        if "__wrapped__" in callee.attributes:
            return _parameters(machine, callee.attributes["__wrapped__"])
        header: ast.arguments = callee.node.args
        groups: list[Any] = [header.posonlyargs, header.args, [header.vararg], header.kwonlyargs, [header.kwarg]]
        names = [(item.arg, number) for number, group in enumerate(groups) for item in group if item]
        return [(name, number, (callee.defaults[name],) if name in callee.defaults else ()) for name, number in names]
    if kind is Partial:
        rows = _parameters(machine, callee.func)
        rows = [row for index, row in enumerate(rows) if index >= len(callee.args) or row[1] > 1]
        return [
            (name, 3, (callee.keywords[name],)) if name in callee.keywords else (name, *rest) for name, *rest in rows
        ]
    if kind is BoundMethod:
        method = callee.function
    elif kind is Class and not callee.is_open:
        if (method := class_member(callee, "__init__")) is ABSENT:
            return []
    elif kind is not Instance or (method := class_member(callee.cls, "__call__")) is ABSENT:
        raise Undecided(machine.unknown("its signature is not known"))
    rows = _parameters(machine, method)
    return rows[1:] if rows and rows[0][1] < 2 else rows


def _import_module(machine: Machine, name: str, package: Any = None) -> Any:
    if level := len(name) - len(str.lstrip(name, ".")):
        name = ".".join(filter(None, [str.rsplit(package, ".", level - 1)[0], name[level:]]))
    return imported(machine, machine.frames[-1].module, Imported(name, 0, None), machine.here(), machine.handlers > 0)


def _find_spec(machine: Machine, name: str, package: Any = None) -> View | None:
    found = machine.import_module(machine.frames[-1].module, str.__str__(name))
    return found and View("spec", {"name": name})


def _unset(answer: Any) -> Native:
    """No variable's value is ever read. A file on disk, which may have switches, learns only that one is not set."""

    def read(machine: Machine, name: str, default: Any = answer) -> Any:
        if answer is ABSENT or not (machine.main and machine.main.path) or name in os.environ:
            return machine.unknown("the environment is out of reach")
        return default

    return Native("environ", read)


def _throw(machine: Machine, generator: Any, error: Any) -> bool:
    """Raises `error` where the generator waits. True if it has dealt with it."""
    try:
        generator.send(RaisedError(error, machine.trace()))
    except StopIteration:
        return True
    except RaisedError as raised:
        if raised.value is not error:
            raise
    return False


_NOTHING = constant(None)
_LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50}
_REPORTS = "debug info warn warning warning_once error exception critical log setLevel addHandler basicConfig".split()
_LOGGER = View("logger", dict.fromkeys(_REPORTS, _NOTHING) | {"isEnabledFor": constant(False)})
NAMES: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
    "collections.deque": deque,
    "collections.namedtuple": Native("namedtuple", _namedtuple),
    "contextlib._throw": Native("throw", _throw),
    "copy.copy": Native("copy", lambda machine, value: _copied(machine, value, None)),
    "copy.deepcopy": Native("deepcopy", lambda machine, value, memo=None: _copied(machine, value, {})),
    "enum.auto": constant(AUTO),
    **dict.fromkeys(["enum.EnumMeta", "enum.EnumType"], Library("enum.EnumMeta")),
    "functools.partial": Partial,
    "importlib.import_module": Native("import_module", _import_module),
    "importlib.util.find_spec": Native("find_spec", _find_spec),
    "inspect._parameters": Native("parameters", _parameters),
    "keyword.iskeyword": Native("iskeyword", lambda _, word: keyword.iskeyword(str.__str__(word))),
    "logging.getLogger": constant(_LOGGER),
    "os.environ": View("environ", {"__contains__": _unset(False), "get": _unset(None), "__getitem__": _unset(ABSENT)}),
    "os.getenv": _unset(None),
    "sys.modules": View("modules", dict.fromkeys(["__getitem__", "get"], Native("modules", _import_module))),
    "sys._unknown": Native("unknown", lambda machine: machine.unknown("it depends on the program's input")),
    "sys._version": tuple(sys.version_info),
    "types.NoneType": type(None),
    "types.LambdaType": Library("types.FunctionType"),
    "typing.cast": Native("cast", lambda _, kind, value: value, takes_unknown=True),
    "typing.NewType": constant(Native("NewType", lambda _, value: value)),
    "warnings.catch_warnings": UNCHANGED,
    **{f"logging.{name}": level for name, level in _LEVELS.items()},
    **{f"logging.{name}": _NOTHING for name in _REPORTS},
    **{f"warnings.{name}": _NOTHING for name in ("warn", "simplefilter", "filterwarnings")},
    **{
        f"typing.{name}": UNCHANGED
        for name in "overload final override no_type_check runtime_checkable deprecated".split()
    },
    **dict.fromkeys(["abc.abstractmethod", "enum.unique", "typing.dataclass_transform"], UNCHANGED),
}
