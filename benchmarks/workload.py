"""A workload is the file `workloads/CLASS/NAME.py`.

Above the line `# ---- inputs ----` is the script, whose function NAME is called. Below it is plain Python, with a
generator `inputs(rng)` of argument tuples and perhaps:

    CALLS        how many calls make a round
    SCALE        the size against which errors are judged, where a result may be far below it
    source(rng)  writes the script, for the class `check`
    ARCHIVE      an installed package, and the archive in it that is loaded in place of a script
    build()      makes a torch.jit module or an exported program, which is saved and then loaded in place of a script
    onnx(path)   gives a function that does the same through ONNX Runtime, given the archive's path
"""

import importlib.util
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).with_name("workloads")
# Nothing has been tuned on these. Take a workload off the list when its profile leads to a change.
HELD_OUT = (FOLDER / "held_out.txt").read_text(encoding="utf-8").split()
MARKER = "# ---- inputs ----\n"
Arguments = tuple[Any, ...]


class Workload:
    def __init__(self, path: Path) -> None:
        self.path, self.kind, self.name = path, path.parent.name, path.stem
        self.script, _, plain = path.read_text(encoding="utf-8").partition(MARKER)
        self.names: dict[str, Any] = {}
        exec(compile("\n" * (self.script.count("\n") + 1) + plain, path, "exec"), self.names)
        self.scale = self.names.get("SCALE", 0)
        self.rng = np.random.default_rng(0)
        self._inputs = self.names["inputs"](self.rng)

    def batch(self) -> list[Arguments]:
        return list(islice(self._inputs, self.names.get("CALLS", 2)))

    def packaged_archive(self) -> Path:
        package, file = self.names["ARCHIVE"]
        spec = importlib.util.find_spec(package)  # Found and not imported, which would import torch.
        if spec is None or spec.origin is None:
            raise ModuleNotFoundError(f"No module named {package!r}")
        return Path(spec.origin).parent / file
