"""Any file gives a model or an `ArchiveError`, and the model's calls give results or errors of ours.

Checksums would stop nearly every change to a zip file. So most inputs are an archive's records laid end to end, and
are packed before they are loaded.
"""

import contextlib
import io
import os
import zipfile
from pathlib import Path

import numpy as np

import ndscript
from fuzz import harness

LIMITS = ndscript.Limits(seconds=1, memory=16 << 20, steps=20_000)
RECORD, CONTENT = b"\n@@record ", b"@@\n"


def seeds():
    """The tests' archives, those under the folder in NDSCRIPT_FUZZ_ARCHIVES, and some that we save ourselves."""
    folders = [harness.FOLDER.parent / "tests", *filter(None, [os.environ.get("NDSCRIPT_FUZZ_ARCHIVES")])]
    files = [path.read_bytes() for folder in folders for path in sorted(Path(folder).rglob("*.pt"))]
    for text in harness.scripts()[::10]:
        with contextlib.suppress(ndscript.Error):
            ndscript.save(ndscript.compile(text, functions=["main"]).main, saved := io.BytesIO())
            files.append(saved.getvalue())
    files = [file for file in files if len(file) < 40_000 and zipfile.is_zipfile(io.BytesIO(file))]
    return [*files[:3], *map(unpacked, files)]


def unpacked(file):
    with zipfile.ZipFile(io.BytesIO(file)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("debug_pkl")]
        return b"".join(RECORD + name.encode() + CONTENT + archive.read(name) for name in names)


def packed(data):
    records = dict(record.partition(CONTENT)[::2] for record in data.split(RECORD)[1:])
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in records.items():
            archive.writestr(zipfile.ZipInfo(name[:200].decode(errors="replace") or "empty"), content)
    return file.getvalue()


def attempt(data):
    try:
        model = ndscript.load(io.BytesIO(packed(data) if data.startswith(RECORD) else data), LIMITS)
    except (ndscript.ArchiveError, ndscript.LimitError):
        return
    repr(model)
    for count in range(3):
        with contextlib.suppress(ndscript.Error), ndscript.redirect_print(io.StringIO()):
            model(*[np.ones((2, 3), np.float32)] * count)
    with contextlib.suppress(ndscript.Error):
        ndscript.save(model, io.BytesIO())
