"""`ndscript lsp`: the language server, on standard input and output, with the settings that `check` has."""

import argparse
import contextlib
import gc
import os
import sys

from ndscript.cli import libraries
from ndscript.cli.console import Status, UsageError
from ndscript.cli.settings import settings_for
from ndscript.lsp.analysis import Policy
from ndscript.runtime.core.extras import lack_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--decorated-only", action="store_true", help="check only what is decorated for scripting")
    add("--eager", action="store_true", help="take all else as ordinary Python, and report what is certain to fail")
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
        decorated_only, eager = options.decorated_only or settings.decorated_only, options.eager or settings.eager
        return Policy(excluded, decorated_only, ignored, added, eager)

    gc.set_threshold(200_000)  # A check makes many objects that all live to its end, so collecting them is wasted time.
    server = Server(policy_for)
    # pygls closes its channel at the end, and nothing else may write to it.
    with open(os.dup(sys.stdout.fileno()), "wb") as channel, contextlib.redirect_stdout(sys.stderr):
        server.start_io(sys.stdin.buffer, channel)
    return Status.FINE if server.was_shut_down else Status.FAILED
