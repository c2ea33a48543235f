"""From the objects that a constructor has built to a model that the host can call."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ndscript.frontend import ir
from ndscript.frontend.checker import complete
from ndscript.frontend.checker.context import LITERAL_TYPES
from ndscript.frontend.checker.evaluated import constant_of
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import Class, Instance, Record, Tensor
from ndscript.frontend.models.concrete import ConcreteClass, attributes_of
from ndscript.frontend.models.session import ModelSession
from ndscript.frontend.modules.index import Module as File
from ndscript.runtime import PRELUDE
from ndscript.runtime.archives import modules
from ndscript.runtime.archives.code import Method
from ndscript.runtime.archives.pickling import state_with_storage
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import ScriptObject, attribute_key
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.switches import Switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.errors import ATTRIBUTE_PREFIX, ArgumentError
from ndscript.runtime.host.functions import Overloaded
from ndscript.runtime.host.host import Host
from ndscript.runtime.host.shapes import MemberCheck
from ndscript.runtime.models import overrides
from ndscript.runtime.models.evaluation import evaluator_for
from ndscript.typesys import types
from ndscript.typesys.types import ClassType, Type

_PLAIN = (type(None), bool, int, float, complex, str, range, slice)


class Settings(NamedTuple):
    limits: Limits | None
    table: Table
    switches: Switches


class _Declared:
    """What `Module` asks of its class, as an archive would declare it."""

    def __init__(self, type_: ClassType, built: ir.Built) -> None:
        self.type, self.attributes, self.method_lines, self.text = type_, type_.attributes, built.methods, built.text
        self.has_backward_hooks = built.has_backward_hooks
        self.lists = {
            "__parameters__": built.parameters,
            "__buffers__": built.buffers,
            "__transient__": built.transient,
        }
        self.lists |= {"__forward_pre_hooks__": [], "__forward_hooks__": []}


def _type_of(value: Any) -> Type:
    """As far as a parameter without an annotation goes by it. All else is held to being a tensor."""
    if type(value) is tuple:
        return types.TupleType(map(_type_of, value))
    if type(value) is list and value:
        return types.ListType(_type_of(value[0]))
    if type(value) is dict and value:
        return types.DictType(*map(_type_of, next(iter(value.items()))))
    return LITERAL_TYPES.get(type(value), types.TENSOR)


class _ByTypes:
    """A method, which is checked anew for arguments that are no tensors where it has no annotations."""

    def __init__(self, entry: Callable[..., Any]) -> None:
        self._entry, self._usual = entry, cache(entry)

    def __call__(self, receiver: Any, /, *positional: Any, **named: Any) -> Any:
        if not named and len(positional) == 1 and type(positional[0]) is np.ndarray:
            return self._usual()(receiver, *positional)
        return self._callee(*positional, **named)(receiver, *positional, **named)

    def _callee(self, /, *positional: Any, **named: Any) -> Any:
        try:
            kinds = tuple(map(_type_of, positional)), tuple(zip(named, map(_type_of, named.values())))
        except RecursionError:
            kinds = (), ()
        return self._entry(*kinds)

    @property
    def __signature__(self) -> Any:
        return self._usual().__signature__

    @property
    def parameter_types(self) -> Any:
        return self._usual().parameter_types


class BuiltHost(Host):
    """While it has its session, a method that `forward` does not call is checked when the host first does."""

    def __init__(self, program: ir.Program, *settings: Any) -> None:
        super().__init__(program, *settings)
        self.session: ModelSession | None = None
        self.extra_files: dict[str, bytes] = {}
        self.linker.classes.root_of = self._root_of
        self._methods: dict[tuple[Type, str], Callable[..., Any]] = {}
        self._entries_by_types: dict[tuple[Any, ...], Callable[..., Any]] = {}

    def _root_of(self, type_: ClassType) -> type:
        built = self.program.classes[type_].built
        return modules.base_of(built.container) if built and built.is_module else ScriptObject

    def state_of(self, value: Any) -> dict[str, Any]:
        return state_with_storage(self, value)

    require_plain_loading = staticmethod(overrides.require_plain_loading)
    run_own_train = overrides.run_own_train

    def function(self, declared: Any, name: str) -> ir.Function:
        return self._checked(declared.type, name)[0]

    def _checked(self, type_: Type, name: str, *kinds: Any) -> list[ir.Function]:
        """Raises `CheckError`."""
        with unforked(), self.linker.lock:
            if self.session is None:
                methods = self.program.classes[type_].methods
                if name not in methods:
                    raise ArgumentError(f"`{name}` was not checked when this model was pickled: call it before that")
                return [methods[name]]
            info, known = self.session.infos[type_], len(self.program.functions)
            assert isinstance(info, ConcreteClass)
            if not (found := self.session.reach_method(info, name, *kinds)):
                raise ArgumentError(f"`{type_}` has no `{name}`")
            if len(self.program.functions) > known or name not in info.code.methods:
                self.pickled, self.token = b"", ""
                self.session.require_sound(complete(self.session))
            return found

    def _entry(self, *key: Any) -> Callable[..., Any]:
        if key not in self._entries_by_types:
            found = list(map(self.callable, self._checked(*key)))
            self._entries_by_types[key] = found[0] if len(found) == 1 else Overloaded(found)
        return self._entries_by_types[key]

    def method(self, declared: Any, name: str) -> Callable[..., Any]:
        if (key := (declared.type, name)) not in self._methods:
            self._methods[key] = _ByTypes(partial(self._entry, *key))
        return self._methods[key]

    def _expose(self, python: type, code: ir.Class) -> None:
        if not (code.built and isinstance(code.type, ClassType)):
            return super()._expose(python, code)
        declared = _Declared(code.type, code.built)
        members: dict[str, Any] = {"__archive__": self, "__declared__": declared}
        for name in code.built.methods:
            kind, _, plain = name.rpartition(" ")
            if not (plain.startswith("__") or hasattr(modules.Module, plain)):  # Those are for constructors.
                method = Method(self, declared, name)
                members[plain] = property(method) if kind else method
        for name, type_ in code.type.attributes.items():
            getter = partial(_get, attribute_key(name))
            members[name] = property(getter, partial(self._set, name, type_))
        for name, member in members.items():
            if name.endswith("__") or not name.startswith(("_a_", "_m_", "_origins")):
                setattr(python, name, member)
        return None

    def _set(self, name: str, type_: Type, owner: Any, value: Any, shapes: MemberCheck | None = None) -> None:
        code = self.program.classes.get(getattr(getattr(owner, "__declared__", None), "type", types.NONE))
        if code and code.built and name in code.built.constants:
            raise ArgumentError(f"`{name}` is a constant of this `{code.type}`: pass another value to its constructor")
        super()._set(name, type_, owner, value, shapes)
        if code and self.session and isinstance(info := self.session.infos[code.type], ConcreteClass):
            info.written.assigned.add(name)  # A method that is checked later must not take the first value for good.


def _get(key: str, owner: Any) -> Any:
    return getattr(owner, key)


class _Objects:
    """What the evaluator shares, the model shares."""

    def __init__(self, host: BuiltHost, session: ModelSession) -> None:
        self._host, self._session = host, session
        self._known: dict[int, Any] = {}

    def of(self, value: Any, type_: Type) -> Any:
        type_ = next((part for part in types.members_of(type_) if part is not types.NONE), type_)
        if type(value) is Tensor:
            if value.requires_grad and value.array is not None and value.array.dtype.kind not in "biuc":
                self._host.linker.trained[id(value.array)] = value.array
            return value.array
        if type(value) is Instance and value.cls.kind == "enum":
            return self._host.linker.classes.materialised(constant_of(self._session, value))
        if isinstance(value, int) and type(value) is not bool:
            return float(value) if type_ is types.FLOAT else int(value)
        if isinstance(value, Instance | tuple | list | set | dict) and id(value) not in self._known:
            self._known[id(value)] = self._instance(value) if type(value) is Instance else self._container(value, type_)
        return self._known.get(id(value), value)

    def _container(self, value: Any, type_: Type) -> Any:
        parts = type_.elements if isinstance(type_, types.NamedTupleType) else type_.parts
        if isinstance(value, tuple):
            python = self._host.linker.classes.of(type_) if isinstance(type_, types.NamedTupleType) else tuple
            return tuple.__new__(
                python, map(self.of, value, parts if len(parts) == len(value) else [types.ANY] * len(value))
            )
        first, last = (parts[0], parts[-1]) if parts else (types.ANY, types.ANY)
        if isinstance(value, dict):
            return {self.of(key, first): self.of(item, last) for key, item in value.items()}
        return (list if isinstance(value, list) else set)(self.of(item, first) for item in value)

    def _instance(self, instance: Instance) -> Any:
        type_, values = self._session.concrete.of(instance).type, attributes_of(instance)
        result: Any = object.__new__(self._host.linker.classes.of(type_))
        for name, held in type_.attributes.items():
            if held is not types.ERROR:
                setattr(result, attribute_key(name), self.of(values[name], held))
        return result


class _Arguments:
    """The host's arguments, as values of the evaluator."""

    def __init__(self, session: ModelSession) -> None:
        self._session = session

    def _class_named(self, name: str) -> Class | None:
        assert self._session.evaluator
        try:
            found = self._session.evaluator.global_value(self._session.main, name)
        except EvaluationError:
            return None
        return found if type(found) is Class else None

    def of(self, value: Any) -> Any:
        if isinstance(value, enum.Enum) and (cls := self._class_named(type(value).__name__)):
            return cls.namespace[value.name]
        if isinstance(value, np.generic):
            return value.item()
        if type(value) in _PLAIN:
            return value
        if isinstance(value, np.ndarray):
            return Tensor(value.dtype.name, value.shape, value.copy())
        if isinstance(value, Mapping):
            return {self.of(key): self.of(item) for key, item in value.items()}
        if isinstance(value, tuple) and hasattr(value, "_fields") and (cls := self._class_named(type(value).__name__)):
            (record := Record(map(self.of, value))).cls = cls
            return record
        if isinstance(value, tuple | list | set):
            return next(kind for kind in (tuple, list, set) if isinstance(value, kind))(map(self.of, value))
        if isinstance(value, modules.Module):
            raise ArgumentError("a constructor cannot be given a model: build both in a function of the script")
        if (
            isinstance(value, ScriptObject | SimpleNamespace)
            or dataclasses.is_dataclass(type(value))
            or self._is_namespace(value)
        ):
            name, main = type(value).__name__, self._session.main
            if (cls := self._class_named(name)) is None:
                (cls := Class(name, None, main, 0, None, {})).mro.append(cls)
            return Instance(
                cls, {key.removeprefix(ATTRIBUTE_PREFIX): self.of(item) for key, item in vars(value).items()}
            )
        raise ArgumentError(f"a constructor takes plain data, arrays and dataclasses, not `{type(value).__name__}`")

    def _is_namespace(self, value: Any) -> bool:
        return hasattr(value, "__dict__") and not callable(value) and type(value).__module__ == "argparse"


