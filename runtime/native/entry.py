"""A whole function as one LLVM module, whose `entry` Python calls like any function that is written in C.

It takes a `Journal` or None, and then the arguments. It gives the result; or `MISFIT` if they are of other kinds than
it was compiled for; or `GAVE_UP`; or `OVERDUE`, if it gave up for having been out of step with the host too long.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ndscript.runtime.mir.nodes import Function
from ndscript.runtime.native import journal
from ndscript.runtime.native.constants import observe_constants
from ndscript.runtime.native.items import Group, Item, Maybe, scope
from ndscript.runtime.native.journal import GAVE_UP, MISFIT, OVERDUE, PLENTY, Journal
from ndscript.runtime.native.kinds import (
    FROM_HOST,
    AlwaysGivesUp,
    Kind,
    Knowledge,
    Retranslate,
    Unsupported,
    may_be_written,
)
from ndscript.runtime.native.machine import blocks, python
from ndscript.runtime.native.machine.assembly import (
    BIT,
    INT,
    NULL,
    POINTER,
    STATE,
    Value,
    call,
    clear_bytes,
    defining,
    external,
    least,
    load,
    module,
    part,
    select,
    store,
    writing,
)
from ndscript.runtime.native.machine.control import Subroutine, end, give_up, require, when
from ndscript.runtime.native.marshalling.committing import commit
from ndscript.runtime.native.marshalling.copying import given, taken
from ndscript.runtime.native.marshalling.observing import Observer
from ndscript.runtime.native.marshalling.undoing import undo
from ndscript.runtime.native.translator import Translator
from ndscript.runtime.passes.pipeline import Optimiser

if TYPE_CHECKING:
    from ndscript.runtime.bytecode.linker import Linker

_RULES = (
    "operations control_flow values.numbers values.sequences values.walks values.strings values.dicts values.ordering"
    " tensors.elementwise tensors.views tensors.creation tensors.reductions tensors.products tensors.layers"
)
_MOST_PASSES = 60
# Code that spends its time on copying large lists, call after call, is slower than bytecode. It retires at this debt.
_MOST_DEBT = 2_000_000


class Assembly(NamedTuple):
    text: str
    symbols: frozenset[str]
    objects: tuple[Any, ...]
    remark: str  # For people: what is left to Python.


def import_rules() -> None:
    for name in _RULES.split():
        importlib.import_module(f"{__package__}.{name}")


def assemble(linker: Linker, optimiser: Optimiser, function: Function, arguments: Sequence[Any]) -> Assembly:
    """For arguments of the kinds of these. Raises `Unsupported`."""
    import_rules()
    knowledge = Knowledge(linker.program.classes)
    observer = Observer(knowledge, linker.classes)
    found = [observer.kind(value, parameter.type) for value, parameter in zip(arguments, function.body.parameters)]
    observe_constants(observer, function)
    knowledge.may_share |= any(map(may_be_written, found))
    for _ in range(_MOST_PASSES):
        lessons, translator = knowledge.lessons, Translator(linker, optimiser, knowledge, function.source.span.line)
        try:
            with writing() as result:
                _write_entry(translator, function, found)
        except Retranslate:
            continue
        except Unsupported as refusal:
            if knowledge.lessons == lessons:
                refusal.line = translator.line
                raise
        if knowledge.lessons == lessons:
            names = ", ".join(f"`{name}`" for name in sorted(knowledge.called_back))
            return Assembly(
                "\n".join(result.parts),
                frozenset(result.symbols),
                tuple(result.objects),
                names and f"; it calls back {names}",
            )
    raise Unsupported("it is too intricate")


def machine_code(assembly: Assembly) -> Callable[..., Any]:
    """It takes a `Journal` or None, and then the arguments."""
    from ndscript.runtime.native.machine import loading  # It imports LLVM.

    return loading.load(assembly.text, assembly.symbols, assembly.objects)


def _check_rows(knowledge: Knowledge, item: Item, met: set[Hashable]) -> None:
    """A list that leaves must be one object, whichever way it is reached. Only a block makes sure of that."""
    if isinstance(item, Maybe):
        _check_rows(knowledge, item.value, met)
    if isinstance(item, Group):
        if item.sites and (FROM_HOST in item.sites or item.sites & met):
            raise knowledge.make_real(item.sites)
        met |= item.sites
        for inner in item.items:
            _check_rows(knowledge, inner, met)


def _run(translator: Translator, function: Function, found: list[Kind], vector: Value) -> list[Value]:
    knowledge, classes = translator.knowledge, translator.linker.classes
    with python.pinned():
        arguments = [taken(classes, load(POINTER, vector, 8 * at), kind) for at, kind in enumerate(found, 1)]
        for identity, (value, kind) in knowledge.constants.items():
            translator.constants[identity] = taken(classes, python.known(value), kind)
    store(1, STATE, python.STARTED)
    limits = load(POINTER, STATE, python.JOURNAL)
    with when(has_journal := limits.differs(python.built_in("_Py_NoneStruct"))):
        for name, offset in (("steps", python.STEPS), ("room", python.ROOM), ("slice", python.SLICE)):
            number = python.new_reference("PyObject_GetAttr", limits, python.known(name))
            store(external("PyLong_AsLongLong", INT, number), STATE, offset)
            python.decref(number)

    def hand_over(item: Item) -> None:
        _check_rows(knowledge, item, set())
        python.hold_gil()
        store(given(classes, item), STATE, python.RESULT)

    try:
        with scope():
            translator.run(function, arguments, on_return=hand_over)
    except AlwaysGivesUp:
        give_up()  # It never returns, but it may run for ever.
        return []
    python.hold_gil()
    require(load(INT, STATE, python.STEPS) >= 0)
    stores = dict.fromkeys(knowledge.stores.values())
    commit(classes, [kind for kind in stores if kind.contents.changed])
    with when(has_journal):
        python.tell_journal(Journal.finish, python.new_reference("PyLong_FromLongLong", load(INT, STATE, python.STEPS)))
    return []


def _write_entry(translator: Translator, function: Function, found: list[Kind]) -> None:
    vector, balance = Value(POINTER, "%vector"), Value(POINTER, "@balance")
    module().parts.append("@balance = internal global i64 0")
    run = Subroutine()
    run.define([vector], lambda parameters: _run(translator, function, found, *parameters))
    with defining() as routine:
        routine.cells.append(f"%state = alloca [{python.STATE_SIZE} x i8], align 16")
        clear_bytes(STATE, python.STATE_SIZE)
        initial: dict[int, Value | int] = {
            blocks.PREVIOUS: STATE,
            blocks.NEXT: STATE,
            python.OBJECTS: Value(POINTER, "%objects"),
            python.JOURNAL: load(POINTER, vector),
            python.FUEL: python.FIRST_FUEL,
            python.WORK: python.FIRST_FUEL,
            python.ROOM: PLENTY,
            python.STEPS: PLENTY,
            python.SLICE: journal.SLICE_NANOSECONDS,
        }
        for offset, value in initial.items():
            store(value, STATE, offset)
        with when((load(INT, balance) < -_MOST_DEBT) | Value(INT, "%count").differs(len(found) + 1)):
            end(f"ret {python.incref(python.known(GAVE_UP))}")
        succeeded = part(call(run.name, "{i1}", [STATE, vector]), 0, BIT)
        python.hold_gil()
        undo()
        blocks.free_all()
        python.decref(load(POINTER, STATE, python.IDENTITIES))
        work = load(INT, STATE, python.WORK) - load(INT, STATE, python.FUEL)
        store(least(load(INT, balance) + 4 * work + 200 - load(INT, STATE, python.COPIED), _MOST_DEBT), balance)
        with when(succeeded):
            end(f"ret {load(POINTER, STATE, python.RESULT)}")
        python.decref(load(POINTER, STATE, python.RESULT))
        with when(external("PyErr_Occurred", POINTER).to(BIT)):
            end(f"ret {NULL}")
        is_late = load(INT, STATE, python.LATENESS).equals(python.LATE)
        answer = select(is_late, python.known(OVERDUE), python.known(GAVE_UP))
        answer = select(load(INT, STATE, python.STARTED).to(BIT), answer, python.known(MISFIT))
        end(f"ret {python.incref(answer)}")
    module().parts.append(routine.text("ptr @entry(ptr %objects, ptr %vector, i64 %count) nounwind", "unreachable"))
