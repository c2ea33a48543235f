"""The example, on a cluster of two processes on loopback."""

import numpy as np
import pytest
from dask.distributed import Client

import ndscript
from examples import score_on_dask as example
from tests.embedding.scripts import tally


def test_a_cluster_gives_the_serial_result():
    score = ndscript.compile(example.SCRIPT, limits=example.LIMITS).score
    cramped = ndscript.compile(example.SCRIPT, limits=ndscript.Limits(memory=1000)).score
    rows, centres = example.dataset(2000)
    chunks = np.array_split(rows, 8)
    with example.local_cluster() as cluster, Client(cluster) as client:
        results = example.score_in_chunks(client, score, chunks, centres)
        with pytest.raises(ndscript.LimitError, match="memory limit"):
            example.score_in_chunks(client, cramped, chunks[:1], centres)
        assert client.submit(tally(), np.ones(3, np.float32)).result().tolist() == [1, 1]
    for result, chunk in zip(results, chunks, strict=True):
        serial = score(chunk, centres)
        assert type(result) is type(serial)
        np.testing.assert_array_equal(result.label, serial.label, strict=True)
        np.testing.assert_array_equal(result.distance, serial.distance, strict=True)
