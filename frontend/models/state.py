"""What the rules for built objects share with their session."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping

from ndscript.frontend.checker.definitions import Routine
from ndscript.frontend.checker.session import Session
from ndscript.frontend.evaluator.values import Class, Function
from ndscript.frontend.models.concrete import ConcreteClass
from ndscript.frontend.source import Span
from ndscript.typesys.types import Type


class BaseModelSession(Session):
    # Whether the method in hand takes each number, flag and string among the attributes for a constant.
    folds_attributes = False
    is_building = False
    unknown_reads: list[Span]  # Where the method in hand has read an attribute that a check does not know.

    @abstractmethod
    def candidates(self, info: ConcreteClass, name: str, function: Function) -> list[Routine]:
        """`function` as a method of `info`: one routine, or one for each of its overloads."""

    @abstractmethod
    def defining_class(self) -> Class | None:
        """Of the method in hand."""

    @abstractmethod
    def specialised(self, routine: Routine, kinds: Mapping[str, Type]) -> Routine | None:
        """With these types for parameters that have no annotation. None if it does not check with them."""
