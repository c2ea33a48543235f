"""Python's built-in functions and classes."""

from __future__ import annotations

import builtins
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

from ndscript.frontend.evaluator.attributes import attribute_or, get_attribute, type_of
from ndscript.frontend.evaluator.classes import begin_class, finish_class, is_callable, is_instance, is_subclass
from ndscript.frontend.evaluator.imports import imported
from ndscript.frontend.evaluator.internals import ABSENT, Library, Native, Package, Partial, Super, View
from ndscript.frontend.evaluator.machine import MAX_BITS, Machine, Undecided
from ndscript.frontend.evaluator.methods import keys_of, ordered
from ndscript.frontend.evaluator.objects import set_attribute
from ndscript.frontend.evaluator.operations import (
    as_key,
    entries,
    iterate,
    known,
    length,
    listed,
    make_slice,
    number,
    plain,
    special,
    truth,
)
from ndscript.frontend.evaluator.operators import binary, compare, unary
from ndscript.frontend.evaluator.text import formatted, shown, text_of
from ndscript.frontend.evaluator.values import Class, ClassMethod, Instance, Property, StaticMethod, Tensor, TorchName
from ndscript.frontend.modules.index import Imported


def numeric(function: Callable[..., Any], conversion: str = "__float__") -> Callable[..., Any]:
    """Python's own `function`, which takes numbers or short strings."""

    def run(machine: Machine, /, *positional: Any, **named: Any) -> Any:
        arguments = [number(machine, item, conversion) for item in positional]
        for item in arguments:
            machine.step(len(item) >> 4 if isinstance(item, str) else 0)
            if isinstance(item, int) and item.bit_length() > MAX_BITS:
                raise machine.limit("it is far too large for an int")
        return function(*arguments, **named)

    return run


def _extreme(name: str) -> Callable[..., Any]:
    def run(machine: Machine, *given: Any, key: Any = None, default: Any = ABSENT) -> Any:
        best = best_rank = ABSENT
        for item in iterate(machine, given[0] if len(given) == 1 else given):
            rank = known(item if key is None else machine.apply(key, (item,)))
            if best is ABSENT or truth(machine, compare(machine, name, rank, best_rank)):
                best, best_rank = item, rank
        if best is ABSENT and default is ABSENT:
            raise ValueError("the sequence is empty")
        return default if best is ABSENT else best

    return run


def folded(machine: Machine, name: str, items: Any, start: Any) -> Any:
    for item in iterate(machine, items):
        start = binary(machine, name, start, item)
    return start


def _round(machine: Machine, value: Any, ndigits: Any = None) -> Any:
    return round(number(machine, value, "__float__"), ndigits and max(min(ndigits, 400), -400))


def _power(machine: Machine, base: Any, exponent: Any, modulus: Any = None) -> Any:
    if modulus is None:
        return binary(machine, "pow", base, exponent)
    machine.step(int(modulus).bit_length() * int(exponent).bit_length() >> 6)
    return numeric(pow)(machine, base, exponent, modulus)


def _reversed(machine: Machine, value: Any) -> Any:
    if (result := special(machine, value, "__reversed__")) is not ABSENT:
        return result
    return reversed(value if type(value) is range else listed(machine, value))


def _next(machine: Machine, items: Any, default: Any = ABSENT) -> Any:
    if type(known(items)) is Instance:
        items = iterate(machine, items)
    return next(items) if default is ABSENT else next(items, default)


def _getattr(machine: Machine, owner: Any, name: Any, default: Any = ABSENT) -> Any:
    if not isinstance(name := known(plain(name)), str):
        raise TypeError("attribute name must be string")
    return get_attribute(machine, owner, name) if default is ABSENT else attribute_or(machine, owner, name, default)


def _hasattr(machine: Machine, owner: Any, name: Any) -> bool:
    lacking = View("nothing")
    return known(_getattr(machine, owner, name, lacking)) is not lacking


