"""Taking turns: in each round every contender gets the same new inputs, and their results are compared."""

import os
import pickle
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import count, takewhile
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import sides
from benchmarks.workload import Workload

OURS, TORCH, ONNX = "ndscript", "torch.jit", "ONNX Runtime"
FEWEST_ROUNDS = 5
# Long-lived processes keep what they free. Otherwise the cost of a temporary depends on what ran before it.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


class Row(NamedTuple):
    """The costs are medians, in seconds or bytes. `ratio` is the median of each round's peer over ours."""

    kind: str
    name: str
    peer: str
    threads: int
    theirs: float
    ours: float
    ratio: float


def require_same(expected: Any, found: Any, least_scale: float) -> None:
    if isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        tolerance = 1e-9 if expected.dtype == np.float64 else 1e-4
        is_float = expected.dtype.kind == "f"
        scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=least_scale)) if is_float else 0
        np.testing.assert_allclose(found, expected, tolerance * bool(scale), tolerance * scale)
    elif isinstance(expected, list | tuple | dict):
        pairs = (expected.items(), found.items()) if isinstance(expected, dict) else (expected, found)
        for pair in zip(*pairs, strict=True):
            require_same(*pair, least_scale)
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12)
    else:
        assert found == expected, f"expected {expected!r}, got {found!r}"


def _rounds(fewest: int, seconds: float) -> Iterator[int]:
    end = time.monotonic() + seconds
    return takewhile(lambda index: index < fewest or time.monotonic() < end, count())


class Bench:
    kinds = sides.SIDES

    def __init__(self, threads: int, seconds: float, scratch: Path) -> None:
        self.threads, self.seconds, self.scratch = threads, seconds, scratch
        self._processes: dict[str, ProcessPoolExecutor] = {}
        os.environ.update({f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "MKL", "OPENBLAS")})
        os.environ.update(_KEEP_MEMORY, VECLIB_MAXIMUM_THREADS=str(threads), PYTHONHASHSEED="0")
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):  # They would slow numpy.
            os.environ.pop(name, None)

    def close(self) -> None:
        for process in self._processes.values():
            process.shutdown()

    def _ask(self, side: str, method: str, *arguments: Any) -> Any:
        if side not in self._processes:
            settings = (self.kinds[side], self.threads, self.scratch)
            self._processes[side] = ProcessPoolExecutor(1, get_context("spawn"), sides.start, settings)
        if self.threads > 1:
            time.sleep(0.2)  # The other side's idle threads spin for a while, on the cores that this one needs.
        return self._processes[side].submit(sides.ask, method, *arguments).result()

    def _each(self, index: int, names: list[str], method: str, *arguments: Any) -> dict[str, Any]:
        return {name: self._ask(name, method, *arguments) for name in names[:: 1 if index % 2 else -1]}

    def _round(self, index: int, names: list[str], workload: Workload) -> dict[str, float]:
        answers = self._each(index, names, "run", workload.batch())
        for _, results in answers.values():
            require_same(answers[TORCH][1], results, workload.scale)
        return {name: seconds for name, (seconds, _) in answers.items()}

    def _rows(self, kind: str, workload: Workload, samples: list[dict[str, float]]) -> list[Row]:
        def row(peer: str) -> Row:
            costs = (statistics.median(sample[name] for sample in samples) for name in (peer, OURS))
            ratio = statistics.median(sample[peer] / sample[OURS] for sample in samples)
            return Row(kind, workload.name, peer, self.threads, *costs, ratio)

        return [row(peer) for peer in (TORCH, ONNX) if peer in samples[0]]

    def _archive(self, workload: Workload) -> Path:
        if "ARCHIVE" in workload.names:
            return workload.packaged_archive()
        if not (path := self.scratch / f"{workload.name}.pt").exists():
            self._ask(TORCH, "build", workload.path, path)
        return path

    def _calls(self, workload: Workload) -> list[Row]:
        names = [TORCH, OURS, ONNX] if "onnx" in workload.names else [TORCH, OURS]
        if workload.kind in ("archive", "model"):
            self._each(0, names, "load", workload.path, self._archive(workload))
        else:
            self._each(0, names, "compile", workload.script, workload.name)
        for index in _rounds(4, 0.5):
            self._round(index, names, workload)
        samples = [self._round(index, names, workload) for index in _rounds(FEWEST_ROUNDS, self.seconds)]
        return self._rows(workload.kind, workload, samples)

    def _check(self, workload: Workload) -> list[Row]:
        samples = [
            self._each(index, [TORCH, OURS], "compile", workload.names["source"](workload.rng), workload.name)
            for index in _rounds(1 + FEWEST_ROUNDS, 2 * self.seconds)
        ]
        self._round(0, [TORCH, OURS], workload)
        return self._rows("check", workload, samples[1:])

    def _fresh(self, side: str, *job: Any) -> tuple[float, int, Any]:
        environment = {name: value for name, value in os.environ.items() if name not in _KEEP_MEMORY}
        command = [sys.executable, "-P", Path(__file__).with_name("fresh.py")]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        report = subprocess.check_output(command, input=pickle.dumps((side, *job)), env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        result, peak = pickle.loads(report)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak, result

    def _start(self, workload: Workload) -> list[Row]:
        path = self.scratch / f"fresh_{workload.name}.py"
        path.write_text(workload.script, encoding="utf-8")
        runs = []
        for _ in range(1 + FEWEST_ROUNDS):  # The first fills the caches on disk.
            arguments = workload.batch()[0]
            runs.append({side: self._fresh(side, str(path), workload.name, arguments) for side in (TORCH, OURS)})
            require_same(runs[-1][TORCH][2], runs[-1][OURS][2], workload.scale)
        return [
            row
            for place, kind in enumerate(["start", "memory"])
            for row in self._rows(kind, workload, [{side: run[side][place] for side in run} for run in runs[1:]])
        ]

    def measure(self, workload: Workload) -> list[Row]:
        return {"check": self._check, "start": self._start}.get(workload.kind, self._calls)(workload)
