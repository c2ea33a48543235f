from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pytest

import ndscript

HEADER = "Counter = torch.classes.lab.Counter\n"


class Counter:
    limit = 10

    def __init__(self, start: int = 0, *, step: int = 1):
        self._total, self.step = start, step

    def add(self, times: int = 1) -> int:
        self._total += times * self.step
        return self._total

    def merged(self, others: list[Counter]) -> Self:
        return Counter(self._total + sum(other.total for other in others))

    @property
    def total(self) -> int:
        return self._total

    @total.setter
    def total(self, value: int):
        self._total = value

    @property
    def is_zero(self) -> bool:
        return not self._total

    @staticmethod
    def parse(text: str) -> Counter:
        return Counter(int(text))

    @classmethod
    def ten(cls) -> Counter:
        return cls(cls.limit)

    def lie(self) -> int:
        return "one"

    def unannotated(self, anything): ...
    def half_annotated(self, n: int): ...
    def _private(self) -> int: ...
    def __len__(self) -> int: ...
    def __repr__(self):
        return "secret"

    def __format__(self, spec):
        return "secret"


@pytest.fixture(autouse=True)
def _declared(library):
    assert library.custom_class(Counter) is Counter


def test_scripts_construct_call_and_keep_objects(compiled):
    unit = compiled("""
        Counter = torch.classes.lab.Counter

        class Holder:
            def __init__(self, counter: Optional[Counter]):
                self.counter = counter

        def main(given: torch.classes.lab.Counter, rest: Dict[str, Counter]):
            made = Counter(5, step=2)
            made.add()
            made.total += 10
            kept = Holder(given).counter
            assert kept is not None and kept is given
            kept.add(times=3)
            rest["made"] = made
            return [given, made.merged([given, Counter.parse("100"), Counter.ten(), made.ten()])], made.is_zero
    """)
    given, rest = Counter(), {}
    (same, merged), is_zero = unit.main(given, rest)
    assert same is given
    assert (given.total, rest["made"].total, merged.total, is_zero) == (3, 17, 140, False)


@pytest.mark.parametrize(
    ("statement", "code"),
    [
        *((f"c.{name}", "unknown-attribute") for name in ("step", "limit", "_total", "__class__", "__dict__")),
        *((f"c.{name}(1)", "unknown-attribute") for name in ("unannotated", "half_annotated", "_private", "__init__")),
        ("getattr(c, '_total')", "unknown-attribute"),
        ("getattr(c, 'static parse')", "unknown-attribute"),
        ("Counter.add(c)", "unknown-attribute"),
        ("Counter.limit", "unknown-attribute"),
        ("torch.classes.lab.Other()", "unknown-attribute"),
        ("len(c)", "argument-type"),
        ("c.step = 1", "read-only"),
        ("c.is_zero = True", "read-only"),
        ("c.total = 'a'", "argument-type"),
        ("c.add('a')", "argument-type"),
        ("Counter('a')", "argument-type"),
        ("n: str = c.add()", "assignment-type"),
    ],
)
def test_nothing_else_is_reachable(codes, statement, code):
    assert codes(f"{HEADER}def main(c: Counter):\n    {statement}") == [code]


@pytest.mark.parametrize("text", ["str(c)", "repr([c])", "f'{c}'", "f'{c:>30}'", "'%s' % c", "'{!r}'.format(c)"])
def test_text_shows_nothing_of_an_object(compiled, text):
    assert "<Counter object>" in compiled(f"{HEADER}def main(c: Counter): return {text}").main(Counter())


def test_isinstance_narrows(compiled):
    unit = compiled(f"""{HEADER}
def main(item: Union[Counter, int, List[Counter]]) -> int:
    if isinstance(item, Counter):
        return item.total
    return item if isinstance(item, int) else len(item)

def anything(item: Any) -> int:
    return item.total if isinstance(item, Counter) else -1
""")
    assert [unit.main(item) for item in (Counter(7), 3, [Counter()])] == [7, 3, 1]
    assert [unit.anything(item) for item in (Counter(7), 3)] == [7, -1]


@pytest.mark.parametrize("wrong", [None, 1, np.ones(1), type("Counter", (), {})()])
def test_the_host_must_pass_such_an_object(compiled, wrong):
    with pytest.raises(ndscript.RunError, match="argument `c` of `main` must be `Counter`"):
        compiled(f"{HEADER}def main(c: Counter): return c.total").main(wrong)


def test_a_method_is_held_to_its_annotations(compiled):
    unit = compiled(f"{HEADER}def lie(): return Counter().lie()\ndef fail(): return Counter.parse('x')")
    with pytest.raises(ndscript.RunError, match=r"result of `lab::Counter\.lie` must be `int`"):
        unit.lie()
    with pytest.raises(ndscript.RunError, match=r"`lab::Counter\.parse` failed") as raised:
        unit.fail()
    assert isinstance(raised.value.__cause__, ValueError)


@pytest.mark.parametrize("name", ["Counter", "torch.classes.lab.Counter", "__torch__.torch.classes.lab.Counter"])
def test_operators_take_and_return_objects(library, compiled, name):
    library.operator(f"twin({name} c) -> {name}")(lambda c: Counter(c.total))
    assert compiled(f"{HEADER}def main(): return torch.ops.lab.twin(Counter(4)).add()").main() == 5


def test_subclasses_dataclasses_and_classes_that_name_each_other(library, compiled):
    @library.custom_class("Twice")
    class Doubling(Counter):
        def add(self, times: int = 1) -> int:
            return super().add(2 * times)

        def label(self) -> Label:
            return Label("twice")

    @library.custom_class()
    @dataclass
    class Label:
        text: str

        def upper(self) -> str:
            return self.text.upper()

    unit = compiled(f"""{HEADER}
def bump(c: Counter): return c.add()
def main():
    twice = torch.classes.lab.Twice()
    return bump(twice), twice.label().upper(), torch.classes.lab.Label(text="a").upper()
""")
    assert unit.main() == (2, "TWICE", "A")


def test_a_class_without_an_annotated_constructor_is_only_passed_in(library, compiled):
    @library.custom_class
    class Handle:
        def __init__(self, file): ...

    assert "cannot construct" in ndscript.check("def f(): torch.classes.lab.Handle(1)", libraries=[library])[0].message
    handle = Handle(None)
    assert compiled("def main(h: torch.classes.lab.Handle): return h").main(handle) is handle


def test_what_cannot_be_a_type_is_refused(library):
    class Reader:
        def open(self, path: Path) -> None: ...

    class Vague:
        def make(self) -> Nowhere: ...  # noqa: F821

    for made, cause in (
        (Counter, "declared twice"),
        (Reader, "Reader.open.*`Path`"),
        (len, "is a class"),
        (str, "own"),
    ):
        with pytest.raises(ndscript.Error, match=cause):
            library.custom_class(made)
    library.custom_class(Vague)
    with pytest.raises(ndscript.Error, match=r"Vague\.make.*Nowhere"):
        ndscript.check("", libraries=[library])


def test_a_unit_without_the_library_lacks_the_class():
    assert [found.code for found in ndscript.check("def main(c: torch.classes.lab.Counter): pass")] == [
        "unknown-attribute"
    ]
