"""The host's `train` and `load_state_dict`, for a built model whose classes have their own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import Instance, Tensor, Unknown
from ndscript.frontend.models.concrete import attributes_of
from ndscript.runtime.archives import modules
from ndscript.runtime.errors import ArgumentError

_SETTINGS = (bool, int, float, str)


def _built(module: Any) -> Any:
    return module.__archive__.program.classes[module.__declared__.type].built


def require_plain_loading(root: modules.Module, state: Mapping[str, Any]) -> None:
    own = modules.Module.state_dict(root)
    strange = [str(key) for key in state if key not in own and not str(key).endswith("num_batches_tracked")]
    for path, module in modules.tree_of(root):
        for loader in (loader for loader in _built(module).loaders if loader.is_inherited or not path):
            key = next((key for key in strange if key.startswith(path and f"{path}.")), None)
            if key or not loader.only_renames:
                raise ArgumentError(
                    f"`load_state_dict` does not run {loader.title}, which may "
                    + (f"rename `{key}`" if loader.only_renames else "change what is loaded")
                    + ": convert the weights yourself, and copy them into the arrays of `state_dict()`"
                )


def run_own_train(host: Any, root: modules.Module, name: str, *arguments: bool) -> bool:
    """Has the evaluator call the method `name`. False if no class overrides it, so that there is nothing to run."""
    tree = [module for _, module in modules.tree_of(root)]
    owners = [module for module in tree if {"train", name if module is root else ""} & {*_built(module).methods}]
    if not owners:
        return False
    method = "train" if "train" in _built(owners[0]).methods else name
    try:
        if host.session is not None:
            with host.linker.lock:
                _switch(host, root, name, arguments)
        elif any(module.training != any(arguments) for module in tree):  # type: ignore[attr-defined]
            raise ArgumentError("the model was pickled")
    except (ArgumentError, EvaluationError) as error:
        reason = error.diagnostic.message if isinstance(error, EvaluationError) else error
        raise ArgumentError(
            f"cannot run `{owners[0].original_name}.{method}` ({reason}): here it may only set `training` and"
            " `requires_grad`. Call it in a function of the script that builds the model"
        ) from None
    return True


def _pairs(module: modules.Module, instance: Instance) -> Iterator[tuple[Any, Instance]]:
    yield module, instance
    members = attributes_of(instance)
    for name, child in modules.children_of(module).items():
        yield from _pairs(child, members[name])


def _restore(table: dict[str, Any], content: dict[str, Any]) -> None:
    table.clear()
    table.update(content)


def _is_same(one: Any, other: Any) -> bool:
    is_plain = type(one) in _SETTINGS or (type(one) in (dict, list) and not one)
    return one is other or (is_plain and type(one) is type(other) and one == other)


def _switch(host: Any, root: Any, name: str, arguments: tuple[bool, ...]) -> None:
    """The evaluator's objects stand in for the model's, and are left as they were."""
    info, trained = host.session.infos[root.__declared__.type], host.linker.trained
    pairs = list(_pairs(root, info.instance))
    tensors = []
    with ExitStack() as undo:
        for module, instance in pairs:
            own, values = instance.attributes, modules.attributes_of(module)
            for table in (own, own["_parameters"], own["_buffers"], own["_modules"]):
                undo.callback(_restore, table, dict(table))
            own.update({key: value for key, value in values.items() if type(value) is type(own.get(key)) in _SETTINGS})
            for key, tensor in attributes_of(instance).items():
                if type(tensor) is Tensor and tensor.array is not None and values.get(key) is not None:
                    undo.callback(setattr, tensor, "array", tensor.array)
                    undo.callback(setattr, tensor, "requires_grad", tensor.requires_grad)
                    tensor.array, tensor.requires_grad = tensor.array.view(), id(values[key]) in trained
                    tensor.array.flags.writeable = False
                    tensors.append((key, tensor, values[key]))
        before, arrays = [attributes_of(each) for _, each in pairs], [tensor.array for _, tensor, _ in tensors]
        host.session.evaluator.call(info.members[name], [info.instance, *arguments], {}, info.span)
        changed = [key for (key, tensor, _), array in zip(tensors, arrays) if tensor.array is not array]
        for (_, instance), old in zip(pairs, before):
            for key, value in attributes_of(instance).items():
                if not _is_same(old.get(key), value) and (key != "training" or type(value) is Unknown):
                    changed.append(key)
        if changed:
            raise ArgumentError(f"it changes `{changed[0]}`")
        for module, instance in pairs:
            module.training = instance.attributes["training"]
        for _, tensor, array in tensors:
            trained.pop(id(array), None)
            trained.update({id(array): array} if tensor.requires_grad else {})