def _super(machine: Machine, start: Any = ABSENT, receiver: Any = ABSENT) -> Any:
    if start is ABSENT:
        start, receiver = machine.frames[-1].owner, machine.frames[-1].receiver
    if start is None:
        raise RuntimeError("super(): no class")
    if type(start) is not Class:
        return machine.unknown("the class that `super` is given is not source")
    return Super(start, receiver)


def _type(machine: Machine, value: Any, bases: Any = ABSENT, namespace: Any = ABSENT, /, **named: Any) -> Any:
    if bases is ABSENT:
        return type_of(machine, value)
    cls = begin_class(machine, machine.frames[-1], str.__str__(value), None, listed(machine, bases))
    cls.namespace |= {str.__str__(name): item for name, item in entries(machine, namespace).items()}
    return finish_class(machine, cls, named)


def _dict(machine: Machine, source: Any = (), /, **named: Any) -> dict[Any, Any]:
    return entries(machine, source) | named


def _ordered_dict(machine: Machine, /, *positional: Any, **named: Any) -> dict[Any, Any]:
    result = _dict(machine, *positional, **named)
    machine.reserve(1, 256)
    machine.ordered[id(result)] = result
    return result


def _defaultdict(machine: Machine, factory: Any = None, source: Any = (), /, **named: Any) -> Any:
    return defaultdict(None if factory is None else lambda: machine.apply(factory), _dict(machine, source, **named))


def _iter(machine: Machine, source: Any, sentinel: Any = ABSENT) -> Iterator[Any]:
    if sentinel is ABSENT:
        return source if isinstance(source, Iterator) else stacked(iterate(machine, source))

    def results() -> Iterator[Any]:
        while not truth(machine, compare(machine, "eq", result := machine.apply(source, ()), sentinel)):
            machine.step()
            yield result

    return results()


def _map(machine: Machine, function: Any, *sources: Any) -> Iterator[Any]:
    return (machine.apply(function, items) for items in zip(*[iterate(machine, source) for source in sources]))


def _filter(machine: Machine, test: Any, source: Any) -> Iterator[Any]:
    items = iterate(machine, source)
    return (item for item in items if truth(machine, item if test is None else machine.apply(test, (item,))))


def _zip(machine: Machine, *sources: Any, strict: bool = False) -> Iterator[Any]:
    return stacked(zip(*[iterate(machine, source) for source in sources], strict=strict))


def stacked(items: Iterator[Any]) -> Iterator[Any]:
    """Python counts the depth of generators in one another, where its own iterators would overflow the C stack."""
    return (item for item in items)


def _hash(machine: Machine, value: Any) -> Any:
    return hash(as_key(machine, value))


def _names(machine: Machine, value: Any) -> Any:
    if type(value) in (TorchName, Library, Package):
        return View("dir", {"__contains__": Native("dir", lambda _, name: _hasattr(machine, value, name))})
    cls = value.cls if type(value) is Instance else value
    if type(cls) is not Class or cls.is_open or cls.is_module:
        raise Undecided(machine.unknown("`dir` of this is not supported"))
    return sorted({name for base in cls.mro for name in base.namespace}.union(getattr(value, "attributes", ())))


def _locals(machine: Machine) -> Any:
    scope = machine.frames[-1].scope
    return dict(scope.variables) if scope else machine.unknown("the variables of a file are out of reach")


def _globals(machine: Machine) -> View:
    frame = machine.frames[-1]
    return View(
        "globals",
        {
            "__getitem__": Native("globals", lambda _, name: machine.load_global(frame, str.__str__(name))),
            "__setitem__": Native("globals", lambda _, name, value: machine.store_global(frame.module, name, value)),
        },
    )


def _import(machine: Machine, name: str, *scopes: Any, fromlist: Any = ()) -> Any:
    importer, parts = machine.frames[-1].module, str.split(name, ".")
    wanted = name if fromlist or any(scopes[2:3]) else parts[0]
    return imported(machine, importer, Imported(wanted, 0, None), machine.here(), machine.handlers > 0)


def _integer(machine: Machine, value: Any = 0, *base: Any, **named: Any) -> Any:
    return numeric(int, "__int__")(machine, value, *base, **named)


