"""Quantised models beside torch.jit and their float32 originals: `python -m benchmarks.quantised`.

ResNet-18 is quantised statically for the x86 engine, and MiniLM dynamically. ndscript has the `native` extra.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import report
from benchmarks.__main__ import on_cores
from benchmarks.measuring import TORCH, Bench
from benchmarks.networks import NATIVE, Saved, WithKernels, drawn

FLOATING = "float32"
# A value that is rounded the other way changes all that follows, so results are compared as wholes.
MOST_ERROR = 0.1


class Quantising(Saved):
    def record(self, name, path):
        warnings.simplefilter("ignore")
        torch, quantization = self.torch, import_module("torch.ao.quantization")
        torch.manual_seed(0)
        model, inputs, is_traced = getattr(import_module("benchmarks.network_zoo"), name)()
        example = tuple(map(torch.from_numpy, drawn(inputs, np.random.default_rng(0))))
        with torch.no_grad():
            if is_traced:
                quantised = quantization.quantize_dynamic(model.eval())
            else:
                quantised = getattr(import_module("torchvision.models.quantization"), name)().eval()
                quantised.fuse_model()
                quantised.qconfig = quantization.get_default_qconfig("x86")
                quantization.prepare(quantised, inplace=True)(*example)
                quantization.convert(quantised, inplace=True)
            for each, file in ((quantised, path), (model.eval(), f"{path}.{FLOATING}")):
                (torch.jit.trace(each, example, check_trace=False) if is_traced else torch.jit.script(each)).save(file)
        return inputs


class Floating(WithKernels):
    def open(self, path, examples):
        super().open(f"{path}.{FLOATING}", examples)


class QuantisedBench(Bench):
    kinds = {TORCH: Quantising, FLOATING: Floating, NATIVE: WithKernels}

    def seconds_of(self, name):
        path, rng, names = str(self.scratch / f"{name}.pt"), np.random.default_rng(1), list(self.kinds)
        inputs = self._ask(TORCH, "record", name, path)
        self._each(0, names, "open", path, [drawn(inputs, rng)])
        samples, end = [], time.monotonic() + self.seconds
        while len(samples) < 12 or time.monotonic() < end:
            answers = self._each(len(samples), names, "run", [drawn(inputs, rng) for _ in range(2)])
            expected, found = (answers[side][1][0][0] for side in (TORCH, NATIVE))
            assert np.linalg.norm(found - expected) < MOST_ERROR * np.linalg.norm(expected)
            samples.append({side: seconds for side, (seconds, _) in answers.items()})
        return [statistics.median(sample[side] for sample in samples[3:]) for side in names]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.quantised", description=__doc__)
    parser.add_argument("names", nargs="*", default=["resnet18", "minilm"], help="resnet18, minilm or both")
    parser.add_argument("--threads", type=int, default=1, help="for each contender (default: 1)")
    parser.add_argument("--seconds", type=float, default=3, help="how long to measure each model (default: 3)")
    options = parser.parse_args()
    print("| model, in ms | torch.jit, int8 | ndscript, float32 | ndscript, int8 | over torch.jit | over float32 |")
    print("| --- |" + " --: |" * 5)
    with (
        tempfile.TemporaryDirectory() as scratch,
        on_cores(options.threads),
        closing(QuantisedBench(options.threads, options.seconds, Path(scratch))) as bench,
    ):
        for name in options.names:
            seconds = bench.seconds_of(name)
            ratios = (report.figure(peer / seconds[2]) for peer in seconds[:2])
            print(f"| {name} | {' | '.join([*(f'{each * 1e3:.3g}' for each in seconds), *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
