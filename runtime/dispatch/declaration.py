"""Declaring an operator: its schema, dtypes, dtype rule, shape rule, traits and kernel, in one place.

A kernel takes every parameter of its schema by position, in the schema's order, with the defaults filled in. It reports
a wrong call with the exception that torch raises, and never writes to an argument that its schema does not mark `!`.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ndscript.runtime.dispatch.dispatcher import Kernel, dispatching
from ndscript.runtime.dispatch.dtype_rules import DtypeRule, same
from ndscript.runtime.dispatch.quantised import taking_quantised
from ndscript.runtime.dispatch.shortcuts import straight_to_ufunc
from ndscript.runtime.dispatch.traits import Aliasing, Kind, Traits, inherited, traits_of
from ndscript.typesys.dtypes import HALVES, DType, DtypeSet
from ndscript.typesys.schema import Schema, parse_schema
from ndscript.typesys.types import Type

_K = TypeVar("_K", bound=Kernel)
CONSTANT = "constant"  # As a derivative: the result has no history, as far as this input goes.


class Operator:
    """One overload. Nothing is parsed or built until a script uses it."""

    home = ""  # For a built-in one, the module below `runtime/operators` whose import declares it.
    imported_as: object = None  # That module's spec, which is new for each attempt to import it.

    added = False  # True of a host's operator, whose effects are unknown: it may keep, change or return anything.
    siblings: Mapping[str, "Operator"] = {}  # For a host's, those of its library, which its derivative may call.
    shrinks: tuple[int, ...] = ()  # See `Signature.shrinks`.
    family: Mapping[str, Any] = {}  # The traits that it has unless it states others.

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
        elementwise: bool = False,
        ufunc: np.ufunc | None = None,
        check: Callable[..., None] | None = None,
        shortcut: Callable[[Kernel], Kernel] | None = None,
        functional: "Operator | None" = None,
        derivative: str | Mapping[str, str] | None = None,
        decomposition: str | None = None,
        **stated: Any,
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
        self.elementwise = elementwise  # The result has the shape that all its tensors broadcast to.
        self.ufunc = ufunc  # See `ufunc_dtypes`.
        self.check = check  # Sees the arguments before they are converted. A ufunc or a shortcut goes past it.
        self.shortcut = shortcut  # Given the general way of calling, makes one that is quicker in the usual case.
        self.functional = functional  # For an in-place or `out=` form, the operator whose result it stores.
        # The gradient of the first tensor, or of each by its name, as an expression: see `autodiff/derivatives.py`.
        self.derivative = derivative
        self.decomposition = decomposition  # In place of that, its result as an expression of other operators.
        self.stated = stated  # Fields of `Traits`.

    @cached_property
    def schema(self) -> Schema:
        return parse_schema(self.text)

    @property
    def implemented(self) -> bool:
        return self.kernel is not None

    @cached_property
    def traits(self) -> Traits:
        if self.added or not self.implemented:
            return traits_of(self.schema, {"aliasing": Aliasing.ANY, "has_effects": True})
        implied: dict[str, Any] = {
            "kind": Kind.ELEMENTWISE if self.elementwise else Kind.OTHER,
            "has_effects": self.needs_context,
            "is_bounded": self.elementwise or hasattr(self.shape, "is_bounded"),
        }
        if self.functional is not None:
            implied = inherited(self.functional.traits, self.schema)
        if self.reshapes:
            implied["aliasing"] = Aliasing.ANY
        return traits_of(self.schema, {**implied, **self.family, **self.stated})

    def instance(self) -> "Operator":
        """The operator for one place of use. Only one that has state is more than itself."""
        return self

    @cached_property
    def ufunc_dtypes(self) -> frozenset[DType]:
        """The operator is just `ufunc(*operands)` where all operands have one of these dtypes, and `alpha` is 1."""
        if self.ufunc is None or self.dtypes is None:
            return frozenset()
        names = self.dtypes.names.difference(HALVES.names, *(special.names for special in self.bodies))
        return frozenset(dtype for dtype in map(np.dtype, names) if self.result.lifted(dtype) is dtype)

    @cached_property
    def call(self) -> Kernel:
        """What generated code calls: the kernel, behind the checks and conversions that the declaration asks for."""
        if self.kernel is None:
            return self._missing
        call = self.kernel
        if self.dtypes is not None:
            call = dispatching(self.schema, self.kernel, self.bodies, self.dtypes, self.result, self.check)
        if self.ufunc is not None:
            call = straight_to_ufunc(self.schema, self.ufunc, self.ufunc_dtypes, call)
        call = call if self.shortcut is None else self.shortcut(call)
        return taking_quantised(self.name, form, call) if (form := self.traits.quantised) else call

    def predict(self, facts: Sequence[Any], types: Sequence[Type | None]) -> Any:
        """The fact of the result, from the facts and static types of the arguments. Raises `ShapeError` if it fails."""
        return self._predictor(facts, types)

    @cached_property
    def _predictor(self) -> Kernel:
        from ndscript.runtime.dispatch.prediction import Predictor  # A run without shapes does not need it.

        return Predictor(self)

    def _missing(self, *arguments: object) -> None:
        raise NotImplementedError(f"ndscript does not implement the operator {self.text.partition('(')[0]}")

    def __repr__(self) -> str:
        return f"<operator {self.text}>"


BUILT_IN: dict[str, list[Operator]] = {}


def _declaring_module() -> dict[str, Any]:
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return frame.f_globals


def family(**traits: Any) -> None:
    """Gives these traits to the declarations that follow in this module, up to the next `family`."""
    _declaring_module()["__family__"] = traits


def declare(declared: Operator) -> Operator:
    module = _declaring_module()
    declared.home = module["__name__"].partition(".operators.")[2]
    declared.family = module.get("__family__", declared.family)
    # An import that Ctrl-C has interrupted is run again, and its first declarations lack the rest of their module.
    declared.imported_as = spec = module.get("__spec__")
    others = [old for old in BUILT_IN.get(declared.name, ()) if old.home != declared.home or old.imported_as is spec]
    BUILT_IN[declared.name] = [*others, declared]
    return declared


def operator(*schemas: str, **traits: Any) -> Callable[[_K], _K]:
    """Declares the decorated kernel under each of `schemas`. `traits` are keywords of `Operator` and of `Traits`."""

    def register(kernel: _K) -> _K:
        for text in schemas:
            declare(Operator(text, kernel, **traits))
        return kernel

    return register
