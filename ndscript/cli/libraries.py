"""`--library MODULE:NAME`. It runs the module's code, so only the command line can ask for it, and no settings file."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import ndscript
from ndscript.cli.console import UsageError
from ndscript.runtime.dispatch.table import Table
from ndscript.runtime.errors import cause_of

if TYPE_CHECKING:
    from ndscript import Library


def add_option(parser: argparse.ArgumentParser) -> None:
    purpose = "import MODULE (a name or a .py file) and use its ndscript.Library NAME; repeatable"
    parser.add_argument("--library", action="append", default=[], metavar="MODULE:NAME", help=purpose)


def imported(references: Sequence[str]) -> "list[Library]":
    found = [library for reference in references for library in _libraries_at(reference)]
    try:
        Table.of(found)
    except ndscript.Error as error:
        raise UsageError(str(error)) from None
    return found


@cache
def _libraries_at(reference: str) -> "list[Library]":
    module, _, name = reference.rpartition(":")
    if not (module and name):
        raise UsageError(f"--library takes MODULE:NAME, not `{reference}`")
    folder = os.curdir
    if module.endswith(".py"):
        if not os.path.isfile(module):
            raise UsageError(f"cannot import the library {reference}: there is no such file")
        folder, module = os.path.split(module.removesuffix(".py"))
    # As under `python -m`. It comes off again, since the checker follows the imports of scripts along this path.
    sys.path.insert(0, folder := os.path.abspath(folder))
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be JSON, or an editor's channel.
            found: Any = importlib.import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (Exception, SystemExit) as error:
        cause = str(error) if isinstance(error, ndscript.Error) else cause_of(error)
        raise UsageError(f"cannot import the library {reference}: {cause}") from None
    finally:
        sys.path.remove(folder)
    listed = list(found) if isinstance(found, list | tuple) else [found]
    if not all(isinstance(item, ndscript.Library) for item in listed):
        raise UsageError(f"{reference} is a `{type(found).__name__}`, not an `ndscript.Library` or a list of them")
    return listed
