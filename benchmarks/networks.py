"""Whole models beside torch.jit and ONNX Runtime: `python -m benchmarks.networks`.

Each contender has a process of its own on the same cores. torch.jit runs both as saved and frozen, and the quicker
counts. ndscript runs with the `native` extra after `warm_up`, and on numpy alone.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks import report, sides
from benchmarks.__main__ import on_cores
from benchmarks.measuring import ONNX, OURS, TORCH, Bench, require_same

NAMES = "resnet18 mobilenet_v3 unet minilm vit_tiny gpt2_step lstm_tagger policy_mlp".split()
FROZEN, NATIVE = "frozen", "native"
TURN_SECONDS = 0.03


def drawn(inputs, rng):
    """Sizes that are equal ranges come out equal."""
    chosen = {size: int(rng.choice(size)) for shape, _ in inputs for size in shape if isinstance(size, range)}
    shapes = ([chosen.get(size, size) for size in shape] for shape, _ in inputs)
    return tuple(
        rng.standard_normal(shape, "float32") if values is None else rng.integers(values.start, values.stop, shape)
        for shape, (_, values) in zip(shapes, inputs)
    )


class Saved(sides.TorchJit):
    def record(self, name, path):
        warnings.simplefilter("ignore")
        torch = self.torch
        torch.manual_seed(0)
        model, inputs, is_traced = getattr(import_module("benchmarks.network_zoo"), name)()
        example = tuple(map(torch.from_numpy, drawn(inputs, np.random.default_rng(0))))
        norms = [layer for layer in model.modules() if hasattr(layer, "running_mean")]
        names = [f"input_{index}" for index in range(len(inputs))]
        varying = {
            name: {axis: "length" for axis, size in enumerate(shape) if isinstance(size, range)}
            for name, (shape, _) in zip(names, inputs)
        }
        with torch.no_grad():
            for layer in norms:  # Without true statistics, the activations of random weights would fade to nothing.
                layer.momentum = 1.0
            if norms:
                model(*(torch.cat([x, torch.randn_like(x) / 2, torch.randn_like(x) * 2]) for x in example))
            model.eval()
            (torch.jit.trace(model, example, check_trace=False) if is_traced else torch.jit.script(model)).save(path)
            torch.onnx.export(model, example, f"{path}.onnx", dynamo=False, input_names=names, dynamic_axes=varying)
        return inputs

    def open(self, path, examples):
        self.function = self.torch.jit.load(path)


class Frozen(Saved):
    def open(self, path, examples):
        super().open(path, examples)
        with suppress(RuntimeError):
            self.function = self.torch.jit.optimize_for_inference(self.torch.jit.freeze(self.function))


class Session(sides.Side):
    def open(self, path, examples):
        runtime = import_module("onnxruntime")
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = self.threads
        session = runtime.InferenceSession(f"{path}.onnx", settings)
        names, is_single = [given.name for given in session.get_inputs()], len(session.get_outputs()) == 1
        self.function = lambda *given: session.run(None, dict(zip(names, given)))[0 if is_single else slice(None)]


class WithKernels(sides.Side):
    def open(self, path, examples):
        ndscript = import_module("ndscript")
        self.function = ndscript.load(path)
        for arguments in examples:
            ndscript.warm_up(self.function, *arguments)


class OnNumpy(sides.Ndscript, WithKernels):
    pass


class NetworkBench(Bench):
    kinds = {TORCH: Saved, FROZEN: Frozen, ONNX: Session, NATIVE: WithKernels, OURS: OnNumpy}

    def seconds_of(self, name):
        """Of a call under torch.jit, ONNX Runtime, our kernels and numpy alone."""
        path, rng, names = str(self.scratch / f"{name}.pt"), np.random.default_rng(1), list(self.kinds)
        inputs = self._ask(TORCH, "record", name, path)
        varies = any(isinstance(size, range) for shape, _ in inputs for size in shape)
        self._each(0, names, "open", path, [drawn(inputs, rng) for _ in range(3 if varies else 1)])
        samples, calls, end = [], 2, time.monotonic() + self.seconds
        while len(samples) < 12 or time.monotonic() < end:
            answers = self._each(len(samples), names, "run", [drawn(inputs, rng) for _ in range(calls)])
            for _, results in answers.values():
                require_same(answers[TORCH][1], results, 0)
            samples.append({side: seconds for side, (seconds, _) in answers.items()})
            calls = min(max(round(TURN_SECONDS / samples[-1][ONNX]), 2), 500)
        saved, frozen, *others = (statistics.median(sample[side] for sample in samples[3:]) for side in names)
        return min(saved, frozen), *others


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.networks", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"some of {', '.join(NAMES)}")
    parser.add_argument("--threads", type=int, default=1, help="for each contender (default: 1)")
    parser.add_argument("--seconds", type=float, default=3, help="how long to measure each model (default: 3)")
    parser.add_argument("--publish", action="store_true", help="rewrite the figures in docs/performance.md")
    options = parser.parse_args()
    lines = [
        "| model, in ms | torch.jit | ONNX Runtime | ndscript | on numpy alone | over torch.jit | over ONNX Runtime |",
        "| --- |" + " --: |" * 6,
    ]
    print(*lines, sep="\n")
    ratios = []
    with (
        tempfile.TemporaryDirectory() as scratch,
        on_cores(options.threads),
        closing(NetworkBench(options.threads, options.seconds, Path(scratch))) as bench,
    ):
        for name in options.names:
            seconds = bench.seconds_of(name)
            ratios.append([peer / seconds[2] for peer in seconds[:2]])
            cells = [*(f"{each * 1e3:.3g}" for each in seconds), *map(report.figure, ratios[-1])]
            lines.append(f"| {name} | {' | '.join(cells)} |")
            print(lines[-1], flush=True)
    means = (f"**{report.figure(statistics.geometric_mean(column))}**" for column in zip(*ratios))
    lines.append(f"| **geometric mean** | | | | | {' | '.join(means)} |")
    print(lines[-1])
    if options.publish:
        report.publish_table(f"networks {options.threads}", "\n".join(lines))


if __name__ == "__main__":
    main()
