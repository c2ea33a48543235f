"""Any `.pt2` file gives a model or an `ArchiveError`, and the model's calls give results or errors of ours.

Most changes to bytes only spoil the JSON. So most mutations here replace one of its values, and keep it well formed.
"""

import contextlib
import copy
import io
import json
import random

import numpy as np

import ndscript
from fuzz import harness
from fuzz.archives import CONTENT, LIMITS, RECORD, packed, unpacked

LONGEST = 1 << 17
ODD = [None, True, 0, -1, 2, 7, 2**31, 2**63 - 1, -(2**63), 10**30, 0.5, float("nan"), "", [], {}]
ODD += [
    "self",
    "forward",
    "def",
    "a.b",
    "0",
    "é",
    "\ud800",
    '"\n',
    "__class__",
    "as_int",
    "torch.ops.aten.empty.default",
]


def _ones(*shape):
    return np.ones(shape, np.float32)


def seeds():
    files = [path.read_bytes() for path in sorted((harness.FOLDER.parent / "tests").rglob("*.pt2"))]
    return [files[0], *map(unpacked, files)]


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


def _changed(value, rng):
    import atheris

    places = list(_places(value))
    (owner, key), (other, other_key) = rng.choice(places), rng.choice(places)
    old, choice = owner[key], rng.randrange(6)
    if choice == 0:
        del owner[key]
    elif choice == 1:
        owner[key] = rng.choice(ODD)
    elif choice == 2:
        owner[key] = copy.deepcopy(other[other_key])
    elif choice == 3 and isinstance(old, str) and old.startswith("[1, {"):
        owner[key] = _changed(json.loads(old), rng)
    elif choice == 4 and isinstance(old, str):
        owner[key] = atheris.Mutate(old.encode(errors="replace"), len(old) + 20).decode(errors="replace")
    else:
        owner[key] = copy.deepcopy(rng.choice([holder[at] for holder, at in places if at == key]))
    return json.dumps(value)


def mutate(data, most, seed):
    import atheris

    rng, records = random.Random(seed), data.split(RECORD)
    described = [at for at, record in enumerate(records) if b".json" + CONTENT in record]
    if described and rng.random() < 0.9:
        (at,) = rng.choices(described, [len(records[at]) for at in described])
        name, _, content = records[at].partition(CONTENT)
        with contextlib.suppress(ValueError, IndexError, TypeError):
            records[at] = name + CONTENT + _changed(json.loads(content), rng).encode()
            return RECORD.join(records)[:most]
    return atheris.Mutate(data, most)


def attempt(data):
    try:
        model = ndscript.load(io.BytesIO(packed(data) if data.startswith(RECORD) else data), LIMITS)
    except ndscript.ArchiveError:
        return
    repr(model), model.state_dict()
    nested = {"pair": (_ones(3), _ones(7)), "tail": _ones(1)}, 2, 'é"\n'
    for arguments in ([_ones(2)], [_ones(3, 2)], [_ones(4)], nested):
        with contextlib.suppress(ndscript.Error), ndscript.redirect_print(io.StringIO()):
            model(*arguments)
