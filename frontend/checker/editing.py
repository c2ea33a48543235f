"""What a check needs, and what it leaves behind, when an editor has asked for it."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from pathlib import Path

from ndscript.frontend import ir
from ndscript.frontend.modules.index import Module
from ndscript.frontend.modules.loader import Loader
from ndscript.frontend.modules.outline import Piece
from ndscript.frontend.source import Span
from ndscript.typesys.types import Type


class Editing:
    """The IR drops what failed to check, so the checker notes here what it made of each piece of the text."""

    def __init__(self, open_modules: Mapping[Path, Module], skipped: Collection[Piece] = ()) -> None:
        self.open_modules = open_modules  # They count in place of the files on disk.
        self.skipped = skipped  # The statements of the file that this check need not enter or run.
        self.skipped_names = {piece.name for piece in skipped}
        self.given_names: Collection[str] = ()  # In eager mode, these count as defined.
        self.expects_models = False  # The rules for models hold, even if what is entered builds none.
        self.loaders: list[Loader] = []
        self.is_entangled = False  # A rule has applied that looks at the whole program.
        self.expressions: dict[ast.expr, ir.Expression] = {}
        self.assigned: dict[Span, Type] = {}
