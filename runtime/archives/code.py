"""An archive's code as the host sees it. A class is made when it is first met, and a method when it is first called."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from ndscript.frontend import ir
from ndscript.frontend.archives.declarations import ArchivedClass
from ndscript.frontend.archives.session import ArchiveSession
from ndscript.frontend.collecting import collecting_seldom
from ndscript.frontend.diagnostics import CheckError
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import attribute_key, method_key
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.meter import uncharged
from ndscript.runtime.core.switches import Switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.host.conversion import readable
from ndscript.runtime.host.functions import ScriptFunction
from ndscript.runtime.host.host import SPECIAL, Host
from ndscript.runtime.host.shapes import MemberCheck
from ndscript.runtime.operators.quantized.classes import CLASSES
from ndscript.runtime.tiers.cost_model import Survey
from ndscript.typesys.schema import foreign_type
from ndscript.typesys.types import ClassType, Type

if TYPE_CHECKING:
    import inspect

_ACCESSOR = re.compile(r"__(\w+)_getter")
_OUR_NAMES = ("__", attribute_key(""), method_key(""), "_origins")


class ArchiveCode(Host):
    def __init__(self, session: ArchiveSession, limits: Limits | None, switches: Switches) -> None:
        super().__init__(session.program, limits, Table.of(session.operators), switches)
        self.session = session
        self.extra_files: dict[str, bytes] = {}
        self.infos: dict[type, ArchivedClass] = {}
        self.native_classes: dict[Type, type] = {foreign_type(name): kind for name, kind in CLASSES.items()}
        self._methods: dict[tuple[ArchivedClass, str], ScriptFunction] = {}
        self._provide_foreign_classes()

    def key_of(self, code: ir.Class) -> object:
        return code.type.qualified_name

    def _provide_foreign_classes(self) -> None:
        for type_ in (*self.native_classes, *self.session.foreign):
            self.linker.classes.provide(type_, self.native_classes.get(type_, _Absent))

    def class_of(self, type_: Type) -> type:
        with unforked(), self.linker.lock:
            return self.linker.classes.of(type_)

    def type_of_class(self, python: type) -> Type | None:
        if python in self.infos:
            return self.infos[python].type
        known = [*self.native_classes.items(), *((found, found.host_class) for found in self.session.custom)]
        return next((type_ for type_, native in known if native is python), None)

    def function(self, info: ArchivedClass, name: str) -> ir.Function:
        """The IR of a method. Raises `CheckError`."""
        with unforked(), self.linker.lock, collecting_seldom():
            function = self.session.checked(info, name)
            self._provide_foreign_classes()
            return function

    def method(self, info: ArchivedClass, name: str) -> ScriptFunction:
        try:
            return self._methods[info, name]
        except KeyError:
            if name.removeprefix("get ") not in info.member_names():
                raise ArgumentError(f"`{info.type}` has no method `{name[:80]}`") from None
            function = self.function(info, name)
            if self._mentions_gradients:
                self._check_behind_interfaces(function)
            return self._methods.setdefault((info, name), self.callable(function))

    @cached_property
    def _mentions_gradients(self) -> bool:
        words = "autograd.grad(", "torch.grad(", "backward(", "requires_grad", "sparse_c", "to_sparse"
        return any(word in text for text in self.session.catalogue.texts.values() for word in words)

    def _check_behind_interfaces(self, function: ir.Function) -> None:
        """Whether a call needs a tape must be known before it starts. A faulty method still fails only when called."""
        names = list(Survey(function).methods)
        for name in names:
            for info in [info for info in self.infos.values() if name in info.method_lines]:
                with suppress(CheckError):
                    names += Survey(self.function(info, name)).methods.difference(names)

    def _expose(self, python: type, code: ir.Class) -> None:
        info = self.session.infos[code.type]
        assert isinstance(info, ArchivedClass)
        self.infos[python] = info
        if not isinstance(code.type, ClassType):
            return
        members: dict[str, Any] = {name: property(Method(self, info, f"get {name}")) for name in info.constant_lines}
        for name in info.method_lines:
            members[name] = Method(self, info, name)
            setattr(python, method_key(name), self._when_called(python, info, name))
            if accessor := _ACCESSOR.fullmatch(name):
                setter = f"__{accessor[1]}_setter"
                members[accessor[1]] = property(
                    members[name], Method(self, info, setter) if setter in info.method_lines else None
                )
        for name, type_ in info.attributes.items():
            members[name] = property(partial(_get, attribute_key(name)), partial(self._set, name, type_))
        for name, member in members.items():
            if name in SPECIAL or name == "__len__" or not name.startswith(_OUR_NAMES):
                setattr(python, name, member)
        own = {"__archive__": self, "__declared__": info, "__lt__": getattr(python, method_key("__lt__"), None)}
        for name, member in own.items():
            if member is not None:
                setattr(python, name, member)

    def _when_called(self, python: type, info: ArchivedClass, name: str) -> Callable[..., Any]:
        """Stands in for a method that is found at run time: through an interface, by `with`, or by a sort."""

        def call(*arguments: Any) -> Any:
            if (compiled := getattr(python, method_key(name))) is call:
                with uncharged():
                    compiled = self.linker.compiled(self.function(info, name))
                setattr(python, method_key(name), compiled)
            return compiled(*arguments)

        return call

    def _set(self, name: str, type_: Type, owner: Any, value: Any, shapes: MemberCheck | None = None) -> None:
        self._provide_foreign_classes()
        super()._set(name, type_, owner, value, shapes)


class _Absent:
    """Stands for a class of torch's C++ that we lack. Nothing is an object of it."""


def _get(key: str, owner: Any) -> Any:
    return readable(getattr(owner, key))


class Method:
    """It is checked when first called. `host` and `info` are those of an archive, or of a built model."""

    def __init__(self, host: Any, info: Any, name: str) -> None:
        self._host, self._linker, self._info, self.__name__ = host, host.linker, info, name

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        return self._host.method(self._info, self.__name__)(*positional, **named)

    def _callee(self, /, *positional: Any, **named: Any) -> Any:
        return self._host.method(self._info, self.__name__)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property
    def __signature__(self) -> inspect.Signature:
        found: inspect.Signature = self._host.method(self._info, self.__name__).__signature__
        return found

    def __repr__(self) -> str:
        return f"<script method {self._info.type}.{self.__name__}>"
