"""Energy and forces beside torch.jit: `python -m benchmarks.forces`. It needs torchani and mace-torch.

Each model and size has new processes, whose peak memory is reported. ndscript has the `native` extra.
"""

import argparse
import math
import re
import statistics
import tempfile
import time
import warnings
from contextlib import closing, nullcontext
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.__main__ import on_cores
from benchmarks.measuring import TORCH, Bench, require_same
from benchmarks.networks import NATIVE, Saved, WithKernels

NAMES, SIZES = ["schnet", "torchani", "mace"], [30, 300]
ELEMENTS = np.array([1, 6, 7, 8])
SPACING = 2.15  # In ångströms, which gives as many atoms in a volume as water has.
WARMING_ROUNDS = 3


def molecule(name, count, rng):
    """A model's arguments for atoms on a shaken grid, so that the number of neighbours changes too."""
    grid = np.indices([math.ceil(count ** (1 / 3))] * 3).reshape(3, -1).T[:count]
    positions, kinds = SPACING * grid + rng.normal(0, 0.2, (count, 3)), np.arange(count) % len(ELEMENTS)
    if name == "torchani":
        return ELEMENTS[kinds][None], positions[None].astype("float32")
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    pairs = np.stack(np.nonzero((distances > 0) & (distances < (5 if name == "schnet" else 4))))
    if name == "schnet":
        return ELEMENTS[kinds], positions.astype("float32"), pairs
    graph = {
        "positions": positions,
        "node_attrs": np.eye(len(ELEMENTS))[kinds],
        "edge_index": pairs,
        "unit_shifts": np.zeros((pairs.shape[1], 3)),
        "shifts": np.zeros((pairs.shape[1], 3)),
        "cell": np.zeros((3, 3)),
        "batch": np.zeros(count, "int64"),
        "ptr": np.array([0, count]),
    }
    return (graph,)


class Weighed:
    def peak(self):
        """In MB. `getrusage` would count the parent's memory too."""
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


class Differentiating(Weighed, Saved):
    def record(self, name, path):
        warnings.simplefilter("ignore")
        self.torch.manual_seed(0)
        getattr(import_module("benchmarks.force_fields"), name)().save(path)

    def mode(self):
        return nullcontext()

    def from_tensor(self, value):
        return value.detach().numpy() if isinstance(value, self.torch.Tensor) else value


class Ours(Weighed, WithKernels):
    pass


class ForceBench(Bench):
    kinds = {TORCH: Differentiating, NATIVE: Ours}

    def archive_of(self, name):
        self._ask(TORCH, "record", name, path := str(self.scratch / f"{name}.pt"))
        return path

    def costs_of(self, name, path, count):
        """The milliseconds of a call and then the peak megabytes, each under torch.jit and ndscript."""
        self.close()
        self._processes.clear()
        rng, names = np.random.default_rng(1), list(self.kinds)
        self._each(0, names, "open", path, [molecule(name, count, rng) for _ in range(2)])
        samples, end = [], time.monotonic() + self.seconds
        while len(samples) < WARMING_ROUNDS + 5 or time.monotonic() < end:
            answers = self._each(len(samples), names, "run", [molecule(name, count, rng)])
            results = (answers[side][1][0] for side in names)
            require_same(*([each["energy"], each["forces"]] if name == "mace" else each for each in results), 0)
            samples.append({side: seconds for side, (seconds, _) in answers.items()})
        times = [1e3 * statistics.median(sample[side] for sample in samples[WARMING_ROUNDS:]) for side in names]
        return times, [self._ask(side, "peak") for side in names]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.forces", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"some of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=float, default=3, help="how long to measure each size (default: 3)")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/performance.md")
    options = parser.parse_args()
    lines = [
        "| model | atoms | torch.jit, ms | ndscript, ms | over torch.jit | torch.jit, MB | ndscript, MB |",
        "| --- |" + " --: |" * 6,
    ]
    print(*lines, sep="\n")
    ratios = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        on_cores(1),
        closing(ForceBench(1, options.seconds, Path(scratch))) as bench,
    ):
        for name, path in {name: bench.archive_of(name) for name in options.names}.items():
            for count in SIZES:
                times, peaks = bench.costs_of(name, path, count)
                ratios.append(times[0] / times[1])
                cells = [*(f"{each:.1f}" for each in times), report.figure(ratios[-1]), *map(round, peaks)]
                lines.append(f"| {name} | {count} | {' | '.join(map(str, cells))} |")
                print(lines[-1], flush=True)
    lines.append(f"| **geometric mean** | | | | **{report.figure(statistics.geometric_mean(ratios))}** | | |")
    print(lines[-1])
    if options.publish:
        report.publish_table("forces", "\n".join(lines))


if __name__ == "__main__":
    main()
