"""A loaded or built module, with the methods that users of torch expect.

What an archive defines hides a method of the same name here, so these never call one another through `self`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from ndscript.frontend.archives.declarations import ArchivedClass
from ndscript.runtime.archives.code import ArchiveCode
from ndscript.runtime.archives.states import IncompatibleKeys, copy_state
from ndscript.runtime.core.instances import ScriptObject, attribute_key
from ndscript.runtime.core.values import Array
from ndscript.runtime.errors import ArgumentError
from ndscript.runtime.host.conversion import readable
from ndscript.runtime.host.devices import require_cpu


class Module(ScriptObject):
    """Its methods, attributes and submodules are attributes of this object."""

    __archive__: ClassVar[ArchiveCode]
    __declared__: ClassVar[ArchivedClass]

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """Calls `forward`, between the module's hooks."""
        host, info = self.__archive__, self.__declared__
        if "forward" not in info.method_lines:
            others = ", ".join(name for name in info.method_lines if not name.startswith("_"))
            raise ArgumentError(f"`{info.type}` has no `forward`" + (f"; its methods are {others}" if others else ""))
        for hook in info.lists["__forward_pre_hooks__"]:
            if (changed := host.method(info, hook)(self, positional)) is not None:
                positional = changed if isinstance(changed, tuple) else (changed,)
        result = host.method(info, "forward")(self, *positional, **named)
        for hook in info.lists["__forward_hooks__"]:
            if (changed := host.method(info, hook)(self, positional, result)) is not None:
                result = changed
        return result

    @property
    def original_name(self) -> str:
        """The name of the class that it was scripted or traced from."""
        return self.__declared__.type.name

    @property
    def code(self) -> str:
        """The text of its class."""
        return self.__declared__.text.rstrip() + "\n"

    @property
    def extra_files(self) -> dict[str, bytes]:
        """The `_extra_files` of the archive. `ndscript.save` writes what this dict holds by then."""
        return self.__archive__.extra_files

    def named_children(self) -> Iterator[tuple[str, Module]]:
        return iter(children_of(self).items())

    def children(self) -> Iterator[Module]:
        return iter(children_of(self).values())

    def named_modules(self) -> Iterator[tuple[str, Module]]:
        """This module, whose name is empty, and each below it once."""
        return _distinct(tree_of(self))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in _distinct(tree_of(self)))

    def named_parameters(self, recurse: bool = True) -> Iterator[tuple[str, Array]]:
        """The arrays themselves, not copies. One that several modules share comes once."""
        return _readable(distinct_tensors(self, "__parameters__", recurse))

    def parameters(self, recurse: bool = True) -> Iterator[Array]:
        return (tensor for _, tensor in Module.named_parameters(self, recurse))

    def named_buffers(self, recurse: bool = True) -> Iterator[tuple[str, Array]]:
        return _readable(distinct_tensors(self, "__buffers__", recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Array]:
        return (tensor for _, tensor in Module.named_buffers(self, recurse))

    def state_dict(self) -> dict[str, Array]:
        """Every parameter and buffer by its dotted name. The arrays are the module's own."""
        return dict(_readable(_state_of(self)))

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> IncompatibleKeys:
        """Copies values into the parameters and buffers. If anything does not fit, nothing is changed."""
        if isinstance(state, Mapping) and hasattr(self.__archive__, "require_plain_loading"):
            self.__archive__.require_plain_loading(self, state)
        passed_over, replaced = copy_state(state, dict(_state_of(self)), strict)
        for _, module in _distinct(tree_of(self)):  # Code that was specialised on the old values learns of it.
            for name, tensor in tensors_of(module, "__parameters__", "__buffers__", recurse=False):
                self.__archive__._set(
                    name, module.__declared__.attributes[name], module, replaced.get(id(tensor), tensor)
                )
        return passed_over

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and in every module below. It decides what dropout and batch norm do."""
        _set_mode(self, "train", mode)
        return self

    def eval(self) -> Self:
        _set_mode(self, "eval")
        return self

    def to(self, device: object = None, dtype: object = None, non_blocking: bool = False) -> Self:
        """Only to the CPU, where it is already."""
        if dtype is not None or isinstance(device, type | np.dtype) or type(device).__name__ == "dtype":
            raise ArgumentError("`to` cannot change a model's dtype: convert the model before it is saved or built")
        require_cpu(device, "`to`")
        return self

    def cpu(self) -> Self:
        return self

    def cuda(self, device: object = None) -> Self:
        return Module.to(self, "cuda")

    def __repr__(self) -> str:
        from ndscript.runtime.archives import printing

        declared, children = self.__declared__, {name: repr(child) for name, child in children_of(self).items()}
        settings = printing.settings_of(declared.type.name, attributes_of(self), declared.text)
        return printing.tree(declared.type.name, settings, children)


class Sequence(Module):
    """A `Sequential`, a `ModuleList` or a `ParameterList`, whose members are named 0, 1 and so on."""

    def __iter__(self) -> Iterator[Any]:
        return iter(_members(self).values())

    def __getitem__(self, index: int) -> Any:
        return list(_members(self).values())[index]

    def __len__(self) -> int:
        return len(_members(self))


class Dictionary(Module):
    """A `ModuleDict` or a `ParameterDict`."""

    def __iter__(self) -> Iterator[str]:
        return iter(_members(self))

    def __getitem__(self, name: str) -> Any:
        return _members(self)[name]

    def __len__(self) -> int:
        return len(_members(self))

    def keys(self) -> list[str]:
        return list(_members(self))

    def values(self) -> list[Any]:
        return list(_members(self).values())

    def items(self) -> list[tuple[str, Any]]:
        return list(_members(self).items())


_CONTAINERS = {
    **dict.fromkeys(["Sequential", "ModuleList", "ParameterList"], Sequence),
    **dict.fromkeys(["ModuleDict", "ParameterDict"], Dictionary),
}


def base_of(container: str) -> type[Module]:
    return _CONTAINERS.get(container, Module)


def base_for(qualified_name: str) -> type[Module]:
    """A class that ndscript saved has the container that it derives from in its path."""
    before, _, rest = qualified_name.partition("__torch__.torch.nn.modules.container.")
    return base_of(next((part for part in rest.split(".") if part in _CONTAINERS and not before), ""))


def _set_mode(root: Module, method: str, *mode: bool) -> None:
    """Only a built model has its classes' own `train`."""
    if not (hasattr(root.__archive__, "run_own_train") and root.__archive__.run_own_train(root, method, *mode)):
        for _, module in _distinct(tree_of(root)):
            if "training" in module.__declared__.attributes:
                module.training = mode[0] if mode else False


def _members(container: Module) -> dict[str, Any]:
    return children_of(container) or dict(tensors_of(container, "__parameters__", recurse=False))


def attributes_of(module: Module) -> dict[str, Any]:
    return {name: getattr(module, attribute_key(name), None) for name in module.__declared__.attributes}


def children_of(module: Module) -> dict[str, Module]:
    return {name: value for name, value in attributes_of(module).items() if isinstance(value, Module)}


def tree_of(module: Module, name: str = "") -> Iterator[tuple[str, Module]]:
    yield name, module
    for part, child in children_of(module).items():
        yield from tree_of(child, f"{name}.{part}" if name else part)


def tensors_of(root: Module, *lists: str, recurse: bool = True) -> Iterator[tuple[str, Array]]:
    for path, module in tree_of(root) if recurse else [("", root)]:
        for name in (name for listed in lists for name in module.__declared__.lists.get(listed, ())):
            if isinstance(tensor := getattr(module, attribute_key(name), None), np.ndarray):
                yield f"{path}.{name}" if path else name, tensor


def distinct_tensors(root: Module, listed: str, recurse: bool = True) -> Iterator[tuple[str, Array]]:
    return _distinct(tensors_of(root, listed, recurse=recurse))


def _state_of(root: Module) -> Iterator[tuple[str, Array]]:
    transient = {name for name, _ in tensors_of(root, "__transient__")}
    return (pair for pair in tensors_of(root, "__parameters__", "__buffers__") if pair[0] not in transient)


def _readable(named: Iterator[tuple[str, Array]]) -> Iterator[tuple[str, Array]]:
    return ((name, readable(tensor)) for name, tensor in named)


def _distinct(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())
