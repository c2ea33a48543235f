"""`ndscript check`: every diagnostic of every file, once, and then a summary."""

import argparse
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from functools import cache

from ndscript.cli import console, libraries
from ndscript.cli.console import STANDARD_INPUT, Status, UsageError, counted
from ndscript.cli.discovery import scripts_in
from ndscript.cli.formats import FORMATS, Report
from ndscript.cli.settings import settings_for
from ndscript.cli.workers import Job, Outcome, check_files
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.rendering import harmless

_ERASE_REST = "\x1b[K"
SECONDS_BETWEEN_PROGRESS = {True: 0.2, False: 10.0}  # On a terminal, and in a log.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a script, an archive, a folder, or - (default: this folder)")
    add("--function", action="append", metavar="NAME", help="check only this function and what it reaches; repeatable")
    add("--require", action="append", default=[], metavar="SIGNATURE", help="a function it must have; repeatable")
    add("--instance", action="append", default=[], metavar="EXPR", help="check this model, such as Net(64); repeatable")
    add("--decorated-only", action="store_true", help="skip files that decorate nothing for scripting")
    add("--eager", action="store_true", help="take files as ordinary Python, and report only what is certain to fail")
    add("--ignore", action="append", default=[], metavar="CODE", help="do not report this code; repeatable")
    add("--output-format", choices=FORMATS, default="full", help="default: full")
    add("--stdin-filename", default="<stdin>", metavar="PATH", help="the file that standard input stands for")
    add("--jobs", type=_positive, metavar="N", help="the number of processes (default: up to one for each core)")
    libraries.add_option(parser)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def execute(options: argparse.Namespace) -> Status:
    libraries.imported(options.library)  # So that one which is unusable is named once, and not for each file.
    if options.eager and (options.function or options.require):
        raise UsageError(
            f"--eager checks whole files, so it takes no --{'function' if options.function else 'require'}"
        )
    failures: list[str] = []
    jobs = _jobs(options, failures)
    if options.instance and len(jobs) > 1:
        raise UsageError("--instance uses the names of one file, so give only that file")
    outcomes = _with_progress(_without_repeats(check_files(jobs, options.jobs)), jobs)
    failures += [outcome.failure for outcome in outcomes if outcome.failure]
    checked = [outcome.diagnostics for outcome in outcomes if not outcome.failure]
    diagnostics = _merged(checked, options.function or [])

    sys.stdout.write(FORMATS[options.output_format](Report(diagnostics, failures, console.wants_colour(sys.stdout))))
    sys.stdout.flush()
    for cause in dict.fromkeys(failures):
        console.complain(cause)
    severities = Counter(diagnostic.severity for diagnostic in diagnostics)
    if checked or not failures:
        print(_summary(len(checked), severities["error"], severities["warning"], len(failures)), file=sys.stderr)
        looked_at, passed_over = (sum(counts) for counts in zip((0, 0), *(outcome[2:4] for outcome in outcomes)))
        if (passed_over and not (options.function or options.require or options.instance)) or any(
            job.eager for job in jobs
        ):
            print(f"Functions and classes: {looked_at:,} checked, {passed_over:,} passed over.", file=sys.stderr)
        if any(outcome.is_program for outcome in outcomes):
            print("This looks like ordinary Python rather than TorchScript: try `--eager`.", file=sys.stderr)
    if failures:
        return Status.UNUSABLE
    return Status.FAILED if severities["error"] else Status.FINE


def _jobs(options: argparse.Namespace, failures: list[str]) -> list[Job]:
    def unreadable(error: OSError) -> None:
        failures.append(f"cannot read {error.filename}: {error.strerror}")

    jobs: dict[str, Job] = {}
    for given in options.paths or [os.curdir]:
        is_input = given == STANDARD_INPUT
        settings = settings_for(options.stdin_filename if is_input else given)
        decorated_only = options.decorated_only or settings.decorated_only
        ignored = frozenset((*options.ignore, *settings.ignore))
        for path in scripts_in(given, settings, unreadable) if os.path.isdir(given) and not is_input else [given]:
            job = Job(
                path,
                options.stdin_filename,
                options.function,
                options.instance,
                decorated_only,
                options.eager or bool(settings.eager and not (options.function or options.require)),
                ignored,
                options.library,
                options.require,
            )
            jobs.setdefault(os.path.realpath(path), job)
    return list(jobs.values())


def _with_progress(outcomes: Iterator[Outcome], jobs: list[Job]) -> list[Outcome]:
    """A thread shows the progress, so that a file which takes long is named while it does."""
    if len(jobs) < 2:
        return list(outcomes)
    on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    done: list[Outcome] = []
    finished = threading.Event()

    def show() -> None:
        while not finished.wait(SECONDS_BETWEEN_PROGRESS[on_terminal]) and (count := len(done)) < len(jobs):
            line = f"Checking {count + 1:,} of {len(jobs):,}: {harmless(jobs[count].path)[-50:]}"
            print(f"{line}{_ERASE_REST}\r" if on_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)
        if on_terminal:
            print(_ERASE_REST, end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        for outcome in outcomes:
            done.append(outcome)
    finally:
        finished.set()
        thread.join()
    return done


def _without_repeats(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    """A file that several others import is reported once. A repeat goes as it arrives, with its copy of that file."""
    seen: set[object] = set()
    real_path = cache(os.path.realpath)
    for outcome in outcomes:
        keyed = {
            (real_path(each.file), each.line, each.column, each.code, each.message): each
            for each in outcome.diagnostics
        }
        yield outcome._replace(diagnostics=[each for key, each in keyed.items() if key not in seen])
        seen.update(keyed)


def _merged(by_file: list[list[Diagnostic]], functions: list[str]) -> list[Diagnostic]:
    """A `--function` is missing only if no file has it."""
    every = [diagnostic for diagnostics in by_file for diagnostic in diagnostics]
    for name in functions:
        missing = [each for each in every if each.code == "undefined-function" and f"`{name}`" in each.message]
        dropped = set(missing[1:] if len(missing) == len(by_file) else missing)
        every = [each for each in every if each not in dropped]
    return every


def _summary(files: int, errors: int, warnings: int, failures: int) -> str:
    parts = [counted(errors, "error") if errors else "no errors"]
    if warnings:
        parts.append(counted(warnings, "warning"))
    if failures:
        parts.append(f"{counted(failures, 'path')} not checked")
    return f"Checked {counted(files, 'file')}: {', '.join(parts)}."
