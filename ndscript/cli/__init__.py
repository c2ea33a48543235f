"""The `ndscript` command.

Each command is a module of this package, with `add_arguments(parser)` and `execute(options) -> Status`. Only the one
that is called gets imported. A command reports a failure by raising: `main` gives it its words and its exit status.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from ndscript import __version__
from ndscript.cli import console
from ndscript.cli.console import Status, UsageError
from ndscript.frontend.diagnostics import CheckError, full
from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import SourceError
from ndscript.runtime.archives.errors import ArchiveError
from ndscript.typesys.errors import Error

__all__ = ["main"]

_COMMANDS = {
    "check": "report the errors in scripts and archives, without running them",
    "run": "call a function of a script, or a method of a model",
    "inspect": "show what a script or an archive holds, its typed IR or the code generated for it",
    "explain": "say what the code of a diagnostic means",
    "lsp": "serve an editor, over the Language Server Protocol",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command line, and returns its exit status."""
    console.tolerate_any_text()
    try:
        status = _reporting_failures(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except OSError as error:
        # Python flushes standard output once more as it exits, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            console.complain(str(error))
        return Status.UNUSABLE
    return status


def _reporting_failures(arguments: list[str]) -> Status:
    try:
        return _dispatch(arguments)
    except (UsageError, SourceError, ArchiveError) as error:
        console.complain(str(error))
        return Status.UNUSABLE
    except CheckError as error:
        colour = console.wants_colour(sys.stderr)
        print("\n\n".join(full(diagnostic, colour=colour) for diagnostic in error.diagnostics), file=sys.stderr)
    except Error as error:
        sys.stdout.flush()  # What the script printed comes first.
        print("error:", harmless(str(error), keep="\n\t"), file=sys.stderr)
    return Status.FAILED


def _dispatch(arguments: list[str]) -> Status:
    listing = "\n".join(f"  {name:<10}{purpose}" for name, purpose in _COMMANDS.items())
    parser = _Parser(
        prog="ndscript",
        usage="ndscript COMMAND [ARGUMENT]...",
        description=f"Check TorchScript and run it on numpy, without PyTorch.\n\ncommands:\n{listing}",
        epilog="`ndscript COMMAND --help` describes a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.add_argument("command", nargs="?", choices=_COMMANDS, help=argparse.SUPPRESS)
    chosen = parser.parse_args(arguments[:1])
    if chosen.version:
        print("ndscript", __version__)
        return Status.FINE
    if chosen.command is None:
        parser.print_help(sys.stderr)
        return Status.UNUSABLE

    command: Any = importlib.import_module(f"ndscript.cli.{chosen.command}")
    parser = _Parser(prog=f"ndscript {chosen.command}", description=f"{_COMMANDS[chosen.command].capitalize()}.")
    command.add_arguments(parser)
    # Subparsers cannot take options between positional arguments; this can, but Python 3.11's loses a leading `--`.
    rest = arguments[1:]
    status: Status = command.execute(parser.parse_args(rest) if "--" in rest else parser.parse_intermixed_args(rest))
    return status


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")
