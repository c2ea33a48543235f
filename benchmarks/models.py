"""ResNet-50 from torchvision's source, each time in a new process: `python -m benchmarks.models`.

It times a check by ndscript, and then, for ndscript and for torch, importing, building the model and loading its
weights. A process is timed until it reports that it is ready; after that it gives a result, and the two must agree.
The exit status is 1 if the check takes a second, or if torch is ready sooner.
"""

import argparse
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TARGET_SECONDS = 1.0
# ResNet needs none of torchvision's compiled operators, which load only beside the build of torch that they were made
# for. Skipping their registration can only save torch time.
SETTING = """import sys
source, weights, result = sys.argv[1:]
sys.modules["torchvision._meta_registrations"] = type(sys)("skipped")
"""
READY = "\nprint(flush=True)\n"
IMAGE = "import numpy; image = numpy.random.default_rng(0).random((1, 3, 64, 64), 'float32')\n"
MAKE_WEIGHTS = "import torch, torchvision; torch.save(torchvision.models.resnet50().state_dict(), weights)" + READY
PROGRAMS = {
    "ndscript checks": f"""
import ndscript
found = ndscript.check(open(source).read(), source, instances=["resnet50()"])
assert not [item for item in found if item.severity == "error"], found
{READY}""",
    "ndscript builds and loads": f"""
import ndscript
model = ndscript.compile(open(source).read(), source, functions=["resnet50"]).resnet50()
model.load_state_dict(ndscript.load_weights(weights))
model.eval()
{READY}{IMAGE}numpy.save(result, model(image))""",
    "torch builds and loads": f"""
import torch
from torchvision.models.resnet import resnet50
model = resnet50()
model.load_state_dict(torch.load(weights))
model.eval()
{READY}{IMAGE}numpy.save(result, model(torch.from_numpy(image)).detach().numpy())""",
}


def seconds_until_ready(program: str, *paths: Path) -> float:
    command, start = [sys.executable, "-c", SETTING + program, *map(str, paths)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "OMP_NUM_THREADS": "1"}) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"this program failed:\n{program}")
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.models", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="processes of each kind, after one to warm the caches")
    options = parser.parse_args()
    if (package := importlib.util.find_spec("torchvision")) is None:
        sys.exit("this needs torch and torchvision")
    source = Path(package.origin).parent / "models" / "resnet.py"
    times = {name: [] for name in PROGRAMS}
    with tempfile.TemporaryDirectory() as scratch:
        weights, results = Path(scratch, "weights.pt"), {name: Path(scratch, f"{name}.npy") for name in PROGRAMS}
        seconds_until_ready(MAKE_WEIGHTS, source, weights, Path(scratch))
        for _ in range(options.rounds + 1):
            for name, program in PROGRAMS.items():
                times[name].append(seconds_until_ready(program, source, weights, results[name]))
        ours, theirs = (np.load(results[f"{side} builds and loads"]) for side in ("ndscript", "torch"))
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())
    medians = {name: statistics.median(measured[1:]) for name, measured in times.items()}
    for name, measured in times.items():
        print(f"{name:<26} {medians[name]:.2f} s, from {min(measured[1:]):.2f} to {max(measured[1:]):.2f}")
    is_ahead = medians["ndscript builds and loads"] < medians["torch builds and loads"]
    return int(medians["ndscript checks"] >= TARGET_SECONDS or not is_ahead)


if __name__ == "__main__":
    sys.exit(main())
