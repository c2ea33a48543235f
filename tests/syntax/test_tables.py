"""The stored LALR tables are those of the grammars, and parse as lark does from the grammar itself."""

import pytest
from lark import Lark

from ndscript import grammar
from ndscript.grammar.files import read
from ndscript.grammar.generate import grammar_names, tables_of
from ndscript.runtime.dispatch.table import torch_schemas


class Trees:
    def __getattr__(self, name):
        if name.isupper() or name.startswith("_"):
            raise AttributeError(name)
        return lambda children: (name, children)


TREES = Trees()


@pytest.mark.parametrize("name", grammar_names())
def test_tables_are_fresh(name):
    is_fresh = read(f"{name}.json") == tables_of(name)
    assert is_fresh, "run `make tables`"


def test_stored_tables_give_the_trees_that_lark_gives():
    lark = Lark(read("schema.lark"), parser="lalr", transformer=TREES)
    for schema in (
        "add.out(Tensor self, Scalar alpha=1, *, Tensor(a!) out) -> Tensor(a!)",
        "Set(Dict(str, int[2]?) a=None, int[] b=[1, -2], str c='x', ...) -> (Tensor values, Tensor)",
        " f() -> () ",
        *torch_schemas()[::20],
    ):
        assert grammar.load("schema", TREES).parse(schema) == lark.parse(schema)


@pytest.mark.parametrize("text", ["", "f(", "f(int a) -> int $", "f(int) -> int"])
def test_a_fault_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"expect|ends too soon"):
        grammar.load("schema", TREES).parse(text)
