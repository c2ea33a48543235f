"""Writes the types that mypy and pyright see in a decorated script: `python -m tools.type_stubs`.

To them a `Tensor` is an array that also has torch's methods, or else `Any`. The first half checks the calls in a
script. The second lets a host give a plain array wherever a `Tensor` is wanted, which a subclass alone would forbid.
"""

import keyword
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ndscript.frontend import vocabulary
from ndscript.frontend.checker.atoms import PROPERTIES
from ndscript.runtime.dispatch.table import Table
from ndscript.typesys import types
from ndscript.typesys.schema import REQUIRED, Parameter, Schema
from ndscript.typesys.types import TENSOR, Type

PACKAGE = Path(__file__).parents[1] / "ndscript"
HEADER = """\
# Generated: run `python -m tools.type_stubs`.
# Overloads overlap as torch's do, and methods differ from numpy's on purpose.
# mypy: ignore-errors
# pyright: basic, reportIncompatibleMethodOverride=false, reportOverlappingOverload=false
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np

_Array: TypeAlias = np.ndarray[Any, Any]
_Bool: TypeAlias = bool
_Int: TypeAlias = int
_Float: TypeAlias = float
_Complex: TypeAlias = complex
_Str: TypeAlias = str
"""
OPEN_MODULE = """\
# Generated: run `python -m tools.type_stubs`.
from typing import Any

{}def __getattr__(name: str) -> Any: ...
"""
# The methods that arrays have too, listed so that the stubs do not depend on which numpy writes them.
NUMPY_METHODS = set(
    "all any argmax argmin argsort clip conj cumprod cumsum diagonal dot flatten item max mean min nonzero prod put"
    " ravel repeat reshape round sort squeeze std sum swapaxes take tolist trace transpose var view".split()
)
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split()
# Methods and their like hide `int` and `float` in the stubs, so those have other names there.
SIMPLE = {types.BOOL: "_Bool", types.INT: "_Int", types.FLOAT: "_Float", types.COMPLEX: "_Complex", types.STR: "_Str"}
SIMPLE |= {types.NONE: "None"}
NUMBERS = {types.INT: "_Int", types.FLOAT: "_Float", types.NUMBER: "_Complex", types.COMPLEX: "_Complex"}
CODED = {"ScalarType", "Layout", "MemoryFormat", "QScheme"}
NUMPY_KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
ANYTHING = "*args: Any, **kwargs: Any"


def _taken(type_: Type) -> str:
    match type_:
        case types.TensorType():
            return "_Array"
        case types.OptionalType():
            return f"{_taken(type_.parts[0])} | None"
        case types.ListType() if type_.element in NUMBERS:
            return f"Sequence[{_taken(type_.element)}] | {NUMBERS[type_.element]}"
        case types.ListType():
            return f"Sequence[{_taken(type_.element)}]"
    return f"{NUMBERS[type_]} | _Array" if type_ in NUMBERS else SIMPLE.get(type_, "Any")


def _given(type_: Type, records: dict[str, str]) -> str:
    """Adds to `records` the named tuples that it needs."""
    match type_:
        case types.TensorType():
            return "Tensor"
        case types.ListType():
            return f"list[{_given(type_.element, records)}]"
        case types.TupleType():
            return f"tuple[{', '.join(_given(part, records) for part in type_.elements)}]"
        case types.NamedTupleType():
            name = "_" + "_".join(type_.fields)
            fields = "".join(f"    {field}: {_given(part, records)}\n" for field, part in type_.fields.items())
            records.setdefault(name, f"\nclass {name}(NamedTuple):\n{fields}")
            return name
    return SIMPLE.get(type_, "Any")


def _written(parameters: Iterable[Parameter], spread: bool = False) -> str:
    """With `spread`, the first takes its items one by one, as in `x.view(2, 3)`."""
    words, is_starred, has_default = [], spread, False
    for parameter in parameters:
        name = {"self": "input"}.get(parameter.name, parameter.name + "_" * keyword.iskeyword(parameter.name))
        if spread and not words:
            words.append(f"*{name}: {_taken(types.INT)}")
            continue
        if parameter.keyword_only and not is_starred:
            words.append("*")
            is_starred = True
        has_default = parameter.default is not REQUIRED or (has_default and not is_starred)
        words.append(f"{name}: {'Any' if parameter.spelling in CODED else _taken(parameter.type)}")
        words[-1] += " = ..." * has_default
    return ", ".join(words)


def _forms(parameters: tuple[Parameter, ...]) -> Iterator[str]:
    yield _written(parameters)
    if [found.type for found in parameters if not found.keyword_only] == [types.ListType(types.INT)]:
        yield _written(parameters, spread=True)
    if any(found.name in NUMPY_KEYWORDS for found in parameters):
        yield _written(found._replace(name=NUMPY_KEYWORDS.get(found.name, found.name)) for found in parameters)


