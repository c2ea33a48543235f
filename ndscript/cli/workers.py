"""Checks many files, in several processes where there is enough work to pay for starting them."""

import os
import signal
import threading
from collections.abc import Iterator
from typing import NamedTuple

import ndscript
from ndscript.cli import archives, libraries, models
from ndscript.cli.console import STANDARD_INPUT, UsageError, read_script
from ndscript.frontend.checker.requirements import SignatureError
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.source import SourceError
from ndscript.unit import Findings, examine

_BYTES_PER_PROCESS = 200_000  # Checking about this much takes as long as starting a process.


class Job(NamedTuple):
    path: str
    input_name: str  # What to call standard input.
    functions: list[str] | None
    instances: list[str]
    decorated_only: bool
    eager: bool
    ignored_codes: frozenset[str]
    libraries: list[str]  # As the command line names them: each process imports them for itself.
    requires: list[str]


class Outcome(NamedTuple):
    diagnostics: list[Diagnostic]
    failure: str | None = None  # Why the file could not be checked.
    checked: int = 0  # As in `Findings`.
    passed_over: int = 0
    is_program: bool = False


def _findings(job: Job) -> Findings:
    added = libraries.imported(job.libraries)
    if archives.is_archive(job.path):
        models.require_no_instance(job.path, job.instances)
        if job.requires:
            raise UsageError(f"--require is for scripts, and {job.path} is an archive")
        found = archives.diagnostics(ndscript.load(job.path, libraries=added), job.functions)
        return Findings([diagnostic for diagnostic in found if diagnostic.code not in job.ignored_codes])
    source = read_script(job.path, job.input_name)
    chosen = job.functions, job.decorated_only
    return examine(source.text, source.name, *chosen, added, job.instances, job.ignored_codes, job.eager, job.requires)


def check_file(job: Job) -> Outcome:
    try:
        found = _findings(job)
    except (SourceError, UsageError, SignatureError, ndscript.ArchiveError) as error:
        return Outcome([], str(error))
    except Exception as error:  # A fault of ours in one file must not hide what is wrong in the others.
        return Outcome([], f"cannot check {job.path}: internal error in ndscript ({type(error).__name__}: {error})")
    return Outcome(found.diagnostics, None, found.checked, found.passed_over, found.is_program)


def check_files(jobs: list[Job], processes: int | None) -> Iterator[Outcome]:
    """In the order of `jobs`. Without a number of `processes`, it follows from the size of the files."""
    if processes is None:
        size = sum(os.path.getsize(job.path) for job in jobs if os.path.isfile(job.path))
        processes = min(_available_cores(), size // _BYTES_PER_PROCESS)
    processes = min(processes, len(jobs))
    if processes < 2 or any(job.path == STANDARD_INPUT for job in jobs):
        return map(check_file, jobs)
    return _in_processes(jobs, processes)


def _available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_processes(jobs: list[Job], processes: int) -> Iterator[Outcome]:
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # Forking is unsafe once numpy has started threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(processes, context, _end_with_the_command)
    try:
        yield from pool.map(check_file, jobs)
    except BrokenExecutor:
        raise UsageError("a checking process ended suddenly, perhaps for lack of memory; try `--jobs 1`") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_the_command() -> None:
    """A worker ends without a traceback on Ctrl-C, and does not outlive a command that is killed."""
    import multiprocessing

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
