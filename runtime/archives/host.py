"""One loaded archive: its code and its objects.

When a model is sent to another process, its code travels as text, and is checked there once. Each pickle has the
model's state as it was then. Two copies of a model share their code and nothing else.
"""

from __future__ import annotations

from typing import Any

from ndscript.frontend.archives.catalogue import Catalogue
from ndscript.frontend.archives.session import ArchiveSession
from ndscript.runtime import PRELUDE
from ndscript.runtime.archives.code import ArchiveCode
from ndscript.runtime.archives.modules import base_for
from ndscript.runtime.archives.objects import Objects
from ndscript.runtime.archives.pickling import state_with_storage, with_storage
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.switches import Switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.host.pickling import received, token_of
from ndscript.typesys.types import ClassType


class ArchiveHost(ArchiveCode):
    def __init__(self, session: ArchiveSession, limits: Limits | None, switches: Switches) -> None:
        super().__init__(session, limits, switches)
        self.is_filled = False  # Whether it has its constants.
        self.objects = Objects(self)
        self.linker.classes.root_of = self._root_of

    def __reduce__(self) -> tuple[Any, ...]:
        self.is_filled = True
        session, linker = self.session, self.linker
        code = session.catalogue.title, dict(session.catalogue.texts), session.version
        settings = linker.context.limits, linker.switches, self.table.libraries, session.catalogue.export_schema
        constants = {name: with_storage(value) for name, (_, value) in session.pool.items()}
        # The constants follow once the host exists, since they may be objects of its classes.
        return _restored, (token_of(self), *code, *settings), (constants, self.extra_files), None, None, _fill

    def class_at(self, key: Any) -> Any:
        with unforked(), self.linker.lock:
            return self.class_of(self.objects.named(key))

    def state_of(self, value: Any) -> dict[str, Any]:
        return state_with_storage(self, value)

    def _root_of(self, type_: ClassType) -> type:
        return (
            base_for(type_.qualified_name) if getattr(self.session.infos[type_], "is_module", False) else ScriptObject
        )


def _restored(
    token: str,
    title: str,
    texts: dict[str, str],
    version: int,
    limits: Limits | None,
    switches: Switches,
    libraries: Any,
    export_schema: str = "",
) -> ArchiveHost:
    def make() -> ArchiveHost:
        session = ArchiveSession(Catalogue(title, texts, export_schema), version, Table.of(libraries), PRELUDE)
        return ArchiveHost(session, limits, switches)

    return received(token, make)


def _fill(host: ArchiveHost, state: tuple[dict[str, Any], dict[str, bytes]]) -> None:
    constants, extra_files = state
    with unforked(), host.linker.lock:
        if not host.is_filled:
            host.session.pool.update({name: (host.objects.type_of(value), value) for name, value in constants.items()})
            host.extra_files, host.is_filled = extra_files, True