def _schemas(name: str) -> list[Schema]:
    return [overload.schema for overload in Table().overloads(f"aten::{name}")]


def _result(schema: Schema, records: dict[str, str]) -> str:
    return "Any" if schema.returns and schema.returns[0].spelling in CODED else _given(schema.result, records)


def _definitions(name: str, signatures: dict[str, str], receiver: str = "") -> list[str]:
    lines = [
        f"def {name}({', '.join(filter(None, [receiver, parameters]))}) -> {result}: ..."
        for parameters, result in signatures.items()
    ]
    return lines if len(lines) == 1 else [part for line in lines for part in ("@overload", line)]


def _method(name: str, records: dict[str, str]) -> list[str]:
    signatures: dict[str, str] = {}
    for schema in _schemas(name):
        if schema.parameters and schema.parameters[0].type is TENSOR:
            if not any(parameter.is_output for parameter in schema.parameters):
                for form in _forms(schema.parameters[1:]):
                    signatures.setdefault(form, _result(schema, records))
    if name in NUMPY_METHODS:  # The host calls numpy's on a result, where `x.max(0)` is no pair.
        signatures = {form: found if found == "Tensor" else "Any" for form, found in signatures.items()}
    if name in NUMPY_METHODS or name == "to":
        signatures[ANYTHING] = "Any"
    return _definitions(name, signatures, "self")


def _names() -> list[str]:
    every = (name.removeprefix("aten::") for name in Table().names() if name.startswith("aten::"))
    return sorted(name for name in every if re.fullmatch(r"[a-z]\w*", name) and not keyword.iskeyword(name))


def tensor_stub() -> str:
    records: dict[str, str] = {}
    properties = dict(sorted(PROPERTIES[TENSOR].items()))
    lines = ["size: _Size"]
    for name, operator in properties.items():
        schema = next(
            found.schema for found in Table().overloads(operator) if found.schema.parameters[0].type is TENSOR
        )
        if name not in ("shape", "dtype", "ndim"):  # numpy's serve.
            result = "Any" if name in ("data", "layout") else _result(schema, records)
            lines += ["@property", f"def {name}(self) -> {result}: ..."]
    forms = dict.fromkeys(sorted({*vocabulary.TENSOR_FORMS, "new", "numpy"}), "Any")
    forms |= dict.fromkeys(vocabulary.TENSOR_CASTS, "Tensor")
    for name in _names():
        if name not in (*properties, *forms, "size") and not vocabulary.torch_lacks("torch.Tensor", name):
            lines += _method(name, records)
    lines += [f"def {name}(self, {ANYTHING}) -> {result}: ..." for name, result in forms.items()]
    binary = [
        *(side + name for name in BINARY for side in ("", "r", "i")),
        "lt",
        "le",
        "gt",
        "ge",
        "eq",
        "ne",
        "getitem",
    ]
    lines += [f"def __{name}__(self, other: Any, /) -> Tensor: ..." for name in binary]
    lines += [f"def __{name}__(self) -> Tensor: ..." for name in ("neg", "pos", "abs", "invert")]
    lines += ["def __iter__(self) -> Iterator[Tensor]: ..."]
    return f'''{HEADER}
Tensor: TypeAlias = TensorMethods | Any

class _Size(int):
    """A number to the host, and a method to a script."""

    @overload
    def __call__(self) -> list[int]: ...
    @overload
    def __call__(self, dim: int) -> int: ...
{"".join(records.values())}
class TensorMethods(np.ndarray[tuple[Any, ...], np.dtype[Any]]):
''' + "".join(f"    {line}\n" for line in lines)


def torch_stub() -> str:
    """The functions that always give a tensor. Their arguments have forms that no schema describes."""
    lines = ["from ndscript.tensor import Tensor as Tensor", ""]
    for name in _names():
        if name in vocabulary.torch_functions() and f"torch.{name}" not in vocabulary.CONSTANTS:
            plain = [found for found in _schemas(name) if not any(given.is_output for given in found.parameters)]
            if {found.result for found in plain} == {TENSOR} and name != "nonzero":
                lines.append(f"def {name}({ANYTHING}) -> Tensor: ...")
    return OPEN_MODULE.format("".join(f"{line}\n" for line in lines))


def stubs() -> dict[Path, str]:
    """Those of `torch` are in a folder that a checker reads only when told to, so that they hide no real torch."""
    modules = [*vocabulary.PRELUDE_MODULES, "torch.nn", "torch.nn.utils"]
    texts = dict.fromkeys(modules, OPEN_MODULE.format("")) | {"torch": torch_stub()}
    found = {PACKAGE.joinpath("typings", *name.split("."), "__init__.pyi"): text for name, text in texts.items()}
    return found | {PACKAGE / "tensor.pyi": tensor_stub()}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
