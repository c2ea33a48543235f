"""How the flat inputs and outputs of a graph are nested in the arguments and the result: torch's pytrees."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import embedded, field, typed
from ndscript.runtime.archives.exported.text import (
    MAX_DEPTH,
    Body,
    Value,
    identifier,
    is_plain,
    listed,
    quoted,
    tuple_type,
    union_type,
)

_VERSION = 1
_LISTS = ("builtins.list", "collections.deque", "torch.fx.immutable_collections.immutable_list")
Key = str | int
Path = tuple[Key, ...]  # The name of a parameter, and the keys and indices that lead into it.


class Layout(NamedTuple):
    kind: str  # "leaf", "tuple", "list" or "dict". An object with named fields counts as a dict.
    children: list[Layout]
    keys: list[Key]  # Of a dict, or the fields of a named tuple.
    name: str = ""  # Of a named tuple's class.

    def leaf_count(self) -> int:
        return 1 if self.kind == "leaf" else sum(child.leaf_count() for child in self.children)


def read_layout(text: str, named_tuples: dict[str, Any]) -> Layout:
    match embedded(text):
        case [int(version), root] if version == _VERSION:
            return _layout(root, named_tuples, 0)
    raise DamageError("the layout of its arguments or of its result cannot be read")


def _layout(spec: Any, named_tuples: dict[str, Any], depth: int) -> Layout:
    if depth > MAX_DEPTH:
        raise ArchiveError(f"its arguments or its result are nested more than {MAX_DEPTH} deep")
    if not (kind := field(spec, "type", str, "")):
        return Layout("leaf", [], [])
    children = [_layout(child, named_tuples, depth + 1) for child in field(spec, "children_spec", list)]
    context = spec.get("context")
    if kind == "collections.namedtuple" and type(context) is str and context in named_tuples:
        fields = [typed(name, str) for name in field(named_tuples[context], "field_names", list)]
        if len(set(fields)) == len(fields) == len(children) > 0 and all(is_plain(f) and f[0] != "_" for f in fields):
            return Layout("tuple", children, [*fields], identifier(context.rpartition(".")[2]))
    if kind in ("builtins.tuple", "collections.namedtuple", *_LISTS):
        return Layout("list" if kind in _LISTS else "tuple", children, [])
    match embedded(context) if type(context) is str else context:
        # A `defaultdict`, a dataclass, and a dict or one of transformers' outputs.
        case {"dict_context": list(keys)} | [list(keys), list()] | list(keys):
            if all(type(key) in (str, int) for key in keys) and len(set(keys)) == len(keys) == len(children):
                return Layout("dict", children, [typed(key, type(key)) for key in keys])
    if "dict" in kind.lower():
        raise ArchiveError("a dict among its arguments or results has other keys than strings and ints")
    return Layout("tuple", children, [])


def _key(key: Key) -> Value:
    return Value(quoted(key), "str") if isinstance(key, str) else Value(str(key), "int")


def _dict_type(keys: list[Key], items: list[str]) -> str:
    return f"Dict[{union_type(_key(key).type for key in keys or [''])}, {union_type(items)}]"


def shown(path: Path) -> str:
    return (str(path[0])[:80] + "".join(f"[{key!r:.80}]" for key in path[1:]))[:200]


class Parameter(NamedTuple):
    """An argument, or a part of one."""

    layout: Layout
    type: str
    parts: list[Parameter]


def parameter_of(layout: Layout, leaves: Iterator[str]) -> Parameter:
    """`leaves` are types. A list is declared a tuple, for which the host may pass either, of just that length."""
    if layout.kind == "leaf":
        return Parameter(layout, next(leaves), [])
    parts = [parameter_of(child, leaves) for child in layout.children]
    types = [part.type for part in parts]
    return Parameter(layout, _dict_type(layout.keys, types) if layout.kind == "dict" else tuple_type(types), parts)


def unpacked(body: Body, parameter: Parameter, variable: str, path: Path) -> Iterator[tuple[Path, str]]:
    """Writes what takes an argument apart, and gives the variable for each leaf."""
    kind, _, keys, _ = parameter.layout
    if kind == "leaf":
        yield path, variable
    if kind == "dict":
        complaint = quoted(f"`{shown(path)}` must have just the keys {keys!r:.300}")
        body.fail_if(f"torch.ne(torch.len({variable}), {len(keys)})", complaint)
    is_mixed = len({part.type for part in parameter.parts}) > 1
    for index, part in enumerate(parameter.parts):
        key = keys[index] if keys else index
        item = f"{variable}[{_key(key).text if kind == 'dict' else index}]"
        if kind == "dict":
            complaint = quoted(f"`{shown(path)}` lacks the key {key!r:.80}")
            body.fail_if(f"torch.__not__(torch.__contains__({variable}, {_key(key).text}))", complaint)
            item = f"unchecked_cast({part.type}, {item})" if is_mixed else item
        yield from unpacked(body, part, body.assigned(f"{variable}_{key}", item), (*path, key))


def packed(layout: Layout, leaves: Iterator[Value], files: dict[str, str]) -> Value:
    """The expression of a result. The classes of its named tuples go into `files`."""
    if layout.kind == "leaf":
        return next(leaves)
    parts = [packed(child, leaves, files) for child in layout.children]
    texts, types = [part.text for part in parts], [part.type for part in parts]
    if layout.name:
        fields = "".join(f"  {key} : {type_}\n" for key, type_ in zip(layout.keys, types))
        home = f"__torch__/results_{len(files)}"
        files[f"{home}.py"] = f"class {layout.name}(NamedTuple):\n{fields}"
        name = f"{home.replace('/', '.')}.{layout.name}"
        return Value(f"{name}({', '.join(texts)})", name)
    if layout.kind == "tuple":
        return Value(f"({listed(texts)})", tuple_type(types))
    if layout.kind == "list":
        type_, display = f"List[{union_type(types)}]", f"[{', '.join(texts)}]"
    else:
        items = ", ".join(f"{_key(key).text}: {text}" for key, text in zip(layout.keys, texts))
        type_, display = _dict_type(layout.keys, types), f"{{{items}}}"
    return Value(f"annotate({type_}, {display})", type_)
