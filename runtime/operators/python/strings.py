"""The methods of `str`, with Python's meaning: they are Unicode's, where torch's know only bytes."""

import re

from ndscript.runtime.dispatch.primitives import primitive
from ndscript.runtime.operators.python.numbers import ORDERINGS

_NAMES = re.compile(r"^\w+|(?<=[\w?)] )\w+(?=[=,)])")  # Of the operator, then of its parameters.


def _method(schema: str) -> None:
    name, *words = _NAMES.findall(schema)
    primitive(schema, f"self.{name}({', '.join(words[1:])})")


for _name in ("capitalize", "casefold", "lower", "swapcase", "title", "upper"):
    _method(f"{_name}(str self) -> str")
for _name in ("alnum alpha ascii decimal digit identifier lower numeric printable space title upper").split():
    _method(f"is{_name}(str self) -> bool")
for _name in ("find", "rfind", "index.str", "rindex", "count"):
    _method(f"{_name}(str self, str substr, int? start=None, int? end=None) -> int")
for _name in ("startswith", "endswith"):
    _method(f"{_name}(str self, Union(str, VariadicTuple(str)) substr, int? start=None, int? end=None) -> bool")
for _name in ("strip", "lstrip", "rstrip"):
    _method(f"{_name}(str self, str? chars=None) -> str")
for _name in ("ljust", "rjust", "center"):
    _method(f'{_name}(str self, int width, str fillchar=" ") -> str')
for _name in ("partition", "rpartition"):
    _method(f"{_name}(str self, str separator) -> (str, str, str)")
for _name in ("split.str", "rsplit"):
    _method(f"{_name}(str self, str? separator=None, int max=-1) -> str[]")
    _method(f"{_name.partition('.')[0]}.python(str self, str? sep=None, int maxsplit=-1) -> str[]")
_method("splitlines(str self, bool keepends=False) -> str[]")
_method("replace(str self, str old, str new, int max=-1) -> str")
_method("removeprefix(str self, str prefix) -> str")
_method("removesuffix(str self, str suffix) -> str")
_method("expandtabs(str self, int tabsize=8) -> str")
_method("zfill(str self, int width) -> str")
_method("join(str self, Iterable(str) values) -> str")

for _name, _symbol in {**ORDERINGS, "eq": "==", "ne": "!="}.items():
    primitive(f"{_name}.str(str a, str b) -> bool", f"a {_symbol} b")
primitive("add.str(str a, str b) -> str", "a + b")
primitive("mul.str(str a, int n) -> str", "a * n")
primitive("mul.str_right(int n, str a) -> str", "n * a")
primitive("len.str(str s) -> int", "len(s)")
primitive("ord(str string) -> int", "ord(string)")
primitive("list(str t) -> str[]", "list(t)")
primitive("__getitem__.str(str s, int index) -> str", "s[index]")
primitive("slice.str(str string, int? start=None, int? end=None, int step=1) -> str", "string[start:end:step]")
