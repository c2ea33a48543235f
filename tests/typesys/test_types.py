"""The laws of the type system, on generated types, and the facts that its manual states."""

import copy
import inspect
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndscript import typesys as ts
from ndscript.typesys import parse_type

laws = settings(derandomize=True, deadline=None, max_examples=150, database=None)

SINGLETONS = [
    *(ts.AnyType, ts.NumberType, ts.IntType, ts.FloatType, ts.BoolType, ts.ComplexType),
    *(ts.StringType, ts.NoneType, ts.DeviceType, ts.GeneratorType, ts.NeverType, ts.TensorType),
]
ANIMAL = ts.ClassType("zoo.Animal")
ANIMAL.methods["legs"] = parse_type("Callable[[], int]")
WALKER = ts.InterfaceType("zoo.Walker")
WALKER.methods["legs"] = parse_type("Callable[[], Scalar]")
RUNNER = ts.InterfaceType("zoo.Runner")
RUNNER.methods.update(WALKER.methods, run=parse_type("Callable[[], None]"))
NAMED = [
    *(ANIMAL, ts.ClassType("zoo.Cat", ANIMAL), ts.ClassType("zoo.Dog", ANIMAL), WALKER, RUNNER),
    ts.NamedTupleType("zoo.Point", [("x", ts.IntType.get()), ("y", ts.IntType.get())]),
    ts.EnumType("zoo.Colour", ts.IntType.get(), [("RED", 1)]),
]
SHAPES = ["float32[n, 3]", "[n, 3]", "[_, 3]", "[..., 3]", "float", "num[]", "int64[*lead, (h+1)//2]", "float32"]
LEAVES = [
    *(singleton.get() for singleton in SINGLETONS),
    *NAMED,
    *(parse_type(f'Annotated[Tensor, "{shape}"]') for shape in SHAPES),
    ts.VarType("t"),
]
WRAPPERS = [ts.ListType, ts.SetType, ts.OptionalType, ts.FutureType, ts.SequenceType, ts.IteratorType]


def composites(parts):
    several = st.lists(parts, max_size=3)
    return st.one_of(
        st.builds(lambda wrap, part: wrap(part), st.sampled_from([*WRAPPERS, ts.VariadicTupleType]), parts),
        st.builds(ts.DictType, parts, parts),
        st.builds(ts.TupleType, several),
        st.builds(ts.UnionType, several),
        st.builds(ts.FunctionType, several, parts),
    )


types = st.recursive(st.sampled_from(LEAVES), composites, max_leaves=6)


def test_subtyping_is_a_partial_order():
    """Random triples are hardly ever related, so this takes every triple of a pool in which many are."""
    parts = [*LEAVES, *map(parse_type, ["Tuple[int, int]", "Tuple[()]", "Union[int, float, bool, complex]"])]
    pool = {*parts, *(wrap(part) for part in parts for wrap in [*WRAPPERS, ts.VariadicTupleType])}
    pool |= {ts.TupleType([part, part]) for part in parts} | {ts.FunctionType([part], parts[2]) for part in parts}
    above = {narrow: {wide for wide in pool if narrow.is_subtype_of(wide)} for narrow in pool}
    for narrow, wider in above.items():
        assert narrow in wider
        for wide in wider - {narrow}:
            assert narrow not in above[wide], (narrow, wide)
            assert above[wide] <= wider, (narrow, wide)


def test_interfaces_that_ask_for_the_same_stand_for_each_other():
    twin = ts.InterfaceType("zoo.Stroller")
    twin.methods.update(WALKER.methods)
    assert twin.is_subtype_of(WALKER) and WALKER.is_subtype_of(twin)


@laws
@given(types, types, types)
def test_a_join_is_an_upper_bound(one, other, third):
    joined = ts.join(one, other)
    assert one.is_subtype_of(joined) and other.is_subtype_of(joined)
    assert joined is ts.join(other, one)
    assert one.is_subtype_of(ts.join(joined, third))
    assert not joined.is_subtype_of(one) or joined is one


@laws
@given(types)
def test_printing_parses_back(type_):
    assert parse_type(str(type_), NAMED) is type_


@laws
@given(types)
def test_a_match_binds_the_variables(element):
    pattern, bindings = parse_type("Dict[str, List[u]]"), {}
    actual = ts.DictType(ts.StringType.get(), ts.ListType(element))
    assert ts.match(pattern, actual, bindings)
    assert ts.substitute(pattern, bindings) is actual


@pytest.mark.parametrize("singleton", SINGLETONS)
def test_singletons_survive_copy_and_pickle(singleton):
    only = singleton.get()
    assert only is singleton.get() is copy.copy(only) is copy.deepcopy(only) is pickle.loads(pickle.dumps(only))
    assert only.kind is singleton.kind is ts.TypeKind[singleton.__name__]
    assert only.requires_grad is False


def test_composite_types_survive_pickle():
    type_ = parse_type('Callable[[Dict[str, Optional[t]], Float[Tensor, "n"]], Union[int, Tuple[int, ...]]]')
    assert pickle.loads(pickle.dumps(type_)) is type_


def test_a_named_type_that_mentions_itself_pickles():
    node = ts.ClassType("graph.Node")
    node.attributes["next"] = ts.OptionalType(node)
    loaded = pickle.loads(pickle.dumps(node))
    assert loaded.qualified_name == "graph.Node"
    assert loaded.attributes["next"] is ts.OptionalType(loaded)


