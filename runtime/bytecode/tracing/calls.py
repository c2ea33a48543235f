"""What becomes of each call that a traced kernel makes: it is followed, made at once, or written down."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ndscript.runtime.bytecode.tracing import rewriting
from ndscript.runtime.bytecode.tracing.nesting import example_of, leaves, plain_class, variables_in
from ndscript.runtime.bytecode.tracing.proxies import Method, Traced, called, mark_dense
from ndscript.runtime.bytecode.tracing.tape import Kind, Operation, Tape, Untraceable, Variable
from ndscript.runtime.core.meter import METER, reserve
from ndscript.runtime.dispatch.shortcuts import REMEMBERED

_Named = dict[str, Any]
# These touch a proxy only through its own operators, if at all.
_AT_ONCE = {abs, all, any, bool, dict, enumerate, getattr, iter, len, list, max, min, next, range, reversed, set}
_AT_ONCE |= {slice, sorted, sum, tuple, zip, math.prod, functools.partial, itertools.accumulate, itertools.pairwise}
_CONTAINERS = (list, tuple, dict, set, frozenset)
_PURE = ("builtins", "math", "cmath", "itertools", "_operator", "operator", "numpy", "ndscript")
_IMPURE = ("ndscript.runtime.bytecode.metering", "numpy.random")
_FRESH: set[Any] = {np.empty, np.zeros, np.arange, np.empty_like, np.concatenate, np.dot, np.array}
_FRESH |= {np.may_share_memory}
_VIEWS: set[Any] = {np.asarray, np.asanyarray}
_STRIDED = np.lib.stride_tricks.as_strided
_FOLDS = ("reduce", "accumulate", "outer", "reduceat")


def _home(function: Any) -> str:
    if isinstance(function, BuiltinFunctionType | MethodType) and not isinstance(function.__self__, ModuleType | None):
        owner = function.__self__
        function = owner if isinstance(owner, type) else type(owner)
    function = getattr(function, "__objclass__", function)
    return str(getattr(function, "__module__", None) or type(function).__module__)


def _kind(function: Any, given: list[Any], named: _Named) -> Kind:
    if isinstance(function, np.ufunc):
        return Kind.FRESH if function.nout == 1 and "where" not in named else Kind.OPAQUE
    if isinstance(getattr(function, "__self__", None), np.ufunc) and function.__name__ in _FOLDS:
        return Kind.FRESH
    sizes = given if function is np.arange else given[:1] if function in (np.empty, np.zeros, np.ndarray) else []
    if any(type(leaf) is Traced for leaf in leaves(sizes)):
        return Kind.OPAQUE
    if function in (int, float) or (function is np.where and len(given) == 3):
        return Kind.FRESH
    if function in REMEMBERED:  # What they give is not new, but is never written to either.
        return Kind.FRESH
    if function in _VIEWS or function is _STRIDED or (function is np.ndarray and len(given) == 5):
        return Kind.VIEW
    return Kind.FRESH if function in _FRESH and "copy" not in named else Kind.OPAQUE


def _stays(tensor: Any, dtype: Any = None, order: str | None = None, **others: Any) -> bool:
    """Whether `np.asarray` is sure to give its argument back."""
    if type(tensor) is not Traced or type(tensor._example) is not np.ndarray or others:
        return False
    return (dtype is None or dtype == tensor.dtype) and (order is None or (order == "C" and tensor._is_dense))


def _is_dense(function: Any, given: list[Any], named: _Named) -> bool:
    is_ordered = "order" in named and (function in _VIEWS or type(function) is np.ufunc)
    if is_ordered or function in (np.empty, np.zeros, np.dot):
        return named.get("order", "C") == "C" and len(given) < 3
    is_new = isinstance(function, np.ufunc) and len(given) == function.nin
    return is_new and all(part._is_dense if type(part) is Traced else not np.ndim(example_of(part)) for part in given)


class Follower:
    """`opaque` are the functions that are written down whole. Where one cannot be followed, it ends `within`."""

    def __init__(self, tape: Tape, opaque: set[CodeType]) -> None:
        self._tape, self._opaque = tape, opaque
        self.within: list[CodeType] = []
        self._hooks = {rewriting.CALL: self.call, rewriting.SAME: self._same, rewriting.STOP: self._stop}

    def _stop(self) -> None:
        raise Untraceable

    def _same(self, one: Any, other: Any) -> bool:
        examples = example_of(one), example_of(other)
        if one is other or not variables_in([one, other]) or type(examples[0]) is not type(examples[1]):
            return one is other
        if isinstance(one, _CONTAINERS):
            return False
        test = f"{self._held(one)} is {self._held(other)}"
        return self._tape.require(test, examples[0] is examples[1], *variables_in([one, other]))

    def _held(self, value: Any) -> str:
        return value._name if isinstance(value, Variable) else self._tape.held(value)

    def call(self, function: Any, /, *positional: Any, **named: Any) -> Any:
        given = list(positional)
        if type(function) is functools.partial:
            return self.call(function.func, *function.args, *given, **{**function.keywords, **named})
        if type(function) is MethodType:
            return self.call(function.__func__, function.__self__, *given, **named)
        if isinstance(function, tuple):  # A record that can be called.
            return self.call(type(function).__call__, function, *given, **named)
        if type(function) is MethodDescriptorType and given and type(given[0]) is Traced:
            return Method(given[0], function.__name__)(*given[1:], **named)
        if type(function) is Method:
            return function(*given, **named)
        if (result := self._built_in(function, given, named)) is not NotImplemented:
            return result
        home = _home(function)
        if function is reserve:
            if type(given[0]) is int and given[0] < METER.get().large:  # Too little for any limit to follow.
                return None
            return called(self._tape, self._held(function), Operation(function, Kind.OPAQUE, given, named))
        if home.partition(".")[0] not in _PURE or home.startswith(_IMPURE):
            raise Untraceable
        is_constant = not variables_in([given, named])
        is_ours = home.startswith("ndscript") and not (is_constant and home.startswith("ndscript.typesys"))
        if is_ours and type(function) is FunctionType and function.__code__ not in self._opaque:
            if copy := rewriting.with_hooks(function, self._hooks):
                depth = len(self.within)
                self.within += [function.__code__] * (copy is not function)
                result = copy(*given, **named)
                del self.within[depth:]
                return result
        if is_constant and not any(isinstance(leaf, np.ndarray) for leaf in leaves([given, named])):
            result = function(*given, **named)
            if hasattr(function, "cache_info") or not any(isinstance(leaf, np.ndarray) for leaf in leaves(result)):
                return result
        return self._written_down(function, given, named)

    def _written_down(self, function: Any, given: list[Any], named: _Named) -> Any:
        # numpy's own functions stand behind a dispatcher, which no plain array needs.
        inner = getattr(function, "__wrapped__", function) if type(function) is type(np.where) else function
        if getattr(getattr(inner, "__code__", None), "co_filename", "") == rewriting.CALL:
            raise Untraceable
        if function in _VIEWS and _stays(*given, **named):
            return given[0]
        if isinstance(owner := getattr(function, "__self__", None), np.ndarray):
            given, function, inner = [owner, *given], *[getattr(np.ndarray, function.__name__)] * 2
        if any(callable(leaf) and not isinstance(leaf, type | np.ufunc) for leaf in leaves([given, named])):
            raise Untraceable
        result = called(self._tape, self._held(inner), Operation(inner, _kind(function, given, named), given, named))
        if _is_dense(function, given, named):
            mark_dense(result, [given, named])
        return result

    def _built_in(self, function: Any, given: list[Any], named: _Named) -> Any:
        first = given[0] if given else None
        if function is type and len(given) == 1:
            return plain_class(example_of(first))
        if function is isinstance:
            return isinstance(example_of(first), given[1])
        if function is len and type(first) is Traced:
            return first.shape[0]
        if (function, type(example_of(first))) in ((int, int), (float, float), (operator.index, int)):
            return first
        if function is map or function is filter:
            return function(functools.partial(self.call, first or bool), *given[1:])
        if function is itertools.groupby:
            return function(given[0], functools.partial(self.call, given[1]))
        is_record = isinstance(function, type) and issubclass(function, tuple)
        if is_record or function in _AT_ONCE or isinstance(getattr(function, "__self__", None), _CONTAINERS):
            if callable(named.get("key")):
                named = {**named, "key": functools.partial(self.call, named["key"])}
            return function(*given, **named)
        return NotImplemented
