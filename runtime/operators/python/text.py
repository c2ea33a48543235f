"""Values as text: `str`, `repr`, formatting, printing and warnings. A format can reach no attribute of a value."""

import enum
import re
import string
import warnings
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

import numpy as np

from ndscript.frontend.constants import NamedDtype
from ndscript.runtime.core.context import Context
from ndscript.runtime.core.instances import ScriptObject
from ndscript.runtime.core.meter import joined, reserve
from ndscript.runtime.core.mirrors import plain_class
from ndscript.runtime.core.values import Array, ClassName, Device, Future, TensorKeyed, is_sparse
from ndscript.runtime.dispatch.declaration import operator
from ndscript.runtime.dispatch.primitives import primitive
from ndscript.runtime.errors import unfolded_beyond
from ndscript.runtime.operators.python import sizes
from ndscript.runtime.operators.python.sizes import TEXT
from ndscript.typesys.dtypes import name_of, widened

_OWN_CLASSES = (
    ScriptObject,
    enum.Enum,
    BaseException,
    tuple,
    str,
    np.ndarray,
    np.generic,
    Future,
    ClassName,
    NamedDtype,
)
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}"}


def _tensor_text(tensor: Array) -> str:
    name = name_of(tensor.dtype)
    if tensor.size > 1000:  # Six items of each dimension are shown, and each takes a few strings to make.
        reserve(200 * prod(min(size, 6) for size in tensor.shape) + 4 * tensor.size * (tensor.itemsize == 2))
    with np.printoptions(
        legacy=False,
        formatter=None,
        sign="-",
        floatmode="maxprec_equal",
        precision=4,
        suppress=False,
        threshold=1000,
        edgeitems=3,
        linewidth=80,
    ):
        items = np.array2string(tensor.astype(widened(tensor.dtype), copy=False), separator=", ", prefix="tensor(")
    size = f", size={tensor.shape}" if tensor.size == 0 and tensor.ndim > 1 else ""
    return (
        f"tensor({items}{size}{'' if name in ('float32', 'int64', 'bool', 'complex64') else f', dtype=torch.{name}'})"
    )


def _reserve_for_arguments(value: Any) -> None:
    """Python shows the arguments of an exception itself, so they are shown here first, within the limits."""
    if isinstance(value, BaseException) and unfolded_beyond(value.args, 1000):
        representation(value.args)


def _reserve_for_widths(spec: str) -> None:
    if len(spec) > 3:
        reserve(int(min(sum(map(float, re.findall(r"\d+", spec))), 2**63)))


def _is_hosts(value: Any) -> bool:
    """Whether it is of a custom class, whose own `__str__` could show what scripts are not meant to reach."""
    return type(value).__module__ != "builtins" and not isinstance(value, _OWN_CLASSES)


@operator("ndscript::repr(Any value) -> str")
def representation(value: Any) -> str:
    kind: Any = plain_class(value)
    if isinstance(value, np.ndarray):
        return repr(value) if is_sparse(value) else _tensor_text(value)
    if kind in (dict, TensorKeyed):
        entries = (f"{representation(key)}: {representation(item)}" for key, item in value.items())
        return "{" + joined(", ", entries) + "}"
    if kind in _BRACKETS and value:
        items = joined(", ", map(representation, value)) + "," * (kind is tuple and len(value) == 1)
        return _BRACKETS[kind][0] + items + _BRACKETS[kind][1]
    if isinstance(value, tuple) and kind.__repr__.__module__ == "collections":
        fields = (f"{name}={representation(item)}" for name, item in zip(kind._fields, value))
        return f"{kind.__name__}({joined(', ', fields)})"
    _reserve_for_arguments(value)
    if _is_hosts(value):
        return f"<{kind.__name__} object>"
    if kind is Device:
        return f"device(type={value.type!r}{'' if value.number is None else f', index={value.number}'})"
    return "<function>" if callable(value) and kind.__name__ == "function" else repr(value)


