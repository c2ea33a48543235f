"""What the commands do with `--instance`: building a model from its source, and giving it weights."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ndscript
from ndscript.cli import archives, console, libraries
from ndscript.cli.console import UsageError
from ndscript.unit import instance_of

if TYPE_CHECKING:
    from ndscript.runtime.archives.modules import Module


def model_of(options: argparse.Namespace, limits: ndscript.Limits | None = None) -> Module | None:
    """The model in an archive, or the one that `--instance` builds. None for a script of functions."""
    model: Module | None = None
    if archives.is_archive(options.file):
        require_no_instance(options.file, options.instance)
        model = ndscript.load(options.file, limits, libraries=libraries.imported(options.library))
    elif options.instance is not None:
        source = console.read_script(options.file)
        model = instance_of(source.text, source.name, options.instance, limits, libraries.imported(options.library))
    return model


def require_no_instance(archive: str, instance: object) -> None:
    if instance:
        raise UsageError(f"--instance builds a model from its source, and {archive} is no script")


def load_weights(model: Module, path: str, key: str | None, limits: ndscript.Limits | None) -> None:
    from ndscript.runtime.archives.modules import Module

    own = Module.state_dict(model)
    state = _unwrapped(_state_in(ndscript.load_weights(path, limits), path, key, own), own)
    try:
        Module.load_state_dict(model, state)
    except ndscript.ArgumentError as error:
        raise UsageError(f"cannot use {path}: {error}") from None


def _unwrapped(state: Any, own: Mapping[str, Any]) -> Any:
    """Without the prefix that a wrapper, such as `DataParallel`, gave to all its keys."""
    inner = state
    while isinstance(inner, Mapping) and not inner.keys() & own.keys():
        if len({str(key).partition(".")[0] for key in inner}) != 1 or not all("." in str(key) for key in inner):
            return state
        inner = {str(key).partition(".")[2]: value for key, value in inner.items()}
    return inner


def _state_in(content: Any, path: str, key: str | None, own: Mapping[str, Any]) -> Any:
    """A checkpoint of a training run has the weights as one of its items."""
    items = content if isinstance(content, Mapping) else {}
    if key is not None:
        if key not in items:
            raise UsageError(f"{path} has no item `{key}`")
        return items[key]
    fitting = [
        name for name, item in items.items() if isinstance(item, Mapping) and _unwrapped(item, own).keys() & own.keys()
    ]
    if len(fitting) > 1:
        raise UsageError(f"{path} has weights under {', '.join(map(str, fitting))}; choose with --weights-key")
    return items[fitting[0]] if fitting else content
