"""The workloads with the `native` extra, each compiled at its first call: its ratio over torch.jit and compile time."""

import argparse
import os
import statistics
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import report
from benchmarks.__main__ import on_cores
from benchmarks.measuring import TORCH, Bench
from benchmarks.workload import FOLDER, Workload

NATIVE = "native"
CLASSES = ("scalar", "small", "large")


class NativeBench(Bench):
    def ratio_and_compile_time(self, workload: Workload) -> tuple[float, float]:
        sides, calls = [TORCH, NATIVE], len(workload.batch())
        self._each(0, sides, "compile", workload.script, workload.name)
        first, *_ = (self._round(index, sides, workload) for index in range(4))
        samples = [self._round(index, sides, workload) for index in range(9)]
        usual = statistics.median(sample[NATIVE] for sample in samples)
        return statistics.median(sample[TORCH] / sample[NATIVE] for sample in samples), (first[NATIVE] - usual) * calls


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.native", description=__doc__)
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/performance.md")
    options = parser.parse_args()
    os.environ["NDSCRIPT_CACHE"] = ""
    lines = ["| workload | times better than torch.jit | compile time |", "| --- | --: | --: |"]
    with tempfile.TemporaryDirectory() as scratch, on_cores(1), closing(NativeBench(1, 0, Path(scratch))) as bench:
        for kind in CLASSES:
            ratios = []
            for path in sorted(FOLDER.glob(f"{kind}/*.py")):
                ratio, seconds = bench.ratio_and_compile_time(Workload(path))
                ratios.append(ratio)
                lines.append(f"| {kind}/{path.stem} | {report.figure(ratio)} | {seconds:.2f} s |")
                print(lines[-1], flush=True)
            lines.append(f"| **{kind}** | **{report.figure(statistics.geometric_mean(ratios))}** | |")
            print(lines[-1], flush=True)
    if options.publish:
        report.publish_table("native", "\n".join(lines))


if __name__ == "__main__":
    main()
