"""Writes the list of torch's operator schemas, against which calls of operators that we lack are checked,
and the list of the operators that are functions of the module `torch`.

Run it in an environment with torch, from the root of the checkout.
"""

import re
from pathlib import Path

import torch

TARGET = Path("runtime/dispatch/torch_schemas.txt")
FUNCTIONS = Path("frontend/torch_functions.txt")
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


if __name__ == "__main__":
    TARGET.write_text(listing(), encoding="utf-8")
    FUNCTIONS.write_text(functions(), encoding="utf-8")
