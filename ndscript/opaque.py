"""Tensors that carry a host's object through code that knows only tensors. A custom class is the better way."""

from ndscript.runtime.extension.opaque import cast, create, isa

__all__ = ["cast", "create", "isa"]
