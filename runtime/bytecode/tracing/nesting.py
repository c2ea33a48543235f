"""Values that have proxies within them, as a list of tensors, a shape or a slice may."""

from collections.abc import Callable, Iterator
from typing import Any

from ndscript.runtime.bytecode.tracing.tape import Tape, Untraceable, Variable


class Watched(tuple[Any, ...]):
    """A proxy for a plain tuple."""


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item)
    elif type(value) is slice or type(value) is dict:
        yield from leaves([value.start, value.stop, value.step] if type(value) is slice else [*value.values()])
    else:
        yield value


def mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) is slice:
        return slice(*map(change, (value.start, value.stop, value.step)))
    if isinstance(value, list | tuple):
        items = [mapped(item, change) for item in value]
        return items if isinstance(value, list) else tuple.__new__(plain_class(value), items)
    return {key: mapped(item, change) for key, item in value.items()} if type(value) is dict else change(value)


def plain_class(value: Any) -> Any:
    return tuple if isinstance(value, Watched) else type(value)


def example_of(value: Any) -> Any:
    return value._example if isinstance(value, Variable) else value


def variables_in(value: Any) -> list[Variable]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, Variable)]


def text_of(tape: Tape, value: Any) -> str:
    if isinstance(value, Variable):
        return value._name
    if not variables_in(value):
        return tape.name_of(mapped(value, example_of) if isinstance(value, list | tuple) else value)
    if type(value) is slice:
        return f"slice({', '.join(text_of(tape, part) for part in leaves(value))})"
    items = "".join(f"{text_of(tape, item)}, " for item in value)
    if type(value) is list or plain_class(value) is tuple:
        return f"[{items}]" if type(value) is list else f"({items})"
    if not isinstance(value, tuple):
        raise Untraceable
    return f"{tape.name_of(type(value))}({items})"


def text_of_result(tape: Tape, result: Any) -> str:
    """Such that each call gives lists of its own."""
    if type(result) not in (list, tuple):
        return text_of(tape, result)
    items = "".join(f"{text_of_result(tape, item)}, " for item in result)
    return f"[{items}]" if type(result) is list else f"({items})"
