"""The bytes that operators on Python's own values allocate, for their traits `result_bytes` and `constant_bytes`.

One that states neither is charged for its result afterwards. That serves wherever the result is at most a few times as
large as the arguments, which the call holds already.
"""

import re
from collections.abc import Sized
from sys import getsizeof
from typing import Any

from ndscript.runtime.core.values import TensorKeyed

NUMBER, PLACE, ENTRY, TEXT, OBJECT = 32, 8, 48, 80, 64  # Bytes, as CPython lays these out.


def unfolded(value: Any, known: dict[int, int] | None = None) -> int:
    """How many items `value` has at all depths, where a container counts again each time that it appears."""
    if not isinstance(value, list | tuple | dict | TensorKeyed | set):
        return 0
    known = {} if known is None else known
    if id(value) not in known:
        items = value.values() if isinstance(value, dict | TensorKeyed) else value
        is_flat = {int, float, bool, str}.issuperset(map(type, items))
        known[id(value)] = len(value) + (0 if is_flat else sum([unfolded(item, known) for item in items]))
    return known[id(value)]


def width(*texts: str) -> int:
    """The bytes for each character of a string that is made from `texts`."""
    return max(1 if text.isascii() else min((getsizeof(text) - 56) // len(text), 4) for text in texts)


def _length(items: Any) -> int:
    return len(items) if isinstance(items, Sized) else 0


def joined(separator: str, pieces: Any) -> int:
    wide = not (separator.isascii() and all(map(str.isascii, pieces)))
    length = sum(map(len, pieces)) + len(separator) * max(len(pieces) - 1, 0)
    return length * (width(separator, *set(pieces)) if wide else 1)


def replaced(text: str, old: str, new: str, most: int) -> int:
    count = text.count(old) if most < 0 else min(text.count(old), most)
    return (len(text) + count * (len(new) - len(old))) * width(text, new)


def split(text: str, separator: str | None, most: int) -> int:
    count = text.count(separator) if separator else len(text) // 2
    if not separator and count > 1000:
        count = sum(len(text[start : start + 4096].split()) for start in range(0, len(text), 4096))
    return len(text) + (count if most < 0 else min(count, most)) * OBJECT


def padded(text: str, length: int, filler: str = "0") -> int:
    return length * width(text, filler)


def percent_formatted(template: str, values: Any) -> int:
    """The widths and the strings. Other values are charged for as they are shown."""
    fields = re.findall(r"[%)]([-+ #.*\d]+)" if "%(" in template else r"%%|%([-+ #.*\d]+)", template)
    size = sum(float(digits) for field in fields for digits in re.findall(r"\d+", field))
    is_named = isinstance(values, dict) and "%(" in template
    shown = list(values.values() if is_named else values if isinstance(values, tuple) else [values])
    if "*" in "".join(fields):
        size += sum(abs(value) for value in shown if type(value) is int)
    lengths = [len(value) for value in shown if type(value) is str]
    return int(min(size, 2**63)) + (max(lengths, default=0) * template.count("%(") if is_named else sum(lengths))


def lines(text: str, keeps_ends: bool) -> int:
    return len(text) + sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) * OBJECT


def listed(items: Any) -> int:
    """Only ASCII's letters are sure to exist already."""
    return _length(items) * (PLACE + TEXT * (isinstance(items, str) and not items.isascii()))


def repeated(items: Sized, count: int) -> int:
    return len(items) * count * PLACE


def spliced(items: list[Any], start: int | None, end: int | None, step: int | None, more: Any) -> int:
    return (_length(more) - len(items[start:end:step])) * PLACE
