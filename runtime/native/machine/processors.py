"""The processor that code is compiled for."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

MASK = "NDSCRIPT_WITHOUT"  # Features to do without, by LLVM's names and with commas between them.


class Processor(NamedTuple):
    triple: str
    name: str
    features: str
    vector_bytes: int
    registers: int  # For vectors.


def described(triple: str, name: str, features: dict[str, bool]) -> Processor:
    """A feature that is off takes with it all that build on it, so those come last."""
    listed = ",".join(
        f"{'+' if has else '-'}{feature}" for feature, has in sorted(features.items(), key=lambda pair: not pair[1])
    )
    if not triple.startswith("x86"):
        return Processor(triple, name, listed, 16, 32)
    has_avx = features.get("avx", False)
    has_avx512 = has_avx and all(features.get(feature, False) for feature in ("avx2", "fma", "avx512f"))
    return Processor(triple, name, listed, 64 if has_avx512 else 32 if has_avx else 16, 32 if has_avx512 else 16)


@cache
def target() -> Processor:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    masked = os.environ.get(MASK, "").split(",")
    features = {name: has and name not in masked for name, has in binding.get_host_cpu_features().items()}
    return described(binding.get_process_triple(), binding.get_host_cpu_name(), features)
