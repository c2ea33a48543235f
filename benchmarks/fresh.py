"""A short-lived program: it imports one contender, compiles a script, calls it once, and reports its peak memory."""

import os
import pickle
import resource
import sys

import numpy as np


def peak_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open("/proc/self/status") as status:  # On Linux, `ru_maxrss` starts from the parent's.
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


side, path, name, arguments = pickle.load(sys.stdin.buffer)
if side == "ndscript":
    sys.modules.update(dict.fromkeys(["scipy", "numba", "llvmlite"]))
    import ndscript

    with open(path, encoding="utf-8") as file:
        result = getattr(ndscript.compile(file.read(), functions=[name]), name)(*arguments)
else:
    import torch

    sys.path.insert(0, os.path.dirname(path))
    function = torch.jit.script(getattr(__import__(os.path.basename(path).removesuffix(".py")), name))
    with torch.inference_mode():
        result = function(*[torch.from_numpy(a) if isinstance(a, np.ndarray) else a for a in arguments]).numpy()
pickle.dump((result, peak_bytes()), sys.stdout.buffer)
sys.stdout.flush()
os._exit(0)  # Tearing the interpreter down is no part of the time to a first result.
