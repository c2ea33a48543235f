"""Writes the list of torch's operator schemas, against which calls of operators that we lack are checked,
and the list of the operators that are functions of the module `torch`.

Run it in an environment with torch, from the root of the checkout.
"""

import pkgutil
import re
from operator import attrgetter
from pathlib import Path

import torch

TARGET = Path("runtime/dispatch/torch_schemas.txt")
FUNCTIONS = Path("frontend/torch_functions.txt")
MEMBERS = Path("frontend/torch_members.txt")
OWNERS = "Tensor nn nn.functional nn.init nn.utils linalg fft special jit amp backends compiler cuda library version"
NAMESPACES = ("aten::", "prim::", "quantized::", "profiler::")
# The interpreter's own instructions, which no script or archive can name.
INTERNAL = re.compile(r"prim::((?!NumToTensor|RaiseException|TupleIndex|Enum[NV])[A-Z]|oneDNN|rpc_|profile)")


def listing() -> str:
    schemas = dict.fromkeys(map(str, torch._C._jit_get_all_schemas()))
    kept = [text for text in schemas if text.startswith(NAMESPACES) and not INTERNAL.match(text)]
    return "".join(f"{text}\n" for text in sorted(kept, key=lambda text: re.split(r"[.(]", text)[0]))


def functions() -> str:
    """Many operators are only methods, such as `view`, or live in another module, such as `gelu`."""
    names = {schema.name.removeprefix("aten::") for schema in torch._C._jit_get_all_schemas()}
    names.add("get_default_dtype")  # torch has no operator for it, but we do.
    return "".join(f"{name}\n" for name in sorted(names) if callable(getattr(torch, name, None)))


def members() -> str:
    """A line for each of the namespaces that code asks about with `hasattr`: its name, then all that it has."""
    lines = []
    for path, owner in {
        "torch": torch,
        **{f"torch.{name}": attrgetter(name)(torch) for name in OWNERS.split()},
    }.items():
        names = {*dir(owner), *(found.name for found in pkgutil.iter_modules(getattr(owner, "__path__", [])))}
        lines.append(f"{path} {' '.join(sorted(names))}\n")
    return "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(listing(), encoding="utf-8")
    MEMBERS.write_text(members(), encoding="utf-8")
    FUNCTIONS.write_text(functions(), encoding="utf-8")
