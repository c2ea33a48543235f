"""`ndscript explain`: what a diagnostic's code means, with an example."""

import argparse
import re
import textwrap
from difflib import get_close_matches
from importlib.resources import files

from ndscript.cli.console import Status, UsageError

_BLOCK = re.compile(r"^```.*\n((?:.*\n)*?)```$", re.MULTILINE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("code", nargs="?", metavar="CODE", help="such as shape-mismatch; without one, list them all")


def execute(options: argparse.Namespace) -> Status:
    page = files("ndscript.frontend").joinpath("explanations.md").read_text(encoding="utf-8")
    parts = re.split(r"^## (\S+)\n", page, flags=re.MULTILINE)
    sections = dict(zip(parts[1::2], parts[2::2]))
    if options.code is None:
        print(*sections, sep="\n")
        return Status.FINE
    code = re.sub(r"^(?:error|warning)\[(.*)\]:?$", r"\1", options.code)  # As it is copied from a message.
    if code not in sections:
        close = get_close_matches(code, sections, n=1)
        advice = f"did you mean `{close[0]}`?" if close else "`ndscript explain` lists them"
        raise UsageError(f"there is no code `{code}`; {advice}")
    text = _BLOCK.sub(lambda block: textwrap.indent(block[1], "    ").rstrip(), sections[code])
    print(code, text.strip(), sep="\n\n")
    return Status.FINE
