"""`ndscript lsp`: the language server, on standard input and output, with the settings that `check` has."""

import argparse
import contextlib
import gc
import os
import sys

from ndscript.cli import libraries
from ndscript.cli.console import Status, UsageError
from ndscript.cli.settings import settings_for
from ndscript.lsp.checking import Policy
from ndscript.runtime.core.extras import lack_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--decorated-only", action="store_true", help="check only what is decorated for scripting")
    eager = "take all else as ordinary Python, which is the default, or as scripts"
    add("--eager", action=argparse.BooleanOptionalAction, help=eager)
    add("--ignore", action="append", default=[], metavar="CODE", help="do not report this code; repeatable")
    add("--stdio", action="store_true", help=argparse.SUPPRESS)  # Some clients always pass it.
    libraries.add_option(parser)


def execute(options: argparse.Namespace) -> Status:
    if reason := lack_of("pygls", "the language server"):
        raise UsageError(reason)
    from ndscript.lsp.server import Server

    added = libraries.imported(options.library)

    def policy_for(path: str) -> Policy:
        settings = settings_for(path)
        excluded = os.path.isabs(path) and (settings.excludes(path) or not settings.includes(path))
        ignored = frozenset((*options.ignore, *settings.ignore))
        decorated_only = options.decorated_only or settings.decorated_only
        eager = settings.eager if options.eager is None else options.eager
        if eager is None:
            return Policy(excluded, decorated_only, ignored, added, not decorated_only, may_be_script=True)
        return Policy(excluded, decorated_only, ignored, added, eager)

    gc.set_threshold(200_000)  # A check makes many objects that all live to its end, so collecting them is wasted time.
    server = Server(policy_for)
    # pygls closes its channel at the end, and nothing else may write to it.
    with open(os.dup(sys.stdout.fileno()), "wb") as channel, contextlib.redirect_stdout(sys.stderr):
        server.start_io(sys.stdin.buffer, channel)
    return Status.FINE if server.was_shut_down else Status.FAILED
