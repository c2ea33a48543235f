"""The methods of `str`, with Python's meaning: they are Unicode's, where torch's know only bytes."""

import re
from typing import Any

from ndscript.runtime.dispatch.primitives import primitive
from ndscript.runtime.dispatch.traits import Kind
from ndscript.runtime.operators.python import sizes
from ndscript.runtime.operators.python.numbers import ORDERINGS
from ndscript.runtime.operators.python.sizes import TEXT

_NAMES = re.compile(r"^\w+|(?<=[\w?)] )\w+(?=[=,)])")  # Of the operator, then of its parameters.
_SHORT = ("len({0}) < 64", TEXT + 64)
_QUICK: dict[str, Any] = {"kind": Kind.SCALAR, "constant_bytes": 0}


def _method(schema: str, **traits: Any) -> None:
    name, *words = _NAMES.findall(schema)
    primitive(schema, f"self.{name}({', '.join(words[1:])})", **traits)


for _name in ("capitalize", "casefold", "lower", "swapcase", "title", "upper"):
    _method(f"{_name}(str self) -> str", small_case=_SHORT)
for _name in ("alnum alpha ascii decimal digit identifier lower numeric printable space title upper").split():
    _method(f"is{_name}(str self) -> bool")
for _name in ("find", "rfind", "index.str", "rindex", "count"):
    _method(f"{_name}(str self, str substr, int? start=None, int? end=None) -> int", kind=Kind.SCALAR)
for _name in ("startswith", "endswith"):
    _method(
        f"{_name}(str self, Union(str, VariadicTuple(str)) substr, int? start=None, int? end=None) -> bool", **_QUICK
    )
for _name in ("strip", "lstrip", "rstrip"):
    _method(f"{_name}(str self, str? chars=None) -> str", small_case=_SHORT)
for _name in ("ljust", "rjust", "center"):
    _method(f'{_name}(str self, int width, str fillchar=" ") -> str', result_bytes=sizes.padded)
for _name in ("partition", "rpartition"):
    _method(f"{_name}(str self, str separator) -> (str, str, str)")
for _name in ("split.str", "rsplit"):
    _method(f"{_name}(str self, str? separator=None, int max=-1) -> str[]", result_bytes=sizes.split)
    _method(
        f"{_name.partition('.')[0]}.python(str self, str? sep=None, int maxsplit=-1) -> str[]", result_bytes=sizes.split
    )
_method("splitlines(str self, bool keepends=False) -> str[]", result_bytes=sizes.lines)
_method("replace(str self, str old, str new, int max=-1) -> str", result_bytes=sizes.replaced)
_method("removeprefix(str self, str prefix) -> str")
_method("removesuffix(str self, str suffix) -> str")
_method(
    "expandtabs(str self, int tabsize=8) -> str",
    result_bytes=lambda text, size: (len(text) + text.count("\t") * size) * sizes.width(text),
)
_method("zfill(str self, int width) -> str", result_bytes=sizes.padded)
_method("join(str self, Iterable(str) values) -> str", drains=True, result_bytes=sizes.joined)

for _name, _symbol in {**ORDERINGS, "eq": "==", "ne": "!="}.items():
    primitive(f"{_name}.str(str a, str b) -> bool", f"a {_symbol} b", **_QUICK)
primitive(
    "add.str(str a, str b) -> str",
    "a + b",
    small_case=("len({0}) + len({1}) < 64", TEXT + 64),
    result_bytes=lambda one, other: (len(one) + len(other)) * sizes.width(one, other),
)
primitive(
    "mul.str(str a, int n) -> str", "a * n", result_bytes=lambda text, count: len(text) * count * sizes.width(text)
)
primitive(
    "mul.str_right(int n, str a) -> str",
    "n * a",
    result_bytes=lambda count, text: len(text) * count * sizes.width(text),
)
primitive("len.str(str s) -> int", "len(s)", **_QUICK, is_safe=True)
primitive("ord(str string) -> int", "ord(string)", **_QUICK)
primitive("list(str t) -> str[]", "list(t)", result_bytes=sizes.listed)
primitive("__getitem__.str(str s, int index) -> str", "s[index]", constant_bytes=TEXT)
primitive(
    "slice.str(str string, int? start=None, int? end=None, int step=1) -> str",
    "string[start:end:step]",
    small_case=_SHORT,
)
