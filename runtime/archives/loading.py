"""From a file to a module."""

from __future__ import annotations

from pathlib import Path

from ndscript.frontend.archives import mkldnn
from ndscript.frontend.archives.catalogue import Catalogue
from ndscript.frontend.archives.session import ArchiveSession
from ndscript.frontend.signatures import OperatorTable
from ndscript.runtime.archives.container import NEWEST_VERSION, Allowance, Container, measured
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.archives.jit_unpickler import ArchiveUnpickler
from ndscript.runtime.archives.modules import Module
from ndscript.runtime.archives.opening import File, opened, title_of
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.meter import as_one_call
from ndscript.runtime.core.switches import DEFAULTS, Switches


def load(
    file: File,
    table: OperatorTable,
    prelude: Path,
    limits: Limits | None,
    switches: Switches = DEFAULTS,
) -> Module:
    title = title_of(file)
    with opened(file, "load") as stream:
        allowance = Allowance(limits.memory if limits else None)
        container = Container(measured(stream, allowance), allowance)
        if container.is_exported():
            from ndscript.runtime.archives.exported.loading import translated

            found = translated(container)
            session = ArchiveSession(Catalogue(title, found.texts, found.schema), NEWEST_VERSION, table, prelude)
            return found.module(ArchiveHost(session, limits, switches))
        container.require_archive()
        code = {
            name: container.read(name) for name in container.records if name.startswith("code/") and name[-3:] == ".py"
        }
        texts = {name.removeprefix("code/"): text.decode(errors="surrogateescape") for name, text in code.items()}
        if any(f" = {call}\n" in text for text in texts.values() for call in mkldnn.UNSAVED):
            raise ArchiveError(
                "it was saved after `torch.jit.optimize_for_inference`, which leaves the convolutions' weights out of "
                "the file, so torch cannot load it either; save the model after `torch.jit.freeze` instead"
            )
        host = ArchiveHost(
            ArchiveSession(Catalogue(title, texts), container.version(), table, prelude), limits, switches
        )
        for name in container.records:
            if name.startswith("extra/"):
                host.extra_files[name.removeprefix("extra/")] = container.read(name)
        with as_one_call(limits):
            return _root(container, host)


def _root(container: Container, host: ArchiveHost) -> Module:
    objects = host.objects
    objects.inferred = {}
    constants = ArchiveUnpickler(container, "constants", objects).load()
    if type(constants) is not tuple:
        raise DamageError("`constants.pkl` holds no tuple")
    host.session.pool.update({f"c{index}": (objects.type_of(value), value) for index, value in enumerate(constants)})
    root = ArchiveUnpickler(container, "data", objects).load()
    objects.tags, objects.inferred = {}, None
    if not isinstance(root, Module):
        raise DamageError("`data.pkl` holds no module")
    return root