def _float(machine: Machine, value: Any = 0.0) -> Any:
    return float(number(machine, value, "__float__")) if type(value) is Tensor else numeric(float)(machine, value)


_CLASSES: dict[type, Callable[..., Any]] = {
    int: _integer,
    float: _float,
    complex: numeric(complex),
    bool: lambda machine, value=False: truth(machine, value),
    str: lambda machine, value="": text_of(machine, value),
    list: lambda machine, items=(): listed(machine, items),
    tuple: lambda machine, items=(): tuple(listed(machine, items)),
    set: lambda machine, items=(): set(keys_of(machine, items)),
    frozenset: lambda machine, items=(): frozenset(keys_of(machine, items)),
    range: numeric(range, "__index__"),
    object: lambda machine: View("object"),
    type: _type,
    deque: lambda machine, items=(), maxlen=None: deque(listed(machine, items), maxlen),
    defaultdict: _defaultdict,
}
_HOLDING: dict[type, Callable[..., Any]] = {
    dict: _dict,
    OrderedDict: _ordered_dict,
    slice: make_slice,
    Partial: lambda machine, /, *positional, **named: Partial.of(*positional, **named),
}
TYPES = {kind: Native(kind.__name__, run, kind in _HOLDING) for kind, run in (_CLASSES | _HOLDING).items()}

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: numeric(function, "__index__") for function in (chr, ord, bin, hex, oct)},
    "__import__": _import,
    "abs": lambda machine, value: unary(machine, "abs", value),
    "all": lambda machine, items: all(truth(machine, item) for item in iterate(machine, items)),
    "any": lambda machine, items: any(truth(machine, item) for item in iterate(machine, items)),
    "callable": lambda machine, value: is_callable(value),
    "classmethod": lambda machine, function: ClassMethod(function),
    "delattr": lambda machine, owner, name: set_attribute(machine, owner, name, ABSENT),
    "dir": _names,
    "divmod": lambda machine, *pair: (binary(machine, "floordiv", *pair), binary(machine, "mod", *pair)),
    "enumerate": lambda machine, iterable, start=0: stacked(enumerate(iterate(machine, iterable), start)),
    "filter": _filter,
    "format": lambda machine, value, specification="": formatted(machine, value, specification),
    "globals": _globals,
    "hasattr": _hasattr,
    "hash": _hash,
    "id": lambda machine, value: machine.identities.setdefault(id(value), (len(machine.identities) + 1, value))[0],
    "isinstance": is_instance,
    "issubclass": is_subclass,
    "iter": _iter,
    "len": length,
    "locals": _locals,
    "map": _map,
    "max": _extreme("gt"),
    "min": _extreme("lt"),
    "pow": _power,
    "property": lambda machine, fget=None, fset=None, fdel=None, doc=None: Property(fget, fset),
    "repr": lambda machine, value: shown(machine, value),
    "reversed": _reversed,
    "round": _round,
    "sorted": ordered,
    "staticmethod": lambda machine, function: StaticMethod(function),
    "sum": lambda machine, items, start=0: folded(machine, "add", items, start),
    "super": _super,
    "vars": lambda machine, owner: get_attribute(machine, owner, "__dict__"),
    "zip": _zip,
}
_TAKING_UNKNOWN: dict[str, Callable[..., Any]] = {
    "getattr": _getattr,
    "setattr": lambda machine, owner, name, value: set_attribute(machine, owner, plain(name), value),
    "next": _next,
    "print": lambda machine, /, *positional, **named: None,
}
NAMES: dict[str, Any] = {
    f"builtins.{name}": value
    for name, value in {
        **{
            name: kind
            for name, kind in vars(builtins).items()
            if type(kind) is type and issubclass(kind, BaseException)
        },
        **{kind.__name__: kind for kind in (*TYPES, bytes, bytearray) if kind.__module__ == "builtins"},
        **{name: Native(name, function) for name, function in _FUNCTIONS.items()},
        **{name: Native(name, function, takes_unknown=True) for name, function in _TAKING_UNKNOWN.items()},
        **{"NotImplemented": NotImplemented, "Ellipsis": ..., "__debug__": True},
    }.items()
}
