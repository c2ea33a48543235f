"""What a traced kernel gets in place of its tensors, and of the numbers that vary between calls.

The class, dtype and rank of each are the same at every call that the tape serves. Whatever else the kernel asks is
either written down as a computation, or answered as for the example and written down as a guard.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from inspect import unwrap
from typing import Any, Never

import numpy as np

from ndscript.runtime.bytecode.tracing.nesting import Watched, example_of, leaves, mapped, text_of, variables_in
from ndscript.runtime.bytecode.tracing.tape import Kind, Line, Operation, Tape, Untraceable, Variable

SMALL = 1 << 15  # Elements.
_NUMBERS = (int, float, bool, complex)
_BINARY = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_BINARY |= {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>", "matmul": "@"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_UNARY = {"neg": "-{}", "pos": "+{}", "invert": "~{}", "abs": "abs({})"}
# What Python's operators are on arrays. Not so `**`, which has ways of its own for some exponents.
_UFUNCS: dict[Any, np.ufunc] = {
    **{operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide},
    **{operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor},
    **{operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater, operator.ge: np.greater_equal},
    **{operator.eq: np.equal, operator.ne: np.not_equal},
    **{operator.neg: np.negative, operator.abs: np.absolute, operator.invert: np.invert},
}
_WHERE = unwrap(np.where)
_VIEWING = frozenset("astype diagonal ravel reshape squeeze swapaxes transpose view".split())
_MAKING = frozenset("all any argmax argmin argpartition argsort clip copy cumsum dot flatten item max min".split())
_MAKING |= {"prod", "round", "searchsorted", "sum", "take"}
# The layout of their operands cannot matter. For `power`, say, it decides between methods that round apart.
_EXACT: set[np.ufunc] = {
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.sqrt, np.square, np.floor, np.ceil),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.logical_and, np.logical_or, np.logical_not),
}
# A search starts in a fifth of the time that a fold does. Among these kinds of dtype, equal elements are the same.
_SEARCHED = {"any": ("argmax", "b"), "all": ("argmin", "b"), "max": ("argmax", "iu"), "min": ("argmin", "iu")}
_DENSE = ("copy", "dot", "flatten", "repeat", "take")


class Number(Variable):
    def _pinned(self) -> Any:
        """The value, where Python needs a real one."""
        self._tape.require(f"{self._name} == {self._tape.name_of(self._example)}", True, self)
        if type(self._example) is not int and not self._example:  # `==` takes -0.0 for 0.0.
            raise Untraceable
        return self._example

    def __index__(self) -> int:
        return operator.index(self._pinned())

    def __float__(self) -> float:
        return float(self._pinned())

    def __hash__(self) -> int:
        return hash(self._pinned())

    def __bool__(self) -> bool:
        return self._tape.require(self._name, bool(self._example), self)

    def __getattr__(self, name: str) -> Any:
        if name not in ("real", "imag") or type(self._example) not in (int, float):
            raise Untraceable
        return self if name == "real" else self._example.imag


class _Strides(Watched):
    of: Traced

    def __contains__(self, step: object) -> bool:
        tensor, test = self.of, f"{text_of(self.of._tape, step)} in {self.of._name}.strides"
        return tensor._tape.require(test, example_of(step) in tensor._example.strides, tensor, *variables_in(step))


class _Flags:
    _tensor: Traced

    def __init__(self, tensor: Traced) -> None:
        vars(self)["_tensor"] = tensor

    def __getattr__(self, name: str) -> bool:
        tensor = self._tensor
        if name in ("c_contiguous", "forc") and tensor._is_dense:
            return True
        holds = tensor._tape.require(f"{tensor._name}.flags.{name}", getattr(tensor._example.flags, name), tensor)
        tensor._is_dense |= holds and name == "c_contiguous"
        return holds

    def __setattr__(self, name: str, value: object) -> Never:
        raise Untraceable


class Method:
    def __init__(self, tensor: Traced, name: str) -> None:
        self._tensor, self._name = tensor, name

    def __call__(self, *given: Any, **named: Any) -> Any:
        tensor, name = self._tensor, self._name
        if name == "astype" and named == {"copy": False} and [*given] == [tensor.dtype]:
            return tensor
        if not (given or named) and tensor.dtype.kind in _SEARCHED.get(name, ("", ""))[1] and tensor.ndim:
            if 0 < tensor._example.size <= SMALL:
                line = tensor if tensor.ndim == 1 else tensor.ravel()
                return line[getattr(line, _SEARCHED[name][0])()]
        kind = Kind.VIEW if name in _VIEWING else Kind.FRESH if name in _MAKING else Kind.OPAQUE
        if name == "squeeze" and not (given or named) and set(tensor._sizes) != {1}:
            kind = Kind.OPAQUE
        if kind is Kind.VIEW and any(type(part) is Traced and part.ndim for part in leaves([given, named])):
            kind = Kind.OPAQUE
        if name == "repeat" and given and type(example_of(given[0])) is int:
            kind = Kind.FRESH
        if name == "astype" and len(given) == 1 and ("copy" not in named or given[0] != tensor.dtype):
            kind = Kind.FRESH
        result = called(tensor._tape, f"{{}}.{name}", Operation(name, kind, [tensor, *given], named))
        if name in _DENSE and (name != "copy" or not (given or named)):
            mark_dense(result, [given, named])
        return result


class Traced(Variable):
    """An array or a numpy scalar. `sizes` has None for each that varies."""

    __array_ufunc__ = None  # So that a constant array leaves its operators to this one.

    def __init__(self, tape: Tape, name: str, example: Any, sizes: Sequence[int | None], lent: bool = False) -> None:
        super().__init__(tape, name, example)
        self._sizes = tuple(sizes)
        self._lent = lent  # It may be memory that outlives the call, where a write could not be taken back.
        self._provided: frozenset[str] = frozenset()  # The tests on which `sizes` rest. Most kernels never ask.
        self._is_dense = False  # It is known to be laid out in rows, as a new array is.
        self._asked: dict[str, Number] = {}

    def _is_small(self) -> bool:
        return None not in self._sizes and self._example.size <= SMALL

    def _number(self, attribute: str, example: int) -> Number:
        if attribute not in self._asked:
            self._asked[attribute] = number = Number(self._tape, self._tape.new_name(), example)
            self._tape.add(Line(f"{self._name}.{attribute}", number, [self], is_idle=True))
        return self._asked[attribute]

    def __getattr__(self, name: str) -> Any:
        example = self._example
        for test in sorted(self._provided) if name in ("shape", "size", "nbytes") else ():
            self._tape.require(test, True)
        match name:
            case "dtype" | "ndim" | "itemsize":
                return getattr(example, name)
            case "shape":
                sizes = enumerate(zip(self._sizes, example.shape))
                return tuple(self._number(f"shape[{at}]", size) if kept is None else size for at, (kept, size) in sizes)
            case "size" | "nbytes":
                return self._number(name, getattr(example, name)) if None in self._sizes else getattr(example, name)
            case "strides":
                steps = _Strides(self._number(f"strides[{at}]", step) for at, step in enumerate(example.strides))
                steps.of = self
                return steps
            case "flags":
                return _Flags(self)
            case "real" if example.dtype.kind != "c":
                return self
            case "T" | "mT" | "real" | "imag":
                return _recorded(self._tape, f"{{}}.{name}", Operation(operator.attrgetter(name), Kind.VIEW, [self]))
        if name.startswith("_") or name == "resize" or not callable(getattr(example, name, None)):
            raise Untraceable
        return Method(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise Untraceable
        vars(self)[name] = value

    def __bool__(self) -> bool:
        return self._tape.require(self._name, bool(self._example), self, lasts=False)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        arrays = [part for part in map(example_of, leaves(key)) if isinstance(part, np.ndarray | np.bool_)]
        kind = Kind.FRESH if any(array.ndim for array in arrays) else Kind.VIEW
        return _recorded(self._tape, "{}[{}]", Operation(operator.getitem, kind, [self, key]))

    def __setitem__(self, key: Any, value: Any) -> None:
        _recorded(self._tape, "{}[{}] = {}", Operation(_stored, Kind.FRESH, [self, key, value]))

    def __index__(self) -> Never:
        raise Untraceable

    __float__ = __hash__ = __index__


def _stored(target: Any, key: Any, value: Any) -> Any:
    target[key] = value
    return target


def _aligned(value: Traced, other: Traced) -> Any:
    """numpy sets up an iterator, at twice the cost, unless two shapes are the same or one has no dimensions."""
    mine, theirs = value._sizes, other._sizes
    if set(mine) == {1} and set(theirs) != {1} and value.dtype == other.dtype and value.size == 1:
        return value.squeeze()
    if len(theirs) > len(mine) and set(theirs[: -len(mine)]) == {1} and other.shape:
        return value[(None,) * (len(theirs) - len(mine))]
    return value


def _operand(value: Any, other: Any) -> Any:
    """A ufunc takes a number twice as quickly where it is a tensor without dimensions."""
    array = example_of(other)
    if type(value) is Traced and type(other) is Traced and value.ndim and other.ndim >= value.ndim:
        return _aligned(value, other)
    if type(value) in (int, float) and type(array) is np.ndarray and array.dtype.char in "fd":
        return np.array(value, array.dtype) if abs(value) < 2**24 else value
    return value


def _binary(code: str, function: Callable[..., Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def apply(one: Variable, other: Any) -> Any:
        tape, is_power = one._tape, "**" in code
        if not isinstance(example_of(other), (*_NUMBERS, np.ndarray, np.generic)):
            if type(one) is Traced:
                raise Untraceable
            return NotImplemented
        is_elementwise = not is_power and "@" not in code
        operands = [_operand(one, other), _operand(other, one)] if is_elementwise else [one, other]
        operands = operands[:: -1 if reflected else 1]
        if not all(type(example_of(operand)) in _NUMBERS for operand in operands):
            return _recorded(tape, code, Operation(function, Kind.FRESH, operands))
        if code.split()[1] in _COMPARISONS.values():
            test = code.format(*(text_of(tape, operand) for operand in operands))
            return tape.require(test, function(*map(example_of, operands)), *variables_in(operands))
        return _recorded(tape, code, Operation(function, Kind.OPAQUE if is_power else Kind.FRESH, operands))

    return apply


def _in_place(name: str, symbol: str) -> Callable[[Traced, Any], Any]:
    anew = _binary(f"{{}} {symbol} {{}}", getattr(operator, f"__{name}__"))
    function = getattr(operator, f"__i{name}__")

    def apply(one: Traced, other: Any) -> Any:
        if type(one._example) is not np.ndarray:
            return anew(one, other)
        if ufunc := _UFUNCS.get(getattr(operator, f"__{name}__")):
            return called(one._tape, one._tape.held(ufunc), Operation(ufunc, Kind.FRESH, [one, other, one]))
        return called(one._tape, one._tape.held(function), Operation(function, Kind.FRESH, [one, other]))

    return apply


def _unary(code: str, function: Callable[..., Any]) -> Callable[[Variable], Any]:
    return lambda one: _recorded(one._tape, code, Operation(function, Kind.FRESH, [one]))


for _name, _symbol in (_BINARY | _COMPARISONS).items():
    setattr(Variable, f"__{_name}__", _binary(f"{{}} {_symbol} {{}}", getattr(operator, f"__{_name}__")))
for _name, _symbol in _BINARY.items():
    setattr(Variable, f"__r{_name}__", _binary(f"{{}} {_symbol} {{}}", getattr(operator, f"__{_name}__"), True))
    setattr(Traced, f"__i{_name}__", _in_place(_name, _symbol))
for _name, _code in _UNARY.items():
    setattr(Variable, f"__{_name}__", _unary(_code, getattr(operator, _name)))


def _for_ufunc(count: int, given: list[Any], named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The same call, in a form that numpy has a quick way for."""
    inputs, out = given[:count], named.get("out", given[count] if given[count:] else None)
    if count == 2:
        inputs = [_operand(*inputs), _operand(*inputs[::-1])]
    tensors = [part for part in inputs if np.ndim(example_of(part))]
    is_dense = named.get("order") == "C" and all(type(part) is Traced and part.flags.c_contiguous for part in tensors)
    named = {"order": named["order"]} if "order" in named and not is_dense else {}
    return inputs, named if out is None or (out is ... and tensors) else {**named, "out": out}


