"""What the evaluator gives the checker, what it needs of the runtime, and how an evaluation fails."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.evaluator.values import Tensor, TorchName
from ndscript.frontend.modules.index import Module
from ndscript.frontend.source import Span


class EvaluationError(Exception):
    """The code raises, reaches a limit or, in a build, depends on what is unknown.

    The diagnostic is at the innermost place in the main file, or else outside the prelude, with the rest as labels.
    """

    def __init__(self, diagnostic: Diagnostic, is_certain: bool) -> None:
        self.diagnostic = diagnostic
        self.is_certain = is_certain  # Python would fail there too.


class Evaluating(Protocol):
    """Each may raise `EvaluationError`. With `before`, only the statements of the file ahead of that one have run."""

    def global_value(self, module: Module, name: str, before: int | None = None) -> Any: ...

    def evaluate(self, module: Module, node: ast.expr, before: int | None = None) -> Any: ...

    def call(self, callee: Any, positional: Sequence[Any], named: Mapping[str, Any], span: Span) -> Any: ...

    def call_with_unknowns(self, callee: Any, span: Span) -> Any:
        """Every parameter is unknown, also one with a default, and `*args` and `**kwargs`."""


class Budget(Protocol):
    """Both end the evaluation at its limit."""

    def step(self, count: int = 1) -> None: ...

    def allocate(self, size: int) -> None: ...


class Tensors(Protocol):
    """All that has to do with torch's and numpy's functions and with tensors. Values are the evaluator's.

    A call that torch would refuse raises Python's own exception of that kind. One that we lack gives `Unknown`.
    """

    def member(self, owner: TorchName | Tensor, name: str) -> Any:
        """A method is a Python callable. Raises `AttributeError` only where torch certainly would."""

    def set_member(self, owner: Tensor, name: str, value: Any) -> None: ...

    def call(self, function: TorchName, positional: Sequence[Any], named: Mapping[str, Any]) -> Any: ...

    def special(self, name: str, *operands: Any) -> Any:
        """Such as `__add__`, `__iadd__`, `__lt__`, `__getitem__`, `__bool__`, `__index__` or `__iter__`.

        The operands are in the order of the text, and any of them may be the tensor: there is no `__radd__`.
        """

    def is_instance(self, value: Any, kind: TorchName) -> Any:
        """A bool, or `Unknown`."""

    def copy(self, tensor: Tensor) -> Tensor: ...
