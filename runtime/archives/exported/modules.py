"""The tree of modules that holds a program's tensors under their dotted names. Only its root has a method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import Record, field
from ndscript.runtime.archives.exported.graphs import nodes_within
from ndscript.runtime.archives.exported.text import MAX_DEPTH, Body, identifier, is_plain, listed, quoted
from ndscript.runtime.archives.objects import Objects
from ndscript.runtime.core.values import Array

# The kinds of input that the module supplies, with the field that has the dotted name.
STATE = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_LISTS = ("__parameters__", "__buffers__", "__transient__")


class Branch:
    def __init__(self, number: int) -> None:
        self.number, self.class_name = number, "Module"
        self.members: dict[str, Branch | Array] = {}
        self.lists: dict[str, list[str]] = {name: [] for name in _LISTS}

    @property
    def qualified_name(self) -> str:
        """A graph names no class for a container that is never called. Its members' names tell a list."""
        is_list = self.number and self.members and list(self.members) == list(map(str, range(len(self.members))))
        if is_list and self.class_name in ("Module", "Sequential"):
            name = "ModuleList" if self.class_name == "Module" else self.class_name
            return f"__torch__.torch.nn.modules.container.module_{self.number}.{name}"
        return f"__torch__.module_{self.number}.{self.class_name}" if self.number else f"__torch__.{self.class_name}"

    def declaration(self) -> str:
        lines = [f"class {self.qualified_name.rpartition('.')[2]}(Module):"]
        lines += [f"  {name} = [{listed(map(quoted, names))}]" for name, names in self.lists.items()]
        for name, member in self.members.items():
            type_ = member.qualified_name if isinstance(member, Branch) else "Tensor"
            lines.append(f"  {name} : {type_}" if is_plain(name) else f"  __annotations__[{quoted(name)}] = {type_}")
        return "\n".join([*lines, ""])

    def built(self, objects: Objects) -> Any:
        state = {name: part.built(objects) if isinstance(part, Branch) else part for name, part in self.members.items()}
        objects.restore(module := objects.new(objects.named(self.qualified_name)), state)
        return module


class Tree:
    def __init__(self, module: Record) -> None:
        self.branches = [Branch(0)]
        self.root = self.branches[0]
        self._variables: dict[tuple[int, str], str] = {}
        paths = [field(entry, "fqn", str) for entry in field(module, "module_call_graph", list)]
        # `layer@1` is a second call of `layer`.
        known = {path: self._branch(_parts(path)) for path in paths if "@" not in path}
        for path, class_name in _classes(field(module, "graph", dict)):
            if path in known:
                known[path].class_name = identifier(class_name.rpartition(".")[2])

    def _branch(self, parts: list[str]) -> Branch:
        branch = self.root
        for part in parts:
            if part not in branch.members:
                branch.members[part] = new = Branch(len(self.branches))
                self.branches.append(new)
            if not isinstance(member := branch.members[part], Branch):
                raise DamageError(f"{part[:80]!r} is both a tensor and a module")
            branch = member
        return branch

    def add(self, path: str, tensor: Array, lists: list[str]) -> None:
        *parts, name = _parts(path) or [""]
        branch = self._branch(parts)
        if branch.members.get(name) is not tensor:
            if name in branch.members:
                raise DamageError(f"two members have the name {path[:80]!r}")
            branch.members[name] = tensor
            for listing in lists:
                branch.lists[listing].append(name)

    def read(self, body: Body, path: str) -> str:
        """The variable for a tensor, which is assigned here if it is new."""
        variable = "self"
        member: Branch | Array = self.root
        parts = _parts(path)
        for at, part in enumerate(parts):
            if not isinstance(member, Branch) or part not in member.members:
                raise DamageError(f"it has no tensor {path[:80]!r}")
            if (key := (member.number, part)) not in self._variables:
                text = f"{variable}.{part}" if is_plain(part) else f"getattr({variable}, {quoted(part)})"
                self._variables[key] = body.assigned("_".join(parts[: at + 1][-4:]), text)
            variable, member = self._variables[key], member.members[part]
        return variable


def _parts(path: str) -> list[str]:
    if path.count(".") > MAX_DEPTH:
        raise ArchiveError(f"its modules are nested more than {MAX_DEPTH} deep")
    return path.split(".") if path else []


def _classes(graph: Record) -> Iterator[tuple[str, str]]:
    """Each node names the modules that it was called within, as `key,path,class;key,path,class`."""
    stacks = (field(field(node, "metadata", dict, {}), "nn_module_stack", str, "") for node in nodes_within(graph))
    for entry in dict.fromkeys(entry for stack in stacks for entry in stack.split(";")):
        if len(parts := entry.split(",")) == 3:
            yield parts[1], parts[2]
