"""Cutting a file into groups of top-level statements that cannot change one another's diagnostics.

A statement is in one group with each that binds a word of its text. That goes both ways, since a caller or a subclass
can make or unmake an error in what it uses. The program is one group too: the statements that are no definitions, and
whatever imports the user's other files, whose state is shared. Constants and the imports of `torch` and its like hold
no state, so they are in no group and join none.
"""

import ast
import re
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.evaluator.skipping import names_bound, own_nodes
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.outline import Piece, identifier

Group = tuple[Piece, ...]
Texts = tuple[str, ...]  # What a group is known by from one version to the next.
_LIBRARIES = {*sys.stdlib_module_names, "torch", "numpy", "ndscript", "jaxtyping", "typing_extensions"}
_PROGRAM = "import"  # The word that all of the program binds. So a definition with an import inside is part of it.
# These reach a name without spelling it, or change what every definition sees.
_UNBOUNDED = re.compile(r"import[\s\\]*\*|globals\(|(?<![.\w])(?:exec|eval)\(|vars\(\)|sys\.modules|set_default_")


@lru_cache(maxsize=2048)
def _words(text: str) -> frozenset[str]:
    return frozenset(map(identifier, set(re.findall(r"\w+", text))))


@lru_cache(maxsize=2048)
def _assigned(text: str) -> frozenset[str]:
    """The names of the file that it may rebind, or give an attribute."""
    rebound = re.findall(r"global (.*)", text) + re.findall(r"setattr\(\s*(\w+)", text)
    return _words(" ".join(rebound + re.findall(r"(?<![.\w])(\w+)\.[\w.]+ *=[^=]", text)))


def _changed_attributes(statement: Any) -> set[str]:
    """Those assigned outside a constructor. The checker takes these names to be changeable in every class."""
    if not hasattr(statement, "changed_attributes"):
        nodes = list(ast.walk(statement))
        constructors = (node for node in nodes if type(node) is ast.FunctionDef and node.name == "__init__")
        parts = (part for node in constructors for part in own_nodes(node.body) if type(part) is ast.Attribute)
        first = {part for part in parts if getattr(part.value, "id", "") == "self"}
        stores = (node for node in nodes if type(node) is ast.Attribute and type(node.ctx) is not ast.Load)
        statement.changed_attributes = {node.attr for node in stores if node not in first}
    return set(statement.changed_attributes)


def _is_constant(node: ast.expr) -> bool:
    return all(
        isinstance(part, ast.Constant | ast.Tuple | ast.UnaryOp | ast.unaryop | ast.Load) for part in ast.walk(node)
    )


def _is_inert(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import(aliases):
            return all(alias.name.partition(".")[0] in _LIBRARIES for alias in aliases)
        case ast.ImportFrom(str(name), level=0):
            return name.partition(".")[0] in _LIBRARIES
        case ast.Assign([ast.Name("__all__")]):
            return True
        case ast.Expr(value) | ast.Assign([ast.Name()], value) | ast.AnnAssign(ast.Name(), _, ast.expr() as value):
            return _is_constant(value)
    return False


def texts_of(group: Group) -> Texts:
    return tuple(piece.text for piece in group)


def groups_of(module: Module) -> list[Group]:
    shared: set[str] = set()
    binds: dict[Piece, set[str]] = {}
    for piece in module.pieces:
        if piece.name:
            binds[piece] = {piece.name}
        elif isinstance(piece.parsed, Diagnostic):
            binds[piece] = {_PROGRAM, *_words(piece.text)}
        elif all(map(_is_inert, piece.parsed)):
            shared.update(module.bound_by(piece))
        else:
            binds[piece] = {_PROGRAM, *(name for node in own_nodes(piece.parsed) for name in names_bound(node))}
    if _UNBOUNDED.search(module.source.text):
        return [tuple(binds)]
    for piece, names in binds.items():
        assigned = _assigned(piece.text)
        names |= assigned if "global " in piece.text else assigned & shared
        if isinstance(piece.parsed, list):
            names.update(*map(_changed_attributes, piece.parsed))
    bound = {_PROGRAM}.union(*binds.values())
    return list(_connected({piece: names | (bound & _words(piece.text)) for piece, names in binds.items()}))


def _connected(names: dict[Piece, set[str]]) -> Iterator[Group]:
    sharing: dict[str, list[Piece]] = {}
    for piece, own in names.items():
        for name in own:
            sharing.setdefault(name, []).append(piece)
    for first in list(names):
        group, waiting = [], [first]
        for piece in waiting:
            if piece in names:
                group.append(piece)
                waiting += [other for name in names.pop(piece) for other in sharing.pop(name, ())]
        if group:
            yield tuple(sorted(group, key=lambda piece: piece.position))
