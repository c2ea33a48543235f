"""Any file gives weights or an `ArchiveError`. As for archives, most zip files come as their records, end to end."""

import contextlib
import io
import pickle
import zipfile

import numpy as np

import ndscript
from fuzz.archives import LIMITS, RECORD, packed, unpacked


def seeds():
    from tests.archives.building import checkpoint
    from tests.archives.test_weights import FILES

    values = {"array": np.arange(4.0), "scalar": np.float32(2), "set": {1, b"x"}, "rest": [(1j, None, 2**70)]}
    files = [*FILES.values(), *(checkpoint(pickle.dumps(values, version)[2:-1]) for version in (2, 4))]
    return [*files, *(unpacked(file) for file in files if zipfile.is_zipfile(io.BytesIO(file)))]


def attempt(data):
    with contextlib.suppress(ndscript.ArchiveError):
        ndscript.load_weights(io.BytesIO(packed(data) if data.startswith(RECORD) else data), LIMITS)
