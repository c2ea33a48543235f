"""Opening a file to load it, so that whatever then goes wrong is an `ArchiveError` with its name and the cause."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import IO, Any

from ndscript.frontend.diagnostics import CheckError
from ndscript.frontend.rendering import harmless
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.errors import LimitError, RunError
from ndscript.typesys.dtypes import DtypeError

File = str | os.PathLike[str] | IO[bytes]


def title_of(file: Any) -> str:
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return os.fsdecode(name) if isinstance(name, str | os.PathLike) else "<archive>"


@contextmanager
def opened(file: File, caller: str, noun: str = "archive") -> Iterator[IO[bytes]]:
    if not (isinstance(file, str | os.PathLike) or hasattr(file, "seekable")):
        raise ArchiveError(f"`{caller}` takes a path or a binary file, not `{type(file).__name__}`")
    with (
        explained(title_of(file), noun),
        open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file) as stream,
    ):
        yield stream


@contextmanager
def explained(title: str, noun: str) -> Iterator[None]:
    try:
        yield
    except LimitError:
        raise
    except (ArchiveError, DtypeError) as error:
        cause = str(error)
    except DamageError as error:
        cause = f"the {noun} is damaged: {error}"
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
