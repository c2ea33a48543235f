"""Declaring an operator: its schema, dtypes, dtype rule, shape rule and kernel, in one place.

A kernel takes every parameter of its schema by position, in the schema's order, with the defaults filled in. It reports
a wrong call with the exception that torch raises, and never writes to an argument that its schema does not mark `!`.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from ndscript.runtime.dispatch.dispatcher import Kernel, dispatching
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, same
from ndscript.typesys.dtypes import DtypeSet
from ndscript.typesys.schema import Schema, parse_schema

_K = TypeVar("_K", bound=Kernel)


class Operator:
    """One overload. Nothing is parsed or built until a script uses it."""

    def __init__(
        self,
        text: str,
        kernel: Kernel | None,
        *,
        dtypes: DtypeSet | None = None,
        result: DtypeRule = same,
        shape: Callable[..., Any] | None = None,
        bodies: Mapping[DtypeSet, Kernel] | None = None,
        needs_context: bool = False,
        reshapes: bool = False,
        inline: str | None = None,
    ) -> None:
        self.text = text if "::" in text.partition("(")[0] else f"aten::{text}"
        self.name, _, self.overload = self.text.partition("(")[0].partition(".")
        self.kernel = kernel  # None for an operator that torch has and we lack.
        self.dtypes = dtypes  # None where the kernel is called as it is: it takes no tensor, or only asks about one.
        self.result = result
        self.shape = shape
        self.bodies = bodies or {}  # Kernels that stand in for `kernel` on some dtypes.
        self.needs_context = needs_context  # The unit's `Context` is passed after the other arguments.
        self.reshapes = reshapes
        self.inline = inline  # A Python expression over the parameters, which generated code has in place of a call.

    @cached_property
    def schema(self) -> Schema:
        return parse_schema(self.text)

    @property
    def implemented(self) -> bool:
        return self.kernel is not None

    @cached_property
    def call(self) -> Kernel:
        """What generated code calls: the kernel, behind the checks and conversions that the declaration asks for."""
        if self.kernel is None:
            return self._missing
        if self.dtypes is None:
            return self.kernel
        return dispatching(self.schema, self.kernel, self.bodies, self.dtypes, self.result)

    def _missing(self, *arguments: object) -> None:
        raise NotImplementedError(f"ndscript does not implement the operator {self.text.partition('(')[0]}")

    def __repr__(self) -> str:
        return f"<operator {self.text}>"


BUILT_IN: dict[str, list[Operator]] = {}


def declare(declared: Operator) -> Operator:
    BUILT_IN.setdefault(declared.name, []).append(declared)
    return declared


def operator(*schemas: str, **traits: Any) -> Callable[[_K], _K]:
    """Declares the decorated kernel under each of `schemas`. `traits` are the keywords of `Operator`."""

    def register(kernel: _K) -> _K:
        for text in schemas:
            declare(Operator(text, kernel, **traits))
        return kernel

    return register
