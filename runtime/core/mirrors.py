"""What a script gets for a container of the host's that it cannot use as it is.

Generated code trusts the class of a container and of its items, so it can take neither a `Counter` nor a `0` among
floats. A mirror has the converted items, and repeats each write on its `origin` at once. What the script does not write
stays as the host had it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import is_
from typing import Any, Self

import numpy as np

Convert = Callable[[Any], Any]
_ABSENT: Any = object()


class Mirror:
    origin: Any

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        plain = self.copy()  # type: ignore[attr-defined]
        return type(plain), (plain,)


def plain_class(value: object) -> type:
    """The class of a value, where a mirror counts as the container that it stands for."""
    return type(value).__bases__[1] if isinstance(value, Mirror) else type(value)


def _original(value: Any) -> Any:
    return value.origin if isinstance(value, Mirror) else value


def _repeated(plain: type, name: str) -> Any:
    """A method that runs on the mirror first, so that one that fails leaves the origin alone."""

    def method(self: Mirror, *arguments: Any) -> Any:
        result = getattr(plain, name)(self, *arguments)
        getattr(self.origin, name)(*map(_original, arguments))
        return result

    return method


def _then(plain: type, name: str, follow: Callable[[Any], None]) -> Any:
    def method(self: Mirror, *arguments: Any, **named: Any) -> Any:
        result = getattr(plain, name)(self, *arguments, **named)
        follow(self)
        return result

    return method


class ListMirror(Mirror, list[Any]):
    def __init__(self, origin: list[Any], items: Iterable[Any]) -> None:
        list.__init__(self, items)
        self.origin = origin

    def __setitem__(self, place: Any, value: Any) -> None:
        is_slice = isinstance(place, slice)
        list.__setitem__(self, place, value := list(value) if is_slice else value)
        self.origin[place] = list(map(_original, value)) if is_slice else _original(value)

    def extend(self, items: Iterable[Any]) -> None:
        list.extend(self, added := list(items))
        self.origin.extend(map(_original, added))

    def __iadd__(self, items: Iterable[Any]) -> Self:  # type: ignore[misc]
        self.extend(items)
        return self

    def remove(self, item: Any) -> None:
        del self[self.index(item)]

    def _replace_all(self) -> None:
        self.origin[:] = map(_original, self)

    append, insert, pop, clear, reverse, __delitem__, __imul__ = (
        _repeated(list, name) for name in ("append", "insert", "pop", "clear", "reverse", "__delitem__", "__imul__")
    )
    sort = _then(list, "sort", _replace_all)


class ArrayMirror(Mirror, list[Any]):
    """For an array of one dimension. A write that the array cannot take is refused, and changes neither."""

    def __init__(self, origin: Any, items: Iterable[Any]) -> None:
        list.__init__(self, items)
        self.origin = origin

    def __setitem__(self, place: Any, value: Any) -> None:
        if isinstance(place, slice):
            _through_array("__setitem__")(self, place, value)
        else:
            list.__getitem__(self, place)  # For the list's own IndexError.
            self.write({place: value})

    def write(self, changes: dict[int, Any]) -> None:
        if changes and not self.origin.flags.writeable:
            raise ValueError("this list is a read-only array of the host's")
        with np.errstate(all="ignore"):
            stored = np.array(items := list(changes.values())).astype(self.origin.dtype)
        if stored.dtype.kind in "iu" and stored.tolist() != items:
            raise ValueError(f"this list is an array of the host's, and {stored.dtype} cannot hold what is written")
        self.origin[list(changes)] = stored
        for place, item in changes.items():
            list.__setitem__(self, place, item)


def _through_array(name: str) -> Callable[..., Any]:
    def method(self: ArrayMirror, *arguments: Any, **named: Any) -> Any:
        result = getattr(changed := self.copy(), name)(*arguments, **named)
        if len(changed) != len(self):
            raise ValueError("this list is an array of the host's, so its length cannot change")
        self.write({place: new for place, (old, new) in enumerate(zip(self, changed)) if new is not old})
        return self if result is changed else result

    return method


for _name in "append extend insert pop remove clear reverse sort __delitem__ __iadd__ __imul__".split():
    setattr(ArrayMirror, _name, _through_array(_name))


class SetMirror(Mirror, set[Any]):
    def __init__(self, origin: set[Any], originals: dict[Any, Any]) -> None:
        self.origin, self._originals = origin, originals
        set.__init__(self, self._originals)

    def add(self, item: Any) -> None:
        set.add(self, item)
        self.origin.add(self._originals.setdefault(item, item))

    def discard(self, item: Any) -> None:
        set.discard(self, item)
        self.origin.discard(self._originals.pop(item, item))

    def remove(self, item: Any) -> None:
        set.remove(self, item)
        self.discard(item)

    def pop(self) -> Any:
        self.discard(item := set.pop(self))
        return item

    def _follow(self) -> None:
        for item in self._originals.keys() ^ self:
            self.add(item) if item in self else self.discard(item)


for _name in "clear update intersection_update difference_update symmetric_difference_update".split():
    setattr(SetMirror, _name, _then(set, _name, SetMirror._follow))
for _name in ("__ior__", "__iand__", "__isub__", "__ixor__"):
    setattr(SetMirror, _name, _then(set, _name, SetMirror._follow))


class DictMirror(Mirror, dict[Any, Any]):
    """It reads from its origin too, since threads share counters and flags through a dict.

    The origin is any mapping. It is written first, so one that is read-only refuses the write.
    """

    def __init__(
        self, origin: Any, entries: list[Any], converted: dict[Any, Any], key: Convert, item: Callable[[Any, Any], Any]
    ) -> None:
        dict.__init__(self, converted)
        self.origin, self._key, self._item = origin, key, item
        self._seen = dict(zip(converted, entries))  # The host's own key and value for each of ours.

    def refresh(self) -> None:
        entries, seen = list(self.origin.items()), self._seen
        known = [part for entry in seen.values() for part in entry]
        if len(entries) != len(seen) or not all(map(is_, (part for entry in entries for part in entry), known)):
            keys = [self._key(key) for key, _ in entries]
            for key, entry in zip(keys, entries):
                self._take(key, *entry)
            items = [dict.__getitem__(self, key) for key in keys]
            dict.clear(self)
            dict.update(self, zip(keys, items))
            self._seen = dict(zip(keys, entries))

    def _take(self, key: Any, own_key: Any, value: Any) -> None:
        if value is _ABSENT:
            dict.pop(self, key, None)
            self._seen.pop(key, None)
        elif key not in self._seen or self._seen[key][1] is not value:
            dict.__setitem__(self, key, self._item(key, value))
            self._seen[key] = own_key, value

    def _own_key(self, key: Any) -> Any:
        return self._seen.get(key, (key,))[0]

    def __contains__(self, key: Any) -> bool:
        self._take(key, own_key := self._own_key(key), self.origin.get(own_key, _ABSENT))
        return key in self._seen

    def __getitem__(self, key: Any) -> Any:
        self.__contains__(key)
        return dict.__getitem__(self, key)

    def get(self, key: Any, default: Any = None) -> Any:
        return dict.__getitem__(self, key) if key in self else default

    def __len__(self) -> int:
        return len(self.origin)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.origin[own_key := self._own_key(key)] = own_value = _original(value)
        dict.__setitem__(self, key, value)
        self._seen[key] = own_key, own_value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def pop(self, key: Any, *default: Any) -> Any:
        if key in self:
            del self.origin[self._seen.pop(key)[0]]
        return dict.pop(self, key, *default)

    def popitem(self) -> tuple[Any, Any]:
        if len(self) != len(self._seen):
            self.refresh()
        key = next(reversed(self._seen), _ABSENT)
        return dict.popitem(self) if key is _ABSENT else (key, self.pop(key))

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return dict.__getitem__(self, key)

    def update(self, entries: Any) -> None:  # type: ignore[override]
        for key, value in dict(entries).items():
            self[key] = value

    def __ior__(self, entries: Any) -> Self:  # type: ignore[misc]
        self.update(entries)
        return self

    def clear(self) -> None:
        for own_key in list(self.origin):
            del self.origin[own_key]
        self.refresh()


def _after_refresh(name: str) -> Callable[..., Any]:
    def method(self: DictMirror, *arguments: Any) -> Any:
        self.refresh()
        return getattr(dict, name)(self, *arguments)

    return method


for _name in ("__iter__", "keys", "values", "items", "copy", "__or__", "__eq__", "__ne__"):
    setattr(DictMirror, _name, _after_refresh(_name))


def unmirrored(value: Any, seen: dict[int, Any]) -> Any:
    """A result for the host, with plain containers in place of mirrors. It is `value` itself if it has none."""
    if not isinstance(value, list | tuple | dict):
        return value.copy() if isinstance(value, SetMirror) else value
    if id(value) not in seen:
        seen[id(value)] = value
        given = list(value.values() if isinstance(value, dict) else value)
        items = [unmirrored(item, seen) for item in given]
        if isinstance(value, Mirror) or not all(map(is_, items, given)):
            plain = dict(zip(value, items)) if isinstance(value, dict) else items
            seen[id(value)] = tuple.__new__(type(value), items) if isinstance(value, tuple) else plain
    return seen[id(value)]
