"""The arguments of a graph's nodes, as expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import dtype_code, field, typed, variant
from ndscript.runtime.archives.exported.text import Value, quoted

Scope = dict[str, str]  # The variable for each name in one graph.
NONE = Value("None", "NoneType")
_POSITIONAL = 1
_SYMBOLIC = {"as_sym_int": "int", "as_sym_float": "float", "as_sym_bool": "bool"}
_LISTS = {
    **{f"as_{kind}s": f"as_{kind}" for kind in ("tensor", "int", "float", "bool", "string", "optional_tensor")},
    **{f"{kind}s": kind for kind in _SYMBOLIC},
    **{"as_nested_tensors": "as_tensors", "as_int_lists": "as_ints", "as_float_lists": "as_floats"},
}
# From the schema's numbers to torch's.
_LAYOUTS = {7: 0, 1: 1, 2: 2, 6: 3, 3: 4, 4: 5, 5: 6}
_MEMORY_FORMATS = {1: 0, 4: 1, 2: 2, 3: 3}


class Input(NamedTuple):
    name: str
    argument: Any
    is_positional: bool


def inputs_of(node: Any) -> list[Input]:
    """Early files do not say which are positional."""
    return [
        Input(
            field(given, "name", str), field(given, "arg", dict), field(given, "kind", int, int(not at)) == _POSITIONAL
        )
        for at, given in enumerate(field(node, "inputs", list))
    ]


def _float(number: Any) -> str:
    if number in ("Infinity", "-Infinity", "NaN") or type(number) is float:
        return repr(float(number))
    return repr(float(typed(number, int, "a float")))


def _member(codes: dict[int, int], number: Any) -> str:
    if typed(number, int) not in codes:
        raise DamageError(f"{number} is no layout and no memory format")
    return str(codes[number])


_CONSTANTS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "as_none": (NONE.type, lambda _: NONE.text),
    "as_int": ("int", lambda number: str(int(number) if type(number) is bool else typed(number, int))),
    "as_float": ("float", _float),
    "as_bool": ("bool", lambda flag: str(typed(flag, bool))),
    "as_string": ("str", lambda text: quoted(typed(text, str))),
    "as_complex": ("complex", lambda z: f"complex({_float(typed(z, dict).get('real'))}, {_float(z.get('imag'))})"),
    "as_scalar_type": ("int", lambda number: str(dtype_code(number))),
    "as_layout": ("int", lambda number: _member(_LAYOUTS, number)),
    "as_memory_format": ("int", lambda number: _member(_MEMORY_FORMATS, number)),
    "as_device": ("Device", lambda _: 'torch.device("cpu")'),
}


def reference(argument: Any) -> Value | None:
    """The name in the graph that it stands for, with its type. None for a constant or a list."""
    kind, content = variant(argument)
    if kind == "as_optional_tensor":
        return reference(content)
    if kind == "as_tensor":
        return Value(field(content, "name", str), "Tensor")
    if kind in _SYMBOLIC and variant(content)[0] == "as_name":
        return Value(field(content, "as_name", str), _SYMBOLIC[kind])
    return None


def items_of(argument: Any) -> list[Any] | None:
    kind, content = variant(argument)
    return [{_LISTS[kind]: item} for item in typed(content, list, f"`{kind}`")] if kind in _LISTS else None


def flattened(arguments: list[Any]) -> list[Any]:
    pairs = zip(arguments, map(items_of, arguments))
    return [leaf for argument, items in pairs for leaf in ([argument] if items is None else flattened(items))]


def names_in(arguments: list[Any]) -> list[str]:
    return [named.text for named in map(reference, flattened(arguments)) if named]


def operand(argument: Any, scope: Scope) -> Value:
    kind, content = variant(argument)
    if named := reference(argument):
        if named.text not in scope:
            raise DamageError(f"its graph uses {named.text[:80]!r}, which nothing has given a value")
        return Value(scope[named.text], named.type)
    if (items := items_of(argument)) is not None:
        values = [operand(item, scope) for item in items]
        display = f"[{', '.join(value.text for value in values)}]"
        if kind == "as_optional_tensors":
            return Value(f"annotate(List[Optional[Tensor]], {display})", "List[Optional[Tensor]]")
        return Value(display, f"List[{values[0].type if values else 'Tensor'}]")
    if kind in _SYMBOLIC or kind == "as_optional_tensor":
        return operand(content, scope)
    if kind not in _CONSTANTS:
        raise ArchiveError(f"its graph has an argument of the kind {kind[:80]!r}, which ndscript does not read")
    return Value(_CONSTANTS[kind][1](content), _CONSTANTS[kind][0])
