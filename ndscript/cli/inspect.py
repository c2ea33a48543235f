"""`ndscript inspect`: what the checker made of a script."""

import argparse
from collections.abc import Iterator

import ndscript
from ndscript.cli import console, libraries
from ndscript.cli.console import Status
from ndscript.frontend import ir
from ndscript.frontend.ir_text import program_text, signature_text
from ndscript.frontend.rendering import harmless
from ndscript.typesys.types import ClassType, EnumType, NamedTupleType
from ndscript.unit import program_of, python_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a script, or - for standard input")
    add("--function", action="append", metavar="NAME", help="show only this function; repeatable")
    libraries.add_option(parser)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--ir", action="store_true", help="show the typed IR")
    view.add_argument("--python", action="store_true", help="show the generated code")


def execute(options: argparse.Namespace) -> Status:
    source = console.read_script(options.file)
    unit = ndscript.compile(
        source.text, source.name, functions=options.function, libraries=libraries.imported(options.library)
    )
    if options.python:
        text = python_of(unit)
    elif options.ir:
        text = program_text(program_of(unit))
    else:
        text = "\n".join(_interface(program_of(unit)))
    if text:
        print(harmless(text.rstrip("\n"), keep="\n"))
    return Status.FINE


def _interface(program: ir.Program) -> Iterator[str]:
    for name, entry in program.entries.items():
        if isinstance(entry, ir.Class):
            yield f"class {name}"
            yield from (f"    {line}" for line in _members(entry))
        else:
            yield from (f"def {name}{signature_text(overload)}" for overload in entry)


def _members(owner: ir.Class) -> Iterator[str]:
    if isinstance(owner.type, ClassType):
        yield from (f"{name}: {type_}" for name, type_ in owner.type.attributes.items())
    elif isinstance(owner.type, NamedTupleType):
        yield from (f"{name}: {type_}" for name, type_ in owner.type.fields.items())
    elif isinstance(owner.type, EnumType):
        yield from (f"{name} = {value!r}" for name, value in owner.type.values.items())
    for name, method in (owner.methods | owner.statics).items():
        yield f"{'' if ' ' in name else 'def '}{name}{signature_text(method)}"  # A property is `get NAME`, `set NAME`.
