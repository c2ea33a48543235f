"""The run-time form of the values that Python has no type for."""

from typing import Any, ClassVar, NoReturn

import numpy as np

from ndscript.frontend.constants import CPU, Device

__all__ = ["CPU", "Array", "Device", "Future", "Scalar", "Sealed"]

Array = np.ndarray[Any, np.dtype[Any]]
Scalar = int | float | bool | complex


class Sealed(Array):
    """A tensor that only a few kernels understand. It shows its shape, and refuses all else: its elements are NaN."""

    refusal: ClassVar[str]

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotImplementedError(self.refusal)

    __array_ufunc__ = __array_function__ = __getitem__ = _refuse

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, Sealed):  # A view or a copy is being made.
            self._refuse()


class Future:
    """The result of `torch.jit.fork`, which has run by the time it returns."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def wait(self) -> Any:
        return self.value

    def __repr__(self) -> str:
        return "<future>"
