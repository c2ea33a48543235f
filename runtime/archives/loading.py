"""From a file to a module."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

from ndscript.frontend.archives.catalogue import Catalogue
from ndscript.frontend.archives.session import ArchiveSession
from ndscript.frontend.diagnostics import CheckError
from ndscript.frontend.rendering import harmless
from ndscript.frontend.signatures import OperatorTable
from ndscript.runtime.archives.container import Container
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.archives.modules import Module
from ndscript.runtime.archives.unpickler import Unpickler
from ndscript.runtime.core.limits import Limits
from ndscript.runtime.core.meter import as_one_call
from ndscript.runtime.errors import LimitError, RunError
from ndscript.typesys.dtypes import DtypeError

File = str | os.PathLike[str] | IO[bytes]


def title_of(file: Any) -> str:
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else "<archive>"


def load(
    file: File,
    table: OperatorTable,
    prelude: Path,
    limits: Limits | None,
    optimize: bool = True,
    native: bool | None = None,
) -> Module:
    title = title_of(file)
    if not (isinstance(file, str | os.PathLike) or hasattr(file, "seekable")):
        raise ArchiveError(f"`load` takes a path or a binary file, not `{type(file).__name__}`")
    with _explained(title), open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as opened:
        container = Container(opened, limits.memory if limits else None)
        code = {
            name: container.read(name) for name in container.records if name.startswith("code/") and name[-3:] == ".py"
        }
        texts = {name.removeprefix("code/"): text.decode(errors="surrogateescape") for name, text in code.items()}
        host = ArchiveHost(
            ArchiveSession(Catalogue(title, texts), container.version(), table, prelude), limits, optimize, native
        )
        for name in container.records:
            if name.startswith("extra/"):
                host.extra_files[name.removeprefix("extra/")] = container.read(name)
        with as_one_call(limits):
            return _root(container, host)


def _root(container: Container, host: ArchiveHost) -> Module:
    objects = host.objects
    objects.inferred = {}
    constants = Unpickler(container, "constants", objects).load()
    if type(constants) is not tuple:
        raise DamageError("`constants.pkl` holds no tuple")
    host.session.pool.update({f"c{index}": (objects.type_of(value), value) for index, value in enumerate(constants)})
    root = Unpickler(container, "data", objects).load()
    objects.tags, objects.inferred = {}, None
    if not isinstance(root, Module):
        raise DamageError("`data.pkl` holds no module")
    return root


@contextmanager
def _explained(title: str) -> Iterator[None]:
    try:
        yield
    except LimitError:
        raise
    except (ArchiveError, DtypeError) as error:
        cause = str(error)
    except DamageError as error:
        cause = f"the archive is damaged: {error}"
    except CheckError as error:
        first = error.diagnostics[0]
        cause = f"the archive's code does not check: {first.message} (at {first.file}:{first.line})"
    except RunError as error:
        cause = f"a `__setstate__` of the archive failed: {error}"
    except (OSError, ValueError) as error:  # The second is for a closed file, or a path with a NUL in it.
        cause = getattr(error, "strerror", None) or str(error)
    except RecursionError:
        cause = "its classes or its values are nested too deeply"
    except MemoryError:
        cause = "it does not fit in memory"
    else:
        return
    raise ArchiveError(harmless(f"cannot load {title}: {cause}", keep="\n")) from None
