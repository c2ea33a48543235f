"""The diagnostics of one version of a file, for which only what an edit has touched is checked again.

All that one check hands to the next is which `groups` had no diagnostic. Such a group is skipped while its text and its
surroundings stay the same. So no diagnostic is ever kept, and none has to be moved to other lines.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ndscript.frontend import vocabulary
from ndscript.frontend.checker import tidy
from ndscript.frontend.checker.editing import Editing
from ndscript.frontend.checker.session import Session
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader
from ndscript.frontend.modules.outline import Piece
from ndscript.lsp.groups import Texts, groups_of, texts_of
from ndscript.typesys.errors import Error
from ndscript.unit import analyse, analyse_eagerly

if TYPE_CHECKING:
    from ndscript import Library

_DEFINITION = re.compile(r"^(?:async|def|class)\b", re.MULTILINE)


class Policy(NamedTuple):
    """How the project has one file checked."""

    excluded: bool = False
    decorated_only: bool = False
    ignored_codes: frozenset[str] = frozenset()
    libraries: Sequence[Library] = ()
    eager: bool = False
    may_be_script: bool = False  # Nobody has asked for eager mode, so what a script need not import is not missed.


class Checked(NamedTuple):
    diagnostics: list[Diagnostic]
    imported: dict[Path, Module]  # Also for the groups that were skipped.
    surroundings: object
    sound: dict[Texts, bool]  # Each group without diagnostics, and whether it builds a model.
    has_models: bool
    skipped: set[Texts]


def checked(module: Module, policy: Policy, open_modules: Mapping[Path, Module], earlier: Checked | None) -> Checked:
    groups, surroundings = groups_of(module), (policy, [_outside(piece) for piece in module.pieces])
    if earlier and (earlier.surroundings != surroundings or not _are_current(earlier.imported, module, open_modules)):
        earlier = None
    skipped = {
        group: earlier.sound[texts_of(group)] for group in groups if earlier and texts_of(group) in earlier.sound
    }
    if models := [group for group, builds in skipped.items() if builds]:
        # One model is enough to have the whole file checked by the rules for models.
        del skipped[min(models, key=lambda group: sum(map(len, texts_of(group))))]

    editing = Editing(open_modules, {piece for group in skipped for piece in group})
    editing.given_names = vocabulary.IMPLICIT if policy.may_be_script else ()
    setting = policy.libraries, editing, policy.ignored_codes
    if policy.eager:
        session, found = analyse_eagerly(module, *setting)
    else:
        session, found = analyse(module, None, policy.decorated_only, *setting)

    imported = dict(earlier.imported) if earlier and skipped else {}
    for loader in editing.loaders:
        imported |= loader.imported()
    faulty = {_piece_with(item, module) for item in found}
    entered = [group for group in groups if group not in skipped]
    # Of a diagnostic in another file, or in a statement that was not entered, we cannot tell which group is the cause.
    is_unclear = not faulty <= {piece for group in entered for piece in group}
    is_unclear |= editing.is_entangled or _is_imported_by(module, imported)
    is_unclear |= any(item.code == "too-complex" for item in found)  # The groups share some budgets.
    is_unclear |= not policy.eager and getattr(vars(session).get("evaluator"), "has_missed_module", False)
    has_models = type(session) is not Session
    if earlier and skipped and (is_unclear or has_models != earlier.has_models):
        return checked(module, policy, open_modules, None)

    sound = {texts_of(group): builds for group, builds in skipped.items()}
    for group in () if is_unclear else entered:
        if faulty.isdisjoint(group):
            sound[texts_of(group)] = any(piece.name in session.program.constructors for piece in group)
    shown = [item for item in tidy(found) if item.code not in policy.ignored_codes]
    return Checked(shown, imported, surroundings, sound, has_models, {*map(texts_of, skipped)})


def _outside(piece: Piece) -> object:
    """What any group may depend on: the names that the file binds, and which of them are marked for scripting."""
    if piece.name and piece.decorated:
        return piece.name, _DEFINITION.split(piece.text, 1)[0], isinstance(piece.parsed, Diagnostic)
    return piece.name or piece.text.rstrip()


def _piece_with(item: Diagnostic, module: Module) -> Piece | None:
    pieces = reversed(module.pieces) if item.span.source is module.source else ()
    return next((piece for piece in pieces if piece.first_line <= item.line), None)


def _are_current(imported: Mapping[Path, Module], module: Module, open_modules: Mapping[Path, Module]) -> bool:
    """A client may not tell us of a change on disk."""
    loader = Loader(module)
    loader.prefer(open_modules)
    try:
        return all(loader.load(path) is before for path, before in imported.items())
    except (OSError, Error):
        return False


def _is_imported_by(module: Module, imported: Mapping[Path, Module]) -> bool:
    """Through such a circle, one definition can use another without naming it."""
    if module.path is None:
        return False
    name = module.path.stem
    pattern = re.compile(rf"^\s*(?:from|import) .*\b{re.escape(name)}\b", re.MULTILINE)
    texts = (other.source.text for other in imported.values())
    return any(name in text and pattern.search(text) for text in texts)
