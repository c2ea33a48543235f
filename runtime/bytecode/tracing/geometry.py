"""What must be tested, for a tape's variable to have the same shape, layout or value as in an earlier call."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import numpy as np

from ndscript.runtime.bytecode.tracing.nesting import variables_in
from ndscript.runtime.bytecode.tracing.proxies import SIZE, STRIDE, Number, Traced, sizing, ufunc_of
from ndscript.runtime.bytecode.tracing.tape import Kind, Line, Operation, Tape, Variable

Tests = frozenset[str] | None  # None where no test could tell.
_CERTAIN = frozenset[str]()


def all_of(parts: Iterable[Tests]) -> Tests:
    found = _CERTAIN
    for part in parts:
        if part is None:
            return None
        found |= part
    return found


class Geometry:
    """It follows the lines in order, and gives `prepare` the code that notes what the earlier call had.

    If the tape is `keyed`, what varies among the arguments is in `keys`, and is looked up instead of being tested.
    Shapes that do not follow from the arguments' are hoped to stay the same if it is `hopeful`. If not, ints are keys.
    """

    def __init__(self, tape: Tape, prepare: Callable[[str], None], keyed: bool, hopeful: bool) -> None:
        self._prepare, self._hopes = prepare, keyed and hopeful
        self._shapes: dict[str, Tests] = {}
        self._layouts: dict[str, Tests] = {}  # Beyond those of the shape.
        self._values: dict[str, Tests] = {}
        self.keys: set[str] = set()
        self.hoped: set[str] = set()
        self._items = dict[str, Traced]()
        for given in tape.arguments:
            name, is_key = given._name, keyed and given._name.startswith("a")
            if type(given) is Traced:
                self._shapes[name] = self._key(f"{name}.shape", is_key) if None in given._sizes else given._provided
                if name in tape.unsteady:
                    self._layouts[name] = self._key(f"{name}.strides", is_key)
                else:
                    self._items[name] = given
            elif type(given._example) is int:
                self._values[name] = self._key(name, is_key and not hopeful)
        for name in [name for name in self._items if name.startswith("a")]:
            self._note_layout(self._items.pop(name))

    def _key(self, code: str, is_allowed: bool) -> Tests:
        self.keys.add(code)
        return frozenset([code]) if is_allowed else None

    def _as_before(self, name: str, attribute: str) -> frozenset[str]:
        self._prepare(f"{name}_{attribute} = {name}.{attribute}")
        return frozenset([f"{name}.{attribute} == {name}_{attribute}"])

    def _note_layout(self, tensor: Traced) -> None:
        name, example = tensor._name, tensor._example
        if not example.ndim:
            self._layouts[name] = _CERTAIN
        elif example.flags.c_contiguous:
            self._layouts[name] = frozenset([f"{name}.flags.c_contiguous"])
        else:
            self._layouts[name] = self._as_before(name, "strides")

    def shape(self, variable: Variable) -> Tests:
        if type(variable) is not Traced:
            return None
        return self._shapes.get(variable._name, variable._provided if None not in variable._sizes else None)

    def layout(self, variable: Variable) -> Tests:
        """With the shape."""
        if isinstance(variable._example, np.generic) or variable._name in variable._tape.names:  # Or a constant.
            return _CERTAIN
        return all_of([self.shape(variable), self._layouts.get(variable._name)])

    def value(self, variable: Variable) -> Tests:
        return self._values.get(variable._name)

    def follow(self, line: Line) -> None:
        target, operation = line.target, line.operation
        if target is None:
            if (item := self._items.pop(line.code.partition(" ")[0], None)) is not None:
                self._note_layout(item)
        elif type(target) is Traced:
            self._tensor(target, operation)
        elif type(target) is Number and operation is not None and operation.kind is Kind.FRESH:
            ask = {SIZE: self.shape, STRIDE: self.layout}.get(operation.function, self.value)  # type: ignore[arg-type]
            self._values[target._name] = all_of(map(self._asking(ask), line.operands))

    def _asking(self, ask: Callable[[Variable], Tests]) -> Callable[[Variable], Tests]:
        return lambda part: _CERTAIN if part._name in part._tape.names and type(part) is Number else ask(part)

    def _tensor(self, tensor: Traced, operation: Operation | None) -> None:
        name = tensor._name
        if None in tensor._sizes:
            operands = operation and sizing(operation)
            settling = (self.shape(part) if type(part) is Traced else self.value(part) for part in operands or ())
            self._shapes[name] = None if operands is None else all_of(settling)
        if operation is not None and self.shape(tensor) is not None:
            self._layouts[name] = self._arrangement(tensor, operation)
        if self._hopes and self.layout(tensor) is None and not _counts(operation):
            self.hoped.add(name)
            if self.shape(tensor) is None:
                self._shapes[name] = self._as_before(name, "shape")
            self._note_layout(tensor)

    def _arrangement(self, tensor: Traced, operation: Operation) -> Tests:
        if tensor._starts_dense or (operation.kind is Kind.FRESH and sum(size != 1 for size in tensor._sizes) < 2):
            return _CERTAIN
        if operation.kind is Kind.OPAQUE:
            return None
        operands = [part for part in variables_in([operation.given, operation.named]) if type(part) is Traced]
        # Where the operands of a ufunc disagree, numpy lays the result out in rows. So one such operand is enough.
        whole = [part for part in operands if part._example.shape == tensor._example.shape and ufunc_of(operation)]
        found = [
            (tests, part._name)
            for part in whole
            if part._example.flags.c_contiguous and (tests := self.layout(part)) is not None
        ]
        if not found:
            return all_of(map(self.layout, operands))
        tests, name = min(found, key=lambda pair: len(pair[0]))
        self._prepare(f"if {name}.shape != {tensor._name}.shape or not {name}.flags.c_contiguous: break")
        return tests


def _counts(operation: Operation | None) -> bool:
    """Whether the size of its result is likely to be that of a selection."""
    operands = variables_in([operation.given, operation.named]) if operation else []
    return any(type(part) is Traced and part.dtype.kind == "b" for part in operands)
