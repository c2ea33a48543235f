"""Sending compiled code, and the values that it makes, to another process.

What travels is the checked IR, so the receiver needs none of the files and checks nothing again. It carries a token,
by which a process that has met this code before, the sender included, finds its own copy without reading the rest.
"""

from __future__ import annotations

import io
import os
import pickle
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, TypeVar, cast

from ndscript.frontend import ir
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.dispatch.declaration import Operator
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys.errors import Error
from ndscript.typesys.types import ClassType


class Sent(Protocol):
    """The host of a unit or of a model."""

    token: str


MOST_KEPT = 16  # Of the programs that nothing here refers to: a worker drops each between two tasks.
_H = TypeVar("_H", bound=Sent)
_hosts: weakref.WeakValueDictionary[str, Sent] = weakref.WeakValueDictionary()
_kept: OrderedDict[str, Sent] = OrderedDict()
_lock = threading.RLock()


def _version() -> str:
    return str(import_module("ndscript").__version__)


def token_of(host: Sent) -> str:
    with unforked(), _lock:
        if not host.token:
            host.token = f"{_version()} {os.urandom(16).hex()}"
            _hosts[host.token] = host
        return host.token


def received(token: str, make: Callable[[], _H]) -> _H:
    if (version := token.partition(" ")[0]) != _version():
        raise Error(f"this was pickled by ndscript {version}, and cannot be read by {_version()}")
    with unforked(), _lock:
        if (host := _hosts.get(token)) is None:
            host = _hosts[token] = make()
            host.token = token
        elif token not in _kept:
            return cast(_H, host)
        _kept[token] = host
        _kept.move_to_end(token)
        if len(_kept) > MOST_KEPT:
            _kept.popitem(last=False)
        return cast(_H, host)


class _Writer(pickle.Pickler):
    """Writes the nodes one after another, since pickle's own recursion would give out on a long chain of calls."""

    def __init__(self, file: io.BytesIO, table: Table) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.nodes: list[object] = []
        self._places: dict[int, int] = {}
        self._classes = table.host_classes()
        self._members = {id(member.schema): key for key, member in table.additions.members.items()}

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__ == ir.__name__ and kind is not ir.Annotation:
            if id(value) not in self._places:
                self._places[id(value)] = len(self.nodes)
                self.nodes.append(value)
            return self._places[id(value)], kind.__name__
        if isinstance(value, Operator):
            return self._members.get(id(value.schema), value.name), value.overload
        if isinstance(value, type) and value in self._classes:
            return self._classes.index(value)
        return value.qualified_name if kind is ClassType and value.host_class else None


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, table: Table) -> None:
        super().__init__(file)
        self.nodes: list[object] = []
        self._table = table

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self._table.host_classes()[key]
        if isinstance(key, str):
            return self._table.additions.classes[key]
        if isinstance(key[0], str):
            found = next(operator for operator in self._table.overloads(key[0]) if operator.overload == key[1])
            return found.instance()
        if key[0] == len(self.nodes):
            self.nodes.append(object.__new__(getattr(ir, key[1])))
        return self.nodes[key[0]]


def dumped(program: ir.Program, table: Table) -> bytes:
    writer = _Writer(file := io.BytesIO(), table)
    writer.dump(program)
    for node in writer.nodes:
        writer.dump(vars(node))
    return file.getvalue()


def loaded(pickled: bytes, table: Table) -> ir.Program:
    reader = _Reader(io.BytesIO(pickled), table)
    program: ir.Program = reader.load()
    for node in reader.nodes:
        vars(node).update(reader.load())
    return program
