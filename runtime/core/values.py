"""The run-time form of the values that Python has no type for."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from ndscript.frontend.constants import CPU, Device

__all__ = ["CPU", "Array", "ClassName", "Device", "Future", "Scalar", "Sealed", "TensorKeyed", "is_sparse"]

Array = np.ndarray[Any, np.dtype[Any]]
Scalar = int | float | bool | complex


class Sealed(Array):
    """A tensor that only a few kernels understand. It shows its shape, and refuses all else: its elements are NaN."""

    refusal: ClassVar[str]

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(self.refusal)

    __array_ufunc__ = __array_function__ = __getitem__ = _refuse

    def through(self, name: str, form: Any, kernel: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        """Calls an operator whose trait `quantised` is `form`, whose first argument it is, or is the first in."""
        return kernel(*arguments)

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Sealed):  # A view or a copy is being made.
            self._refuse()


def is_sparse(value: object) -> bool:
    """For code that need not import their class."""
    return isinstance(value, Sealed) and hasattr(value, "is_coalesced")


class TensorKeyed(MutableMapping[Array, Any]):
    """A `Dict[Tensor, ...]`. As in torch, a key is that very tensor, whatever its elements."""

    def __init__(self, pairs: Iterable[tuple[Array, Any]] = ()) -> None:
        self._pairs = {id(key): (key, value) for key, value in pairs}

    @classmethod
    def of(cls, *items: Any) -> "TensorKeyed":
        return cls(zip(items[::2], items[1::2]))

    def __getitem__(self, key: Array) -> Any:
        if id(key) not in self._pairs:
            raise KeyError("this tensor")
        return self._pairs[id(key)][1]

    def __setitem__(self, key: Array, value: Any) -> None:
        self._pairs[id(key)] = key, value

    def __delitem__(self, key: Array) -> None:
        if self._pairs.pop(id(key), None) is None:
            raise KeyError("this tensor")

    def __iter__(self) -> Iterator[Array]:
        return (key for key, _ in self._pairs.values())

    def __len__(self) -> int:
        return len(self._pairs)

    def __sizeof__(self) -> int:
        return self._pairs.__sizeof__()

    def popitem(self) -> tuple[Array, Any]:
        return self._pairs.popitem()[1]

    def copy(self) -> "TensorKeyed":
        return TensorKeyed(self._pairs.values())


class ClassName:
    """What `type(x)` gives: it can be shown and compared, and leads to nothing of Python's."""

    def __init__(self, name: str, python: type) -> None:
        self._name, self._python = f"torch.{name}" if name in ("Tensor", "device") else name, python

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClassName) and self._python is other._python

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f"<class '{self._name}'>"


class Future:
    """The result of `torch.jit.fork`, which has run by the time it returns."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def wait(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return "<future>"