def called(tape: Tape, callee: str, operation: Operation) -> Any:
    """A call. `callee` may have a place for the first operand."""
    function, kind, given, named = operation
    if isinstance(function, np.ufunc) and kind is Kind.FRESH and not function.signature:
        if named.keys() <= {"out", "order"} and (function.nin == 1 or function in _EXACT):
            given, named = _for_ufunc(function.nin, [*given], named)
        elif function in (np.maximum, np.minimum) and type(given[1]) in (int, float):
            given = [given[0], _operand(given[1], given[0]), *given[2:]]
    places = ["{}"] * (len(given) - callee.count("{}")) + [f"{name}={{}}" for name in named]
    return _recorded(tape, f"{callee}({', '.join(places)})", Operation(function, kind, given, named))


def mark_dense(result: Any, operands: Any) -> None:
    """For a call that lays out any array that it makes in rows."""
    if type(result) is Traced and not any(result is operand for operand in leaves(operands)):
        result._is_dense = True


def is_lent(value: Any) -> bool:
    return value._lent if type(value) is Traced else isinstance(value, np.ndarray)


def _ufunc_of(operation: Operation) -> np.ufunc | None:
    """Where it is an element-wise one."""
    function = _UFUNCS.get(operation.function, operation.function)
    return function if isinstance(function, np.ufunc) and not function.signature else None


