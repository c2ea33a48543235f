"""Writing a user's file so that, whatever happens, its name has either the earlier content or all of the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO


@contextmanager
def replacing(name: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file beside `name`, which takes its place and its permissions if the block ends well. A link is followed."""
    path = os.path.realpath(name)
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError("something that is no regular file has that name")
    temporary = os.path.join(os.path.dirname(path), f".ndscript-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.remove(temporary)
        raise
