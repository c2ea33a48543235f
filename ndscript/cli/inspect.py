"""`ndscript inspect`: what the checker made of a script, or what a model holds."""

import argparse
import json
from collections.abc import Iterator

import ndscript
from ndscript.cli import archives, console, libraries, models
from ndscript.cli.console import Status, UsageError
from ndscript.frontend import ir
from ndscript.frontend.ir_text import program_text, signature_text
from ndscript.frontend.rendering import harmless
from ndscript.runtime.archives.modules import Module
from ndscript.runtime.host.host import Host
from ndscript.runtime.tiers import report
from ndscript.typesys.types import ClassType, EnumType, NamedTupleType
from ndscript.unit import program_of, python_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a script, an archive, or - for standard input")
    add("--function", action="append", metavar="NAME", help="show only this function; repeatable")
    add("--instance", metavar="EXPR", help="build this model, such as Net(64), and show it")
    libraries.add_option(parser)
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--ir", action="store_true", help="show the typed IR")
    view.add_argument("--mir", action="store_true", help="show the optimised mid-level IR")
    view.add_argument("--python", action="store_true", help="show the generated code")
    view.add_argument("--native", action="store_true", help="show what can be machine code, and why the rest cannot")
    view.add_argument("--llvm", action="store_true", help="show the LLVM assembly of that machine code")
    view.add_argument("--code", action="store_true", help="show the code in an archive")
    add("--output-format", choices=("text", "json"), default="text", help="json is for models (default: text)")
    add("--json", action="store_const", const="json", dest="output_format", help="short for --output-format json")


def execute(options: argparse.Namespace) -> Status:
    is_archive = archives.is_archive(options.file)
    if not is_archive and (options.code or (options.output_format == "json" and options.instance is None)):
        what = "--code is for archives" if options.code else "the JSON form is for archives and --instance"
        raise UsageError(f"{what}, and {options.file} is none")
    shows_a_form = options.ir or options.mir or options.python or options.native or options.llvm
    if options.output_format == "json" and shows_a_form:
        raise UsageError("--ir, --mir, --python, --native and --llvm have no JSON form")
    model = models.model_of(options)
    if text := _of_script(options) if model is None else _of_model(model, options):
        print(harmless(text.rstrip("\n"), keep="\n"))
    return Status.FINE


def _of_script(options: argparse.Namespace) -> str:
    source = console.read_script(options.file)
    unit = ndscript.compile(
        source.text, source.name, functions=options.function, libraries=libraries.imported(options.library)
    )
    program = program_of(unit)
    if options.python:
        return python_of(Host(program))
    if options.native or options.llvm:
        return report.native_report(Host(program).linker, options.llvm)
    if options.mir:
        return report.mir_report(Host(program).linker)
    return program_text(program) if options.ir else "\n".join(_interface(program))


def _of_model(model: Module, options: argparse.Namespace) -> str:
    as_json = options.output_format == "json"
    if options.mir:
        return "\n\n".join(_mir_of(model, path) for path in options.function or ["forward"])
    if options.python or options.ir or options.native or options.llvm:
        program = archives.program(model, options.function)
        if options.native or options.llvm:
            return report.native_report(model.__archive__.linker, options.llvm)
        return python_of(model.__archive__) if options.python else program_text(program)
    if options.code:
        texts = archives.code(model, options.function)
        return (
            json.dumps(texts, indent=2) if as_json else "\n".join(f"# {name}\n{text}" for name, text in texts.items())
        )
    described = archives.description(model, options.function, options.file)
    return json.dumps(described, indent=2) if as_json else "\n".join(archives.outline(described))


def _mir_of(model: Module, path: str) -> str:
    archives.program(model, [path])
    module, name = archives.method_at(model, path)
    host = model.__archive__
    return report.mir_report(host.linker, [host.function(module.__declared__, name)], module)


def _interface(program: ir.Program) -> Iterator[str]:
    for name, entry in program.entries.items():
        if isinstance(entry, ir.Class):
            yield f"class {name}"
            yield from (f"    {line}" for line in _members(entry))
        else:
            yield from (f"def {name}{signature_text(overload)}" for overload in entry)
    yield from (f"model {name}" for name in program.constructors)


def _members(owner: ir.Class) -> Iterator[str]:
    if isinstance(owner.type, ClassType):
        yield from (f"{name}: {type_}" for name, type_ in owner.type.attributes.items())
    elif isinstance(owner.type, NamedTupleType):
        yield from (f"{name}: {type_}" for name, type_ in owner.type.fields.items())
    elif isinstance(owner.type, EnumType):
        yield from (f"{name} = {value!r}" for name, value in owner.type.values.items())
    for name, method in (owner.methods | owner.statics).items():
        yield f"{'' if ' ' in name else 'def '}{name}{signature_text(method)}"  # A property is `get NAME`, `set NAME`.
