"""From the records of an exported program to the code of an archive, and the tree of modules that it declares."""

from __future__ import annotations

from typing import NamedTuple

from ndscript.runtime.archives.container import Container
from ndscript.runtime.archives.errors import ArchiveError, DamageError
from ndscript.runtime.archives.exported.fields import Record, field, variant
from ndscript.runtime.archives.exported.forward import ARGUMENTS, Forward
from ndscript.runtime.archives.exported.modules import STATE, Tree
from ndscript.runtime.archives.exported.package import Package
from ndscript.runtime.archives.host import ArchiveHost
from ndscript.runtime.archives.modules import Module
from ndscript.runtime.core.values import Array

SCHEMA = (8, 20)  # That of torch 2.13. As in torch, the first number must match, since only it marks a break.


class Translation(NamedTuple):
    schema: str
    texts: dict[str, str]
    tree: Tree
    trained: list[Array]
    extra_files: dict[str, bytes]

    def module(self, host: ArchiveHost) -> Module:
        host.extra_files = self.extra_files
        host.objects.trained.update({id(tensor): tensor for tensor in self.trained})
        root: Module = self.tree.root.built(host.objects)
        return root


def translated(container: Container) -> Translation:
    package = Package(container)
    program = package.program()
    version = field(program, "schema_version", dict)
    major, minor = field(version, "major", int), field(version, "minor", int)
    stated, ours = f"it has version {major}.{minor} of torch.export's schema", "{}.{}".format(*SCHEMA)
    if major > SCHEMA[0]:
        raise ArchiveError(f"{stated}, which is newer than ndscript's {ours}; export it with PyTorch 2.13")
    if major < SCHEMA[0]:
        raise ArchiveError(f"{stated}, and ndscript reads {SCHEMA[0]}.x, as torch 2.13 does; export it again")
    try:
        return _translated(package, program, f"{major}.{minor}")
    except (ArchiveError, DamageError) as error:
        if minor > SCHEMA[1]:
            raise ArchiveError(f"{stated}, which is newer than ndscript's {ours}, and {error}") from None
        raise


def _translated(package: Package, program: Record, schema: str) -> Translation:
    module = field(program, "graph_module", dict)
    tree, trained = Tree(module), []
    tensors = package.tensors("constants") | package.tensors("weights")
    described = field(field(module, "graph", dict), "tensor_values", dict)
    specs = [variant(spec) for spec in field(field(module, "signature", dict), "input_specs", list)]
    for kind, spec in specs:
        if kind in (*ARGUMENTS, "token"):
            continue
        if kind not in STATE:
            raise ArchiveError(f"its graph has an input of the kind {kind[:80]!r}, which ndscript does not read")
        if (path := field(spec, STATE[kind], str)) not in tensors:
            raise DamageError(f"it has no tensor {path[:80]!r}")
        lists = {"parameter": ["__parameters__"], "buffer": ["__buffers__"]}.get(kind, [])
        tree.add(path, tensors[path], lists + ["__transient__"] * (spec.get("persistent") is False))
        name = field(field(spec, "arg", dict), "name", str)
        if kind == "parameter" and field(field(described, name, dict), "requires_grad", bool):
            trained.append(tensors[path])
    if "forward" in tree.root.members:
        raise DamageError("it has a member named `forward`")
    texts: dict[str, str] = {}
    method = Forward(program, tree, texts).text()
    for branch in tree.branches:
        path = branch.qualified_name.rpartition(".")[0].replace(".", "/")
        texts[f"{path}.py"] = branch.declaration() + (method if branch is tree.root else "")
    return Translation(schema, texts, tree, trained, package.extra_files())
