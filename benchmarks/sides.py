"""What runs in each contender's own process: preparing a workload, and timing a round of calls."""

import gc
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workload import Arguments, Workload


def converted(value: Any, leaf: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: converted(item, leaf) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(converted(item, leaf) for item in value)
    return leaf(value)


class Side:
    function: Callable[..., Any]

    def __init__(self, threads: int, scratch: Path) -> None:
        self.threads, self.scratch = threads, scratch

    def to_tensor(self, array: np.ndarray) -> Any:
        return array.astype(array.dtype.name)

    def from_tensor(self, value: Any) -> Any:
        return value

    def mode(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def timed(self, action: Callable[[], Any]) -> tuple[float, Any]:
        """On one thread the clock is CPU time, which leaves out the machine's other users."""
        clock = time.process_time if self.threads == 1 else time.perf_counter
        start = clock()
        result = action()
        return clock() - start, result

    def run(self, batch: list[Arguments]) -> tuple[float, list[Any]]:
        """The seconds for one call, and all the results."""
        tensors: dict[int, Any] = {}

        def own(value: Any) -> Any:
            if isinstance(value, np.ndarray) and id(value) not in tensors:
                tensors[id(value)] = self.to_tensor(value)
            return tensors.get(id(value), value)

        function = self.function
        with self.mode():
            calls = converted(batch, own)
            seconds, results = self.timed(lambda: [function(*arguments) for arguments in calls])
        return seconds / len(batch), converted(results, self.from_tensor)


class TorchJit(Side):
    def __init__(self, threads: int, scratch: Path) -> None:
        super().__init__(threads, scratch)
        self.torch = import_module("torch")
        self.torch.set_num_threads(threads)

    def to_tensor(self, array: np.ndarray) -> Any:
        return self.torch.from_numpy(array).clone()

    def from_tensor(self, value: Any) -> Any:
        return value.numpy() if isinstance(value, self.torch.Tensor) else value

    def mode(self) -> AbstractContextManager[Any]:
        return self.torch.inference_mode()

    def compile(self, source: str, name: str) -> float:
        path = self.scratch / f"script_{len(sys.modules)}.py"  # torch.jit reads a function's text from its file.
        path.write_text(source, encoding="utf-8")
        module = sys.modules[path.stem] = type(sys)(path.stem)
        module.__file__ = str(path)

        def script() -> Any:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
            return self.torch.jit.script(getattr(module, name))

        seconds, self.function = self.timed(script)
        return seconds

    def build(self, workload: Path, archive: Path) -> None:
        # Beside a torch for the CPU alone this module fails to import. It serves operators that no model here uses.
        sys.modules.setdefault("torchvision._meta_registrations", type(sys)("unused"))
        self.torch.manual_seed(0)
        built = Workload(workload).names["build"]()
        with archive.open("wb") as file:
            (self.torch.jit if isinstance(built, self.torch.nn.Module) else self.torch.export).save(built, file)

    def load(self, workload: Path, archive: Path) -> None:
        with zipfile.ZipFile(archive) as records, archive.open("rb") as file:
            if any(name.endswith("/archive_format") for name in records.namelist()):
                self.function = self.torch.export.load(file).module()
            else:
                self.function = self.torch.jit.load(file, map_location="cpu")


class Ndscript(Side):
    """On numpy alone: the optional packages cannot be imported."""

    def __init__(self, threads: int, scratch: Path) -> None:
        super().__init__(threads, scratch)
        sys.modules.update(dict.fromkeys(["scipy", "numba", "llvmlite"]))
        self.ndscript = import_module("ndscript")

    def compile(self, source: str, name: str) -> float:
        seconds, self.function = self.timed(lambda: getattr(self.ndscript.compile(source, functions=[name]), name))
        return seconds

    def load(self, workload: Path, archive: Path) -> None:
        self.function = self.ndscript.load(archive)


class Native(Side):
    def compile(self, source: str, name: str) -> float:
        import_module("llvmlite.binding")  # Once in a process, so no part of any one compile time.
        unit = import_module("ndscript").compile(source, functions=[name], native=True)
        seconds, self.function = self.timed(lambda: getattr(unit, name))
        return seconds


class OnnxRuntime(Side):
    def load(self, workload: Path, archive: Path) -> None:
        self.function = Workload(workload).names["onnx"](archive, self.threads)


SIDES = {"torch.jit": TorchJit, "ndscript": Ndscript, "native": Native, "ONNX Runtime": OnnxRuntime}
_side: Side


def start(kind: type[Side], threads: int, scratch: Path) -> None:
    global _side
    _side = kind(threads, scratch)


def ask(method: str, *arguments: Any) -> Any:
    if method != "run":
        gc.freeze()  # Neither side pays for scanning what it has imported.
    return getattr(_side, method)(*arguments)
