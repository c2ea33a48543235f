"""What the checker knows of operators. The runtime hands it a table, so that the checker never imports a kernel."""

from collections.abc import Collection, Sequence
from typing import Any, Protocol

from ndscript.typesys.schema import Schema
from ndscript.typesys.types import ClassType, Type


class Signature(Protocol):
    """One overload of an operator."""

    @property
    def schema(self) -> Schema: ...

    @property
    def text(self) -> str:
        """The schema, in torch's syntax."""

    @property
    def added(self) -> bool:
        """Whether it is a host's own, which may keep, change or return anything."""

    @property
    def overload(self) -> str: ...

    @property
    def implemented(self) -> bool:
        """False for an operator that torch has and we lack: a call is checked, warned of, and fails if reached."""

    @property
    def reshapes(self) -> bool:
        """Whether it changes the shape of its first argument. It returns a new view, and the checker rebinds."""

    @property
    def shrinks(self) -> tuple[int, ...]:
        """The arguments that it may shrink. It returns its result and their new views as one tuple, to be rebound."""

    def instance(self) -> "Signature":
        """The operator for one place of use, with a state of its own if it keeps any."""

    def __hash__(self) -> int: ...

    def predict(self, facts: Sequence[Any], types: Sequence[Type | None]) -> Any:
        """The fact of the result, from the facts and static types of the arguments. Raises `ShapeError` if it fails."""


class OperatorTable(Protocol):
    def overloads(self, name: str) -> Sequence[Signature]:
        """The overloads of a name such as `aten::add`, in the order to try them. Empty for an unknown name."""

    def names(self) -> Collection[str]:
        """Every name, for suggestions."""

    def added_at(self, path: str) -> str | None:
        """The host's operator behind a dotted name: a constructor, a static method, or one overload by its name."""

    def explain_missing(self, path: str) -> str | None:
        """Why a dotted name that could be a host's is none, where there is more to say than that it is unknown."""

    def host_classes(self) -> tuple[type, ...]:
        """The Python classes behind all custom classes."""

    def custom_class(self, path: str) -> ClassType | None:
        """The host's class of a name such as `torch.classes.audio.Counter`."""

    def custom_member(self, owner: Type, name: str) -> str | None:
        """The operator behind a method of a host's class, or behind `get NAME` or `set NAME`."""
