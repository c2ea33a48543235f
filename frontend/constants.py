"""The constant values that Python has no type for."""

import re
from typing import NamedTuple, Self

from ndscript.typesys.dtypes import NAMES
from ndscript.typesys.types import EnumType

_DEVICE = re.compile(r"(cpu|cuda|mps|xpu|xla|meta|hip|hpu|ipu|lazy|mtia|maia|vulkan)(?::(0|[1-9]\d{0,2}))?")


class Device(str):
    """A device, as its own name: `cpu` or `cuda:1`. Scripts may name any device, but tensors live on the CPU."""

    __slots__ = ()

    def __new__(cls, name: str) -> Self:
        if not _DEVICE.fullmatch(name):
            raise RuntimeError(f"{name[:40]!r} is not the name of a device, such as 'cpu' or 'cuda:0'")
        return super().__new__(cls, name)

    @property
    def type(self) -> str:
        return str(self).partition(":")[0]

    @property
    def number(self) -> int | None:
        return int(self.partition(":")[2]) if ":" in self else None


CPU = Device("cpu")


class NamedDtype(int):
    """torch's number for a dtype, while a constant is worked out or a text is made. A run has the plain number."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"torch.{NAMES[self]}" if self in NAMES else int.__repr__(self)

    def __format__(self, spec: str) -> str:
        return int.__format__(self, spec) if spec.endswith(tuple("bdnoxX")) else format(repr(self), spec)

    def __bool__(self) -> bool:
        return True


class Member(NamedTuple):
    """A member of a script's enum, before the runtime has made its class."""

    type: EnumType
    name: str
