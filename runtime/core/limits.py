"""The limits that a host sets."""

import math
from numbers import Real
from typing import Any, NoReturn

from ndscript.typesys.errors import Error


class Limits:
    """What one call may use: `seconds` on the clock, bytes of `memory` held at once, and `steps`. None is no limit.

    A step is a turn of a loop, a call of a script's function, or an item that a built-in draws from an iterator.
    """

    __slots__ = ("memory", "seconds", "steps")
    seconds: float | None
    memory: int | None
    steps: int | None

    def __init__(self, seconds: float | None = None, memory: int | None = None, steps: int | None = None) -> None:
        for name, value, kind in (("seconds", seconds, float), ("memory", memory, int), ("steps", steps, int)):
            object.__setattr__(self, name, _amount(name, value, kind))

    def _values(self) -> tuple[float | None, int | None, int | None]:
        return self.seconds, self.memory, self.steps

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("limits cannot be changed: make new ones")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Limits) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __reduce__(self) -> tuple[Any, ...]:
        return Limits, self._values()

    def __repr__(self) -> str:
        return "Limits(seconds={}, memory={}, steps={})".format(*self._values())


def _amount(name: str, value: Any, kind: type) -> Any:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or value != value or value < 0:
        raise Error(f"the limit `{name}` must be None or a number that is not negative, not {value!r:.40}")
    return None if value == math.inf else kind(value if value < 2**63 else 2**63)


def require_limits(limits: object) -> Limits | None:
    if limits is None or isinstance(limits, Limits):
        return limits
    raise Error(f"`limits` must be an ndscript.Limits or None, not {type(limits).__name__}")
