"""What must hold of every declaration."""

from itertools import pairwise

from ndscript.runtime.dispatch.table import Table, declared, torch_schemas, torch_schemas_of
from ndscript.typesys.schema import parse_schema
from ndscript.typesys.types import TENSOR


def _key(text):
    return text.partition("(")[0]


def _operators():
    return [operator for overloads in declared().values() for operator in overloads]


def _agrees(ours, theirs):
    """Ours may say more: that a result is a view where torch's schema hides it, or that an int is a dtype."""

    def as_theirs(mine, other):
        mine = mine._replace(alias="") if not (other.alias or mine.written) else mine
        return mine._replace(spelling="int") if other.spelling == "int" else mine

    counts = [(len(schema.parameters), len(schema.returns)) for schema in (ours, theirs)]
    parameters = tuple(map(as_theirs, ours.parameters, theirs.parameters))
    returns = tuple(map(as_theirs, ours.returns, theirs.returns))
    return counts[0] == counts[1] and ours._replace(parameters=parameters, returns=returns) == theirs


def test_a_schema_that_torch_also_has_is_the_same_as_torchs():
    theirs = {_key(text): text for text in torch_schemas()}
    differing = [
        f"{ours.text} is not {theirs[_key(ours.text)]}"
        for ours in _operators()
        if _key(ours.text) in theirs
        and any(parameter.type is TENSOR for parameter in (*ours.schema.parameters, *ours.schema.returns))
        and not _agrees(ours.schema, parse_schema(theirs[_key(ours.text)]))
    ]
    assert differing == []


def test_no_overload_is_declared_twice():
    keys = sorted(_key(operator.text) for operator in _operators())
    assert [key for key, following in pairwise(keys) if key == following] == []


def test_every_overload_can_be_made_ready_to_call():
    table = Table()
    assert all(callable(operator.call) for name in table.names() for operator in table.overloads(name))


def test_each_of_torchs_schemas_is_found_by_its_name():
    names = dict.fromkeys(text.partition("(")[0].partition(".")[0] for text in torch_schemas())
    assert [text for name in names for text in torch_schemas_of(name)] == torch_schemas()