@pytest.mark.parametrize("abstract", [ts.Type, ts.NamedType])
def test_abstract_types_have_no_instance_and_no_kind(abstract):
    assert inspect.isabstract(abstract)
    assert abstract.__name__ not in ts.TypeKind.__members__
    with pytest.raises(TypeError):
        abstract()


@pytest.mark.parametrize(
    ("narrow", "wide", "holds"),
    [
        ("bool", "Scalar", True),
        ("complex", "Scalar", True),
        ("bool", "int", False),
        ("float", "int", False),
        ("int", "float", False),
        ("List[int]", "List[Optional[int]]", False),
        ("List[int]", "Sequence[Scalar]", True),
        ("Tuple[int, None]", "Tuple[Scalar, Optional[str]]", True),
        ("Callable[[Scalar], int]", "Callable[[int], Scalar]", True),
        ("Callable[[int], int]", "Callable[[Scalar], int]", False),
        ("Cat", "Walker", True),
        ("Point", "Tuple[int, int]", True),
        ("Tuple[int, int]", "Point", False),
        ('Float32[Tensor, "n 3"]', 'Float[Tensor, "... 3"]', True),
        ('Float32[Tensor, "n 3"]', 'Float[Tensor, "_ 3"]', True),
        ('Float32[Tensor, "n 3"]', 'Float[Tensor, "m 3"]', False),
        ('Float32[Tensor, "*lead 3"]', 'Float[Tensor, "_ 3"]', False),
        ("Tensor", 'Float[Tensor, "..."]', False),
    ],
)
def test_subtypes(narrow, wide, holds):
    assert parse_type(narrow, NAMED).is_subtype_of(parse_type(wide, NAMED)) is holds


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("list[int | None]", "List[Optional[int]]"),
        ("typing.Dict[str, torch.Tensor]", "Dict[str, Tensor]"),
        ("Union[None, str, int, str,]", "Union[int, str, None]"),
        ("torch.dtype", "torch.dtype"),
        ("zoo.Cat", "Cat"),
        ("Tuple[values: Tensor, indices: Tensor]", "Tuple[values: Tensor, indices: Tensor]"),
        ('Annotated[Tensor, " long [ n + m , d*2, ] "]', 'Annotated[Tensor, "int64[m+n, 2*d]"]'),
        ('Annotated[Tensor, "bool[]"]', 'Annotated[Tensor, "bool[]"]'),
        ('Annotated[Tensor, "[größe, 2**3, min(n, 4)]"]', 'Annotated[Tensor, "[größe, 8, min(4,n)]"]'),
        ('Annotated[Tensor, "in metres"]', "Tensor"),
        ('Annotated[Tensor, "scaled to [0, 1]"]', "Tensor"),
        ('Annotated[int, "[n]"]', "int"),
        ('Float[Tensor, "*batch #n rows=4 _x {k} t-1"]', 'Annotated[Tensor, "float[*batch, _, 4, _, _, t-1]"]'),
        ('Shaped[Tensor, "*#batch"]', "Tensor"),
        ('UInt8[Tensor, ""]', 'Annotated[Tensor, "uint8[]"]'),
    ],
)
def test_spellings(text, printed):
    assert str(parse_type(text, NAMED)) == printed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a type"),
        ("List", "needs its parts"),
        ("List[int", "expected `]`"),
        ("int int", "expected the end"),
        ("Cat", "not a known type"),
        ("int[str]", "not a type with parts"),
        ("List[" * 500, "nest at most"),
        ("int|" * 2000 + "int", "at most 1000 members"),
        (None, "from a str"),
        ('Annotated[Tensor, "flaot32[n]"]', "`flaot32` is not a dtype"),
        ('Annotated[Tensor, "[n m]"]', "expected `,` or `]`"),
        ('Annotated[Tensor, "[..., *a]"]', "at most one"),
        ('Annotated[Tensor, "[-1]"]', "negative"),
        ('Annotated[Tensor, "[n/2]"]', "`//`"),
        ('Annotated[Tensor, "[n//0]"]', "zero"),
        ('Annotated[Tensor, "[9**9**9]"]', "exponent"),
        ('Annotated[Tensor, "[(a+b+c+d)**60]"]', "intricate"),
        ('Annotated[Tensor, "[open(x)]"]', "expected `,` or `]`"),
        ('Annotated[Tensor, "[' + "(" * 500 + '"]', "too deeply"),
        ('Annotated[Tensor, "[' + "9" * 5000 + ']"]', "characters long"),
        ('Float[Tensor, "n, m"]', "spaces"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals(text, cause):
    with pytest.raises(ts.TypeSyntaxError) as caught:
        parse_type(text)
    assert cause in str(caught.value)


@laws
@given(st.text("nm012 +-*/%()[],._#=", max_size=12))
def test_any_shape_is_refused_or_parses_back(text):
    for spelling in (f'Annotated[Tensor, "[{text}]"]', f'Float[Tensor, "{text}"]'):
        try:
            parsed = parse_type(spelling)
        except ts.TypeSyntaxError:
            continue
        assert parse_type(str(parsed)) is parsed
