"""Measures the workloads. Every figure is the peer's cost divided by ndscript's: above 1, ndscript is ahead."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks import report
from benchmarks.measuring import Bench
from benchmarks.workload import FOLDER, Workload


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Both sides get the same cores, since on a shared machine one core can be much slower than the next."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    yield
    os.sched_setaffinity(0, allowed)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="only the workloads whose CLASS/NAME contains one of these")
    parser.add_argument("--seconds", type=float, default=3, help="how long to measure each workload (default: 3)")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/performance.md")
    options = parser.parse_args()
    if options.publish and options.patterns:
        parser.error("--publish needs all the workloads")
    paths = [
        path
        for kind in report.CLASSES
        for path in sorted(FOLDER.glob(f"{kind}/*.py"))
        if any(pattern in f"{kind}/{path.stem}" for pattern in options.patterns or [""])
    ]
    rows = []
    print(report.table(rows))
    with tempfile.TemporaryDirectory() as scratch:
        for threads, chosen in {1: paths, 2: [path for path in paths if path.parent.name == "model"]}.items():
            with on_cores(threads), closing(Bench(threads, options.seconds, Path(scratch))) as bench:
                for path in chosen:
                    rows += (measured := bench.measure(Workload(path)))
                    print(*map(report.line, measured), sep="\n", flush=True)
    print(f"\n{report.summary(rows)}")
    if options.publish:
        report.publish(rows)


if __name__ == "__main__":
    main()
