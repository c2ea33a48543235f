"""Scores a dataset in chunks on a Dask cluster, with a script that the service does not trust.

    pip install "dask[distributed]"
    python examples/score_on_dask.py [tcp://SCHEDULER:8786]

Without an address it starts two workers on this machine. They need ndscript, but not the script's file: the compiled
function travels with the tasks, limits and all, and each worker builds its code once.
"""

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np
from dask.distributed import Client, LocalCluster

import ndscript

SCRIPT = '''
class Scores(NamedTuple):
    label: Tensor
    distance: Tensor


def score(rows: Tensor, centres: Tensor) -> Scores:
    """The nearest centre to each row, and how far it is."""
    distance, label = torch.cdist(rows, centres).min(dim=1)
    return Scores(label, distance)
'''
LIMITS = ndscript.Limits(seconds=60, memory=256 * 2**20)


def dataset(count=20_000):
    random = np.random.default_rng(0)
    centres = random.normal(0, 3, (12, 16)).astype(np.float32)
    return centres[random.integers(12, size=count)] + random.standard_normal((count, 16), np.float32), centres


def local_cluster():
    no_dashboards: dict[str, Any] = {"dashboard_address": None, "worker_dashboard_address": None}
    return LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", **no_dashboards)


def score_in_chunks(client, function, chunks, centres) -> list[Any]:
    """One result for each chunk. A chunk that fails or reaches a limit raises its `RunError` here."""
    # With keys from hashes, sending the same data again could race with the release of its last copy.
    [shared] = client.scatter([centres], broadcast=True, hash=False)
    return client.gather(client.map(function, client.scatter(chunks, hash=False), centres=shared))


def main(address=None):
    score = ndscript.compile(SCRIPT, "customer.py", limits=LIMITS).score
    rows, centres = dataset()
    with nullcontext(address) if address else local_cluster() as cluster, Client(cluster) as client:
        results = score_in_chunks(client, score, np.array_split(rows, 20), centres)
    distances = np.concatenate([result.distance for result in results])
    print(f"{len(distances)} rows in {len(results)} chunks, at a mean distance of {distances.mean():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
