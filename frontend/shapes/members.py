"""Shapes on the fields of named tuples and on attributes: reading them, and holding what is stored to them.

The names in a class's annotations belong to each object: `a.points` has `a.n` rows, and `b.points` has `b.n`. Nobody
could have written that those are one size, so they are never taken to differ. A function whose parameters use a name of
the class speaks of that object, and has all its names as its own.
"""

from __future__ import annotations

from ndscript.frontend import ir
from ndscript.frontend.diagnostics import Diagnostic
from ndscript.frontend.shapes import messages
from ndscript.frontend.shapes.classes import is_constructor, variable_of
from ndscript.frontend.shapes.frame import EXPRESSIONS, STATEMENTS, Frame, rule
from ndscript.frontend.shapes.state import Values, without_lists
from ndscript.typesys.relations import without
from ndscript.typesys.shapes.annotated import Bindings, Contradiction
from ndscript.typesys.shapes.facts import Attributes, Fact, Items, optional, present, run_in, with_sizes
from ndscript.typesys.symbolic import UNKNOWN, Atom, names_in, symbol
from ndscript.typesys.types import NONE, NamedTupleType, OptionalType, Type

_MOST_OBJECTS = 32  # That have names of their own in one function. The sizes of further ones are unknown.


def _names_of(frame: Frame, type_: Type, path: str = "", fixed_only: bool = False) -> Bindings:
    """Each name in the annotations of a class, standing for itself within the object at `path`."""
    names, changing = Bindings(), Bindings()
    for name, member in frame.classes.members.get(without(type_, NONE), {}).items():
        if member.annotation:
            is_changing = fixed_only and name in frame.classes.reassigned
            (changing if is_changing else names).adopt(member.annotation.type, path)
    names.sizes = {name: size for name, size in names.sizes.items() if name not in changing.sizes}
    names.runs = {name: run for name, run in names.runs.items() if name not in changing.runs}
    return names


def subject_of(frame: Frame) -> ir.Parameter | None:
    """The object whose names the function's parameters use: `self`, or else the only one."""
    parameters, own = frame.function.parameters, Bindings()
    objects = [given for given in parameters if without(given.type, NONE) in frame.classes.members]
    for parameter in parameters if objects else ():
        own.adopt((parameter.annotation or parameter).type)
    sharing = [given for given in objects if own.shares_a_name_with(_names_of(frame, given.type))]
    is_receiver = sharing[:1] == parameters[:1] and "." in frame.function.name
    return sharing[0] if len(sharing) == 1 or (sharing and is_receiver) else None


def given_objects(frame: Frame) -> dict[ir.Parameter, Fact]:
    """The facts of the parameters that are objects, in a function that is checked. It sets the frame's `readings`."""
    subject, function = subject_of(frame), frame.function
    scopes: list[set[Atom]] = [set(frame.bindings.sizes)]

    def opened(type_: Type, path: str, around: tuple[Type, ...], is_subject: bool = False) -> Fact:
        if isinstance(type_, OptionalType):
            return optional(opened(type_.element, path, around, is_subject))
        if type_ not in frame.classes.members or type_ in around or len(scopes) > _MOST_OBJECTS:
            return UNKNOWN
        names = _names_of(frame, type_, "" if is_subject else path)
        scopes.append(set())
        scopes[0 if is_subject else -1].update(*map(names_in, names.sizes.values()))
        facts = {
            name: names.informed(member.annotation.type, UNKNOWN)
            if member.annotation
            else opened(member.type, f"{path}{name}.", (*around, type_))
            for name, member in frame.classes.members[type_].items()
        }
        if isinstance(type_, NamedTupleType):
            return Items(tuple(facts.get(name, UNKNOWN) for name in type_.fields))
        return Attributes(tuple(facts.items()), frozenset(frame.classes.reassigned & facts.keys()))

    given = function.parameters[is_constructor(function) :]
    facts = {one: opened(one.type, f"{one.variable.name}.", (), one is subject) for one in given}
    if subject in facts:
        lasting = _names_of(frame, subject.type, fixed_only=True)
        frame.bindings.sizes |= lasting.sizes
        frame.bindings.runs |= lasting.runs
    if len(named := list(filter(None, scopes))) > 1:
        loose = {name: symbol(name.text, rigid=False) for scope in named for name in scope}
        frame.readings = [{name: size for name, size in loose.items() if name not in scope} for scope in named]
    return facts