def _sizing(operation: Operation) -> list[Variable] | None:
    """The tensors whose shapes, and the numbers whose values, settle the result's shape. None where elements do."""
    parts = [*operation.given, *operation.named.values()]
    if operation.function is operator.getitem:
        key = parts[1] if type(parts[1]) is tuple else parts[1:]
        if any(getattr(example_of(part), "dtype", None) == np.bool_ for part in leaves(key)):
            return None
        parts = [parts[0], *(part for part in key if not isinstance(example_of(part), int | np.integer))]
    variables = variables_in(parts)
    if _ufunc_of(operation) or operation.function is _WHERE:
        variables = [part for part in variables if type(part) is Traced]
    elif any(type(part) is Traced and not part.ndim and part.dtype.kind in "iu" for part in variables):
        return None  # A single integer may itself be taken for a size, as at the end of a slice.
    return None if operation.kind is Kind.OPAQUE else variables


def _with_facts(proxy: Traced, operation: Operation) -> None:
    proxy._is_dense = operation.kind is Kind.FRESH and proxy.ndim < 2
    variables = _sizing(operation)
    tensors = [part for part in variables or () if type(part) is Traced and None not in part._sizes]
    if variables is not None and len(tensors) == len(variables):
        proxy._sizes = proxy._example.shape
        proxy._provided = proxy._provided.union(*(part._provided for part in tensors))


