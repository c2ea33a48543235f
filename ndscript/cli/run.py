"""`ndscript run`: checks one function of a script, or a method of a model, calls it, and prints or saves the result."""

import argparse
import contextlib
import inspect
import io
import re
import sys
from collections.abc import Callable
from typing import Any, TextIO

import ndscript
from ndscript.cli import adapting, archives, arguments, console, libraries, models, saving
from ndscript.cli.console import Status, UsageError
from ndscript.frontend.diagnostics import CheckError
from ndscript.frontend.rendering import harmless
from ndscript.unit import Constructor

_ARGUMENT = "a Python literal or a .npy or .json file, perhaps after NAME=; a .npz or .safetensors file of arguments"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help="a script, an archive, or - for standard input")
    add("arguments", nargs="*", default=[], metavar="ARG", help=_ARGUMENT)
    add("--function", metavar="NAME", help="the function to call (default: main, or a model's forward)")
    add("--instance", metavar="EXPR", help="build this model, such as Net(64), and call it in eval mode")
    add("--weights", metavar="PATH", help="the model's weights: from torch.save, safetensors, or a folder")
    add("--weights-key", metavar="KEY", help="the item of a checkpoint that holds them, if several could")
    add("--out", metavar="FILE.npz", help="save the result rather than print it")
    add("--output-format", choices=["text", "json"], default="text", help="how to print the result (default: text)")
    add("--seconds", type=_not_negative, metavar="S", help="stop the call after so many seconds")
    add("--memory", type=_not_negative, metavar="BYTES", help="stop the call if it would hold more bytes")
    add("--steps", type=_not_negative, metavar="N", help="stop the call after so many loop turns and calls")
    add("--profile", action="store_true", help="tell which layers or functions took the call's time")
    libraries.add_option(parser)
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # argparse would take -1e-3 for an option.


def _not_negative(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 up")


def _limits(options: argparse.Namespace) -> ndscript.Limits | None:
    limits = ndscript.Limits(options.seconds, options.memory, options.steps)
    return None if limits == ndscript.Limits() else limits


def execute(options: argparse.Namespace) -> Status:
    is_json = options.output_format == "json"
    if options.out is not None:
        if is_json:
            raise UsageError("--out saves the result and --output-format json prints it: choose one")
        saving.check_destination(options.out)
    output, printed = sys.stdout, sys.stderr if is_json else sys.stdout
    with contextlib.redirect_stdout(_Terminal(printed) if printed.isatty() else printed):
        model, name, function = _callee(options)
        positional, named = arguments.parse(options.arguments)
        signature = inspect.signature(function)
        try:
            call = _bound(signature, positional, named)
            adapting.adapt(call, getattr(inspect.unwrap(function), "parameter_types", {}))
            with _profiling(model, function) if options.profile else contextlib.nullcontext():
                result = function(*call.args, **call.kwargs)
        except ndscript.ArgumentError as error:
            cause = str(error).partition("\n")[0]
            raise UsageError(f"cannot call `{name}{signature}`: {cause}") from None
        if is_json:
            from ndscript.cli.json_result import as_json

            print(as_json(result), file=output)
        elif options.out is not None:
            saving.save(result, options.out)
        elif result is not None:
            print(result)
    return Status.FINE


def _bound(signature: inspect.Signature, positional: list[Any], named: dict[str, Any]) -> inspect.BoundArguments:
    try:
        signature.bind_partial(*positional, **named)  # A misspelt name says more than the one that it leaves missing.
        return signature.bind(*positional, **named)
    except TypeError as error:
        raise ndscript.ArgumentError(str(error)) from None


def _profiling(model: Any, function: Any) -> contextlib.AbstractContextManager[None]:
    from ndscript.cli.profile import profiling

    return profiling(model, function)


def _callee(options: argparse.Namespace) -> tuple[Any, str, Callable[..., Any]]:
    """With its model, or None, and its name."""
    if options.weights_key is not None and options.weights is None:
        raise UsageError("--weights-key needs --weights")
    if (model := models.model_of(options, _limits(options))) is None:
        if options.weights is not None:
            raise UsageError("--weights needs a model: say with --instance how to build it")
        name = options.function or "main"
        return None, name, _compiled(options.file, name, options.library, _limits(options))
    if options.weights is not None:
        models.load_weights(model, options.weights, options.weights_key, _limits(options))
    if options.instance is not None:
        from ndscript.runtime.archives.modules import Module

        Module.eval(model)
    name = options.function or "forward"
    return model, name, archives.method(model, name)


def _compiled(path: str, name: str, references: list[str], limits: ndscript.Limits | None) -> Callable[..., Any]:
    source = console.read_script(path)
    try:
        unit = ndscript.compile(
            source.text, source.name, functions=[name], limits=limits, libraries=libraries.imported(references)
        )
    except CheckError as error:
        for diagnostic in error.diagnostics:
            if diagnostic.code == "undefined-function":
                advice = diagnostic.help or "choose one with --function, or a model with --instance"
                raise UsageError(f"{source.name} has no function `{name}`; {advice}") from None
        raise
    function: Callable[..., Any] = getattr(unit, name)
    if isinstance(function, Constructor):
        raise UsageError(f'`{name}` builds a model; to call that, give --instance "{name}(...)"')
    return function


class _Terminal(io.TextIOBase):
    """Keeps what a script prints from steering the terminal. A file or a pipe gets the exact text."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(harmless(text, keep="\n\t"))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()