@operator("str(t elem) -> str")
def text(value: Any) -> str:
    if isinstance(value, np.ndarray | list | dict | TensorKeyed | set | tuple) and type(value).__str__ in (
        object.__str__,
        np.ndarray.__str__,
    ):
        return representation(value)
    if _is_hosts(value):
        return representation(value)
    _reserve_for_arguments(value)
    return "<function>" if type(value).__name__ == "function" else str(value)


primitive("str.int(int elem) -> str", "str(elem)", constant_bytes=TEXT)
operator("ndscript::ascii(Any value) -> str")(
    lambda value: representation(value).encode("ascii", "backslashreplace").decode()
)


@operator('ndscript::format_value(Any value, str spec="") -> str')
def format_value(value: Any, spec: str) -> str:
    if not spec:
        return text(value)
    _reserve_for_widths(spec)
    value = text(value) if _is_hosts(value) else value
    return format(value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value, spec)


class _Formatter(string.Formatter):
    _length = 0  # Of the fields so far: a short template can show a long value many times.

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if "." in field_name or "[" in field_name:
            raise ValueError(f"the field {{{field_name[:40]}}} looks inside a value, which a format may not do")
        return super().get_field(field_name, args, kwargs)

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        return super().convert_field(_Shown(value, self), conversion) if conversion else value

    def format_field(self, value: Any, format_spec: str) -> str:
        return self.counted(format_value(value, format_spec))

    def counted(self, piece: str) -> str:
        self._length += len(piece)
        if self._length > 1000:
            reserve(self._length)
        return piece


class _Shown:
    """Gives Python's own formatting our text for a value, and a tensor's number."""

    def __init__(self, value: Any, formatter: _Formatter) -> None:
        self.value, self._formatter = value, formatter

    def __str__(self) -> str:
        return self._formatter.counted(text(self.value))

    def __repr__(self) -> str:
        return self._formatter.counted(representation(self.value))

    def __float__(self) -> float:
        return float(self.value.item() if isinstance(self.value, np.ndarray) else self.value)

    def __int__(self) -> int:
        return int(self.value.item() if isinstance(self.value, np.ndarray) else self.value)


@operator("ndscript::format_fields(str self, Any[] values, Dict(str, Any) named) -> str")
def format_fields(template: str, values: Sequence[Any], named: Mapping[str, Any]) -> str:
    return _Formatter().vformat(template, values, named)


operator("format(str self, ...) -> str")(lambda template, *values: format_fields(template, values, {}))


@operator("ndscript::percent_format(str self, Any values) -> str", result_bytes=sizes.percent_formatted)
def percent_format(template: str, values: Any) -> str:
    formatter = _Formatter()

    def shown(value: Any) -> Any:
        return value if type(value) in (int, float, bool, str, NamedDtype) else _Shown(value, formatter)

    if isinstance(values, dict) and "%(" in template:
        return template % {key: shown(value) for key, value in values.items()}
    return template % tuple(map(shown, values if isinstance(values, tuple) else [values]))


operator(
    "percentFormat(str self, ...) -> str",
    result_bytes=lambda template, *values: sizes.percent_formatted(template, values),
)(lambda template, *values: percent_format(template, values))


@operator('ndscript::print(Any[] values, *, str sep=" ", str end="\\n", bool flush=False) -> ()', needs_context=True)
def print_values(values: list[Any], separator: str, end: str, flush: bool, context: Context) -> None:
    print(joined(separator, map(text, values)), end=end, flush=flush, file=context.output)


@operator("ndscript::warn(Any warning) -> ()", needs_context=True)
def warn(warning: Warning | str, context: Context) -> None:
    _reserve_for_arguments(warning)
    warnings.warn_explicit(warning, UserWarning, "<script>", 1, module="ndscript", registry=context.warned)
    if sum(len(key[0]) + 100 for key in tuple(context.warned)) > 20_000:  # It outlives the call, and every limit.
        context.warned.clear()


@operator("warn(str message, int stacklevel=2) -> ()", needs_context=True)
def warn_from_archive(message: str, python_frames: int, context: Context) -> None:
    warn(message, context)