def with_fields(frame: Frame, type_: Type, fact: Fact) -> Fact:
    """`fact`, together with what the fields promise if it is that of a named tuple."""
    if not (isinstance(type_, NamedTupleType) and type_ in frame.classes.members):
        return fact
    members, is_known = frame.classes.members[type_], _has_all_fields(type_, fact)
    items = dict(zip(type_.fields, fact.items if is_known else [UNKNOWN] * len(type_.fields)))
    for name, member in members.items():
        if member.annotation:
            items[name] = Bindings().informed(member.annotation.type, items[name])
    return Items(tuple(items.values()))


def _has_all_fields(type_: NamedTupleType, fact: Fact) -> bool:
    return type(fact) is Items and len(fact.items) == len(type_.fields) and run_in(fact.items) is None


def constructed(frame: Frame, node: ir.Collection, fact: Fact) -> Fact:
    """Holds the items of a new named tuple to its fields."""
    type_, state = node.type, frame.state
    if not (isinstance(type_, NamedTupleType) and type_ in frame.classes.members and _has_all_fields(type_, fact)):
        return fact
    members, names = frame.classes.members[type_], list(type_.fields)
    written = [members[name].annotation if name in members else None for name in names]
    types = [annotation.type if annotation else plain for annotation, plain in zip(written, type_.elements)]

    def work(values: Values) -> Fact:
        bindings, items = Bindings(), with_sizes(fact, values).items
        bindings.hold(list(zip((f"`{name}`" for name in names), types, items)))
        return Items(tuple(map(bindings.informed, types, items)))

    def blame(error: Contradiction) -> Diagnostic:
        annotation, at = written[error.index], error.index
        assert annotation is not None
        found = messages.operands(state, node.items[at : at + 1], [fact.items[at]])
        return messages.broken_promise(f"`{names[at]}` of `{type_}`", error, found, node.span, annotation)

    return frame.attempt(node, work, blame)


def _known(owner: Fact) -> dict[str, Fact]:
    return dict(present(owner).known) if type(present(owner)) is Attributes else {}


@rule(EXPRESSIONS, ir.GetAttribute)
def _get_attribute(frame: Frame, node: ir.GetAttribute) -> Fact:
    fact = _known(frame.evaluate(node.owner)).get(node.name, UNKNOWN)
    if (built := frame.classes.built(node.owner.type)) and node.name not in frame.classes.reassigned:
        return built.facts.get(node.name, UNKNOWN)
    member = frame.classes.members.get(node.owner.type, {}).get(node.name)
    return Bindings().informed(member.annotation.type, fact) if member and member.annotation else fact


@rule(STATEMENTS, ir.SetAttribute)
def _set_attribute(frame: Frame, node: ir.SetAttribute) -> None:
    fact, owner = frame.evaluate(node.value), frame.evaluate(node.owner)
    if not any(node.name in members for members in frame.classes.members.values()):
        return
    members, variable = frame.classes.members.get(node.owner.type, {}), variable_of(node.owner)
    is_new = is_constructor(frame.function) and variable is frame.function.parameters[0].variable
    changeable = frozenset(frame.classes.reassigned & members.keys())
    if not is_new:
        frame.lists_may_change()  # The object may have other names.
    known = _known(owner if is_new else without_lists(owner))
    known.pop(node.name, None)
    if node.name in members:
        fact = _stored(frame, node, fact, known)
        known[node.name] = _as_held(fact, members[node.name].type)
    if variable and variable not in frame.untracked:
        frame.state.write(variable, Attributes(tuple(known.items()), changeable))


def _as_held(fact: Fact, type_: Type) -> Fact:
    """A list in an attribute can change without any variable being read, so only its annotation counts."""
    return UNKNOWN if fact is None or without(type_, NONE).parts else fact


def _stored(frame: Frame, node: ir.SetAttribute, fact: Fact, others: dict[str, Fact]) -> Fact:
    """The attributes in `others` stay as they are, so the value must agree with them. The rest may yet follow it."""
    members, state = frame.classes.members[node.owner.type], frame.state
    if (annotation := members[node.name].annotation) is None:
        return fact
    subject = subject_of(frame)
    own = frame.bindings if subject and subject.variable is variable_of(node.owner) else Bindings()
    beside = [(name, written.type) for name in others if name in members and (written := members[name].annotation)]

    def work(values: Values) -> Fact:
        bindings = own.under(state.assumed).under(values)
        for name, type_ in beside:
            bindings.learn(f"`{name}`", type_, with_sizes(others[name], values))
        bindings.hold([(f"`{node.name}`", annotation.type, with_sizes(fact, values))])
        return bindings.informed(annotation.type, with_sizes(fact, values))

    def blame(error: Contradiction) -> Diagnostic:
        found = messages.operands(state, [node.value], [fact])
        return messages.broken_promise(f"the attribute `{node.name}`", error, found, node.value.span, annotation)

    return frame.attempt(node, work, blame)