def _model(file: File, settings: Settings, enter: Callable[[ModelSession], Instance | None]) -> Any:
    limits, table = settings.limits, settings.table
    with unforked():
        session = ModelSession(file, table, PRELUDE, lambda loader: evaluator_for(loader, table, True, limits), True)
        root = enter(session)
        session.require_sound(complete(session))
        assert root is not None
        for code in session.program.classes.values():
            _drop_unknowns(code)
        host = BuiltHost(session.program, limits, table, settings.switches)
        host.session = session
        with host.linker.lock:
            model = _Objects(host, session).of(root, types.ANY)
            host.linker.link()
        return model


def _drop_unknowns(code: ir.Class) -> None:
    """No method that has been checked reads them."""
    if code.built and isinstance(code.type, ClassType):
        for name in [name for name, type_ in code.type.attributes.items() if type_ is types.ERROR]:
            del code.type.attributes[name]


def built(file: File, settings: Settings, name: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """The model that a class or a function of `file` gives for the host's arguments. Raises `CheckError`."""

    def enter(session: ModelSession) -> Instance | None:
        try:
            given = _Arguments(session).of([positional, named])
        except RecursionError:
            raise ArgumentError(f"the arguments of `{name}` are nested too deeply") from None
        return session.enter_call(name, *given)

    return _model(file, settings, enter)


def instance(file: File, settings: Settings, text: str) -> Any:
    """The model that an expression such as `Net(64)` gives. Raises `CheckError`."""
    return _model(file, settings, lambda session: session.enter_instance(text))
