"""Loading and saving archives, and loading weights. The machinery is imported when it is first needed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ndscript.runtime import PRELUDE
from ndscript.runtime.core.forking import unforked
from ndscript.runtime.core.limits import Limits, require_limits
from ndscript.runtime.core.switches import checked_switches
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.host.devices import require_cpu_location

if TYPE_CHECKING:
    from ndscript.runtime.archives.opening import File
    from ndscript.runtime.extension.library import Library


def load(
    file: File,
    limits: Limits | None = None,
    *,
    map_location: object = None,
    libraries: Iterable[Library] = (),
    optimize: bool = True,
    native: bool | None = None,
    threads: int | None = None,
) -> Any:
    """The model in an archive, from a path or a binary file. Raises `ArchiveError` if there is none to be had.

    Its methods, attributes and submodules are attributes of the result, and calling it calls `forward`. `limits` hold
    for each call, and their `memory` also bounds what the file may inflate to. `map_location` can only name the CPU.
    """
    require_cpu_location(map_location)
    with unforked():
        from ndscript.runtime.archives import loading

        return loading.load(
            file, Table.of(libraries), PRELUDE, require_limits(limits), checked_switches(optimize, native, threads)
        )


def load_weights(file: File, limits: Limits | None = None, *, map_location: object = None) -> Any:
    """What `torch.save` wrote, or the dict in a safetensors file, with arrays for tensors. No code is run.

    `file` is a path or a binary file; an index of shards, or a folder, gives all the shards as one dict. Raises
    `ArchiveError` with the cause if it cannot be read. The `memory` of `limits` bounds the result.
    """
    require_cpu_location(map_location)
    with unforked():
        from ndscript.runtime.archives.weights import loading

    return loading.load_weights(file, require_limits(limits))


def save(model: Any, file: File, *, extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """Writes a model with its present state, or a compiled function, for `load` and for `torch.jit.load`.

    A file at that path is replaced only once the new one is whole. Raises `ArchiveError`, before anything is written,
    for what TorchScript cannot express. `extra_files` are stored besides those that the module was loaded with.
    """
    from ndscript.runtime.archives import saving

    saving.save(model, file, extra_files)