def _recorded(tape: Tape, code: str, operation: Operation) -> Any:
    """Does it to the examples, and writes it down. `code` has a place for each operand."""
    operands, kind = [*operation.given, *operation.named.values()], operation.kind
    parts, variables = [*leaves(operands)], variables_in(operands)
    code = code.format(*(text_of(tape, operand) for operand in operands))
    # It may turn out to write, so it is given copies of what is not ours.
    shown = {id(part): example_of(part).copy("K") for part in parts if is_lent(part) and kind is not Kind.VIEW}
    result = operation.applied(*mapped([operation.given, operation.named], lambda x: shown.get(id(x), example_of(x))))
    same = [part for part in parts if shown.get(id(part), example_of(part)) is result and type(result) is np.ndarray]
    if result is None or (same and kind is Kind.FRESH):
        written = same or [part for part in parts if type(part) is Traced]
        if kind is Kind.OPAQUE and any(type(part) is np.ndarray for part in parts):
            raise Untraceable
        tape.add(Line(code, None, variables, variables_in(written)))
        _note_write(tape, written)
        return same[0] if same else None
    lent = any(map(is_lent, parts)) and (kind is Kind.VIEW or (kind is Kind.OPAQUE and tape.may_write))
    proxy = _proxy(tape, result, lent)
    if type(proxy) is Traced:
        tape.room -= proxy._example.nbytes * (kind is not Kind.VIEW)
        _with_facts(proxy, operation)
    is_pure = kind is not Kind.OPAQUE and proxy._is_small()
    tape.add(Line(code, proxy, variables, () if kind is Kind.FRESH else variables, False, is_pure))
    if kind is not Kind.OPAQUE:
        return proxy
    tape.has_written = lent
    return _checked(proxy, lent)


def _note_write(tape: Tape, written: list[Any]) -> None:
    if any(map(is_lent, written)):
        if not tape.may_write or any(type(part) is np.ndarray for part in written):
            raise Untraceable
        tape.has_written = True


def _proxy(tape: Tape, example: Any, lent: bool) -> Variable:
    if type(example) is np.ndarray or isinstance(example, np.generic):
        return Traced(tape, tape.new_name(), example, [None] * example.ndim, lent)
    if type(example) in _NUMBERS:
        return Number(tape, tape.new_name(), example)
    if isinstance(example, np.dtype | str) or (isinstance(example, tuple | list) and len(example) <= 8):
        return Variable(tape, tape.new_name(), example)
    raise Untraceable


def _checked(proxy: Variable, lent: bool) -> Any:
    """The result of a call of which nothing is known, once it is seen to be like the example."""
    tape, name, example = proxy._tape, proxy._name, proxy._example
    if isinstance(example, np.dtype | str):
        tape.require(f"{name} == {tape.name_of(example)}", True, proxy)
        return example
    test = f"type({name}) is {tape.name_of(type(example))}"
    if type(proxy) is Traced:
        test += f" and {name}.dtype is {tape.name_of(example.dtype)} and {name}.ndim == {example.ndim}"
    if type(proxy) is not Variable:
        tape.require(test, True, proxy)
        return proxy
    tape.require(f"{test} and len({name}) == {len(example)}", True, proxy)
    items = []
    for index, item in enumerate(example):
        tape.add(Line(f"{name}[{index}]", part := _proxy(tape, item, lent), [proxy], [proxy]))
        items.append(_checked(part, lent))
    return items if type(example) is list else tuple.__new__(type(example), items)
