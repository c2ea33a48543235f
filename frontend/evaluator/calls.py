"""Calling: binding arguments to parameters, and making objects."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ndscript.frontend.evaluator.attributes import from_unknown_base, get_attribute, may_be_hidden
from ndscript.frontend.evaluator.internals import (
    ABSENT,
    MORE_NAMED,
    MORE_POSITIONAL,
    Library,
    Native,
    Partial,
    class_member,
)
from ndscript.frontend.evaluator.layers import layer
from ndscript.frontend.evaluator.machine import Frame, Machine, Undecided
from ndscript.frontend.evaluator.objects import new_object
from ndscript.frontend.evaluator.operations import ANY_TYPE, listed, members, type_name
from ndscript.frontend.evaluator.operators import same
from ndscript.frontend.evaluator.text import shown
from ndscript.frontend.evaluator.values import (
    BoundMethod,
    Class,
    Function,
    Instance,
    Scope,
    StaticMethod,
    Tensor,
    TorchName,
    Unknown,
)

_MAX_CALLS = 150
_GIVING_PAIRS = {f"{name}.forward()" for name in ("_OneStateRNN", "LSTM", "MultiheadAttention")}
_OPTIMISER = re.compile(r"torch\.optim\.[A-Z]\w+")
_REWORKING = ("torch.nn.utils.prune", "torch.ao.", "torch.quantization.")  # They give modules further attributes.
_DEEPEST_MODULE = 8
Named = dict[str, Any]


def _title(function: Function) -> str:
    name = getattr(function.node, "name", "<lambda>")
    return f"{function.owner.name}.{name}()" if function.owner else f"{name}()"


def bind(function: Function, positional: Sequence[Any], named: Named) -> dict[str, Any]:
    header: Any = function.node.args
    if not hasattr(header, "names"):
        header.by_position = [item.arg for item in header.posonlyargs + header.args]
        header.by_name = {item.arg for item in header.args + header.kwonlyargs}
        header.names = header.by_position + [item.arg for item in header.kwonlyargs]
    names = header.by_position
    variables = dict(zip(names, positional))
    more_positional, more_named = named.get(MORE_POSITIONAL), named.get(MORE_NAMED)
    if header.vararg:
        variables[header.vararg.arg] = more_positional or tuple(positional[len(names) :])
    elif len(positional) > len(names):
        raise TypeError(f"{_title(function)} takes {len(names)} positional arguments but {len(positional)} were given")
    rest = {}
    for name, value in named.items():
        if name in header.by_name:
            if name in variables:
                raise TypeError(f"{_title(function)} got multiple values for argument '{name}'")
            variables[name] = value
        elif header.kwarg:
            rest[name] = value
        elif name not in (MORE_POSITIONAL, MORE_NAMED):
            raise TypeError(f"{_title(function)} got an unexpected keyword argument '{name}'")
    if header.kwarg:
        rest.pop(MORE_POSITIONAL, None)
        variables[header.kwarg.arg] = more_named or rest
    for name in header.names:
        if name not in variables:
            variables[name] = more_named or more_positional or function.defaults.get(name, ABSENT)
            if variables[name] is ABSENT:
                raise TypeError(f"{_title(function)} missing required argument: '{name}'")
    return variables


def _call_function(machine: Machine, function: Function, positional: Sequence[Any], named: Named) -> Any:
    if len(machine.frames) > _MAX_CALLS:
        raise machine.limit("its calls are nested too deeply")
    machine.step(10)
    frame = Frame(
        function.module, function.position, Scope(bind(function, positional, named), function.scope), function.node
    )
    frame.function, frame.owner = function, function.owner
    frame.receiver = positional[0] if positional else None
    result = machine.run_body(frame, function)
    if type(result) is Unknown and machine.is_program and function.module.source.built_in:
        return (result, result) if _title(function) in _GIVING_PAIRS else result
    return result


def _enum_member(machine: Machine, cls: Class, value: Any) -> Any:
    for member in members(cls):
        if member is value or same(machine, member.attributes["_value_"], value):
            return member
    if class_member(cls, "_missing_") is not ABSENT:
        if (found := machine.apply(get_attribute(machine, cls, "_missing_"), (value,))) is not None:
            return found
    raise ValueError(f"{shown(machine, value)} is not a valid {cls.name}")


def _call_class(machine: Machine, cls: Class, positional: Sequence[Any], named: Named) -> Any:
    if cls.module.source.built_in and machine.copies_layers and cls.is_module:
        return layer(machine, cls, positional, named, lambda: _instantiate(machine, cls, positional, named))
    return _instantiate(machine, cls, positional, named)


def _instantiate(machine: Machine, cls: Class, positional: Sequence[Any], named: Named) -> Any:
    if cls.kind == "enum":
        if len(positional) != 1 or named:
            return machine.unknown("an enum that a call makes is not supported")
        return _enum_member(machine, cls, positional[0])
    for base in cls.mro if cls.is_open else ():
        if base.decorator:
            machine.depend_on(base.decorator)
    if (new := class_member(cls, "__new__")) is not ABSENT:
        instance = machine.apply(new.function if type(new) is StaticMethod else new, (cls, *positional), named)
    elif cls.native and (more := named.get(MORE_POSITIONAL) or named.get(MORE_NAMED)):
        return more
    else:
        instance = new_object(machine, cls, *positional, **named)
    if type(instance) is not Instance or cls not in instance.cls.mro:
        return instance
    home = next((base for base in cls.mro if "__init__" in base.namespace), None)
    if cls.is_open and (home is None or may_be_hidden(cls, home)):
        machine.depend_on(from_unknown_base(machine, instance, "__init__"))
    elif home or new is ABSENT:
        machine.apply(get_attribute(machine, cls, "__init__"), (instance, *positional), named)
    if machine.is_program and cls.module is machine.main and machine.frames[-1].owner is None and cls.is_module:
        machine.unfed_models[instance] = positional, named
    return instance


def _call_native(machine: Machine, native: Native, positional: Sequence[Any], named: Named) -> Any:
    if named and not native.header and (more := named.get(MORE_POSITIONAL) or named.get(MORE_NAMED)):
        if native.is_method and positional:
            machine.depend_on(more)
            machine.blur(positional[0], more)
        return more
    machine.fuel -= 4
    arguments = (*positional, *named.values()) if named else positional
    if not native.takes_unknown:
        for item in arguments:
            if type(item) is Unknown:
                machine.guesses += 1
                return item
    try:
        return native.function(machine, *positional, **named)
    except Undecided as undecided:
        machine.guesses += 1
        return undecided.unknown
    except TypeError:
        if not native.takes_unknown and any(type(item) in (Tensor, TorchName, Library) for item in arguments):
            return machine.unknown(f"`{native.name}` is not supported on these arguments")
        raise


def _call_unknown(machine: Machine, callee: Unknown, positional: Sequence[Any], named: Named) -> Any:
    machine.depend_on(callee)
    for item in (*positional, *named.values()):
        machine.blur(item.receiver if type(item) is BoundMethod else item, callee)
    return callee


def _hand_to_optimiser(machine: Machine, parameters: Any) -> None:
    """It may change their elements at any time from here on."""
    if type(parameters) in (Tensor, BoundMethod):
        raise TypeError("Optimizer() takes an iterable of tensors or of dicts, such as `model.parameters()`")
    items = listed(machine, parameters)
    if not items and not machine.has_vague_module:
        raise ValueError("optimizer got an empty parameter list")
    for item in items:
        group = item.get("params") if type(item) is dict else item
        for tensor in [group] if type(group) in (Tensor, Unknown) else listed(machine, group or ()):
            if type(tensor) is Tensor:
                tensor.array = None


def _open_up(value: Any, depth: int = 0) -> None:
    if type(value) is Instance:
        value.is_open, value = True, list(value.attributes.get("_modules", {}).values())
    for item in value if type(value) in (list, tuple) and depth < _DEEPEST_MODULE else ():
        _open_up(item, depth + 1)


def _call_torch(machine: Machine, callee: TorchName, positional: Sequence[Any], named: Named) -> Any:
    if machine.is_program and positional and _OPTIMISER.fullmatch(callee.path):
        _hand_to_optimiser(machine, positional[0])
    elif machine.is_program and callee.path.startswith(_REWORKING):
        _open_up([*positional, *named.values()])
    return named.get(MORE_POSITIONAL) or named.get(MORE_NAMED) or machine.tensors.call(callee, positional, named)


def _call_instance(machine: Machine, callee: Instance, positional: Sequence[Any], named: Named) -> Any:
    if machine.unfed_models and any(type(item) is Tensor and item.shape for item in positional):
        machine.unfed_models.pop(callee, None)
    if (method := class_member(callee.cls, "__call__")) is not ABSENT:
        return machine.apply(method, (callee, *positional), named)
    if callee.cls.is_module:
        return machine.apply(get_attribute(machine, callee, "forward"), positional, named)
    if callee.cls.is_open:
        return _call_unknown(machine, machine.unknown(f"a base of `{callee.cls.name}` is unknown"), positional, named)
    raise TypeError(f"'{callee.cls.name}' object is not callable")


def _call_library(machine: Machine, callee: Library, positional: Sequence[Any], named: Named) -> Any:
    if callee.path == "types.MethodType":
        return BoundMethod(*positional)
    if callee.path == "typing.NamedTuple" and len(positional) == 2 and isinstance(positional[1], list | tuple):
        fields = [field[0] for field in positional[1]]
        return machine.apply(machine.module_member(Library("collections"), "namedtuple"), (positional[0], fields))
    if callee.path in ("typing.TypeVar", "typing.ParamSpec", "typing.TypeVarTuple"):
        return ANY_TYPE
    return _call_unknown(machine, machine.unknown(f"calling `{callee.path}` is not supported"), positional, named)


_CALLERS: dict[type, Any] = {
    Function: _call_function,
    Native: _call_native,
    Class: _call_class,
    Instance: _call_instance,
    TorchName: _call_torch,
    Unknown: _call_unknown,
    Library: _call_library,
}


def call(machine: Machine, callee: Any, positional: Sequence[Any], named: Named, types: Mapping[type, Native]) -> Any:
    """`types` has what a call of each of Python's own classes does."""
    while (kind := type(callee)) not in _CALLERS:
        machine.step()
        if kind is BoundMethod:
            callee, positional = callee.function, (callee.receiver, *positional)
        elif kind is Partial:
            fixed = dict.fromkeys(callee.keywords, named[MORE_NAMED]) if MORE_NAMED in named else callee.keywords
            callee, positional, named = callee.func, (*callee.args, *positional), fixed | named
        elif kind is StaticMethod:
            callee = callee.function
        elif kind is type and issubclass(callee, BaseException):
            return callee(*positional)
        elif kind is type:
            callee = types.get(callee) or machine.unknown(f"calling `{callee.__name__}` is not supported")
        else:
            raise TypeError(f"'{type_name(callee)}' object is not callable")
    return _CALLERS[kind](machine, callee, positional, named)


def make_function(machine: Machine, frame: Frame, node: ast.FunctionDef | ast.Lambda) -> Function:
    machine.reserve(1, 256)
    function = Function(node, frame.module, frame.position, frame.closure, frame.owner)
    header = node.args
    if header.defaults or header.kwonlyargs:
        defaulted = (header.posonlyargs + header.args)[-len(header.defaults) :]
        for parameter, default in (*zip(defaulted, header.defaults), *zip(header.kwonlyargs, header.kw_defaults)):
            if default:
                function.defaults[parameter.arg] = machine.value_of(frame, default)
    return function
