import functools
import numbers
import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import numpy.typing as npt
import pytest

import ndscript
from ndscript import State, Tensor, TensorView
from ndscript.typesys.schema import parse_schema

X = np.float32([1, -2, 3])
CALL = "def main(x):\n    return torch.ops.lab.op(x)"


@pytest.mark.parametrize("name", ["gain", "lab::gain"])
def test_a_schema_gives_defaults_and_keywords(library, compiled, name):
    @library.operator(f"{name}(Tensor x, float factor=2, *, int[2] pad=0) -> Tensor")
    def gain(x, factor, *, pad):
        assert type(factor) is float
        return np.pad(x * factor, pad)

    unit = compiled("def main(x): return torch.ops.lab.gain(x), torch.ops.lab.gain(pad=1, factor=3, x=x)")
    assert [found.tolist() for found in unit.main(X)] == [[2, -4, 6], [0, 3, -6, 9, 0]]
    assert gain(X, 1.0, pad=0).tolist() == X.tolist()


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("lab.gain(x, 'a')", "argument-type"),
        ("lab.gain()", "missing-argument"),
        ("lab.gain(x, 1.0, True)", "too-many-arguments"),
        ("lab.gain(x, level=1)", "unknown-keyword"),
        ("lab.gain(x).upper()", "unknown-attribute"),
        ("lab.gian(x)", "unknown-attribute"),
        ("other.gain(x)", "unknown-attribute"),
        ("lab.gain.other(x)", "unknown-attribute"),
    ],
)
def test_a_wrong_call_is_found_before_the_run(library, codes, call, code):
    library.operator("gain(Tensor x, float factor=2.0, *, bool clip=False) -> Tensor")(lambda x, factor, clip: x)
    assert codes(f"def main(x): return torch.ops.{call}") == [code]


class Extremes(NamedTuple):
    low: float
    high: float


def plain(x: Tensor, n: int = 1, *, name: str = "a") -> Tensor: ...
def lists(xs: Sequence[npt.NDArray[np.float32]], sizes: list[int] = (1, 2)) -> list[Tensor]: ...
def optional(x: "Tensor | None", table: dict[str, float], k: numbers.Number = 1) -> tuple[Tensor, int]: ...
def output(x: TensorView, *, out: TensorView) -> None: ...
def named(x: Annotated[Tensor, "[n]"]) -> Extremes: ...
def asking(context: ndscript.Context, x: Tensor, memory: State[list]) -> bool: ...


@pytest.mark.parametrize(
    ("function", "schema"),
    [
        (plain, "(Tensor x, int n=1, *, str name='a') -> Tensor"),
        (lists, "(Tensor[] xs, int[] sizes=[1, 2]) -> Tensor[]"),
        (optional, "(Tensor? x, Dict(str, float) table, Scalar k=1) -> (Tensor, int)"),
        (output, "(Tensor x, *, Tensor(a!) out) -> ()"),
        (named, "(Tensor x) -> (float low, float high)"),
        (asking, "(Tensor x) -> bool"),
    ],
)
def test_a_schema_is_derived_from_annotations(library, function, schema):
    assert library.operator(function) is function
    assert library.schemas == [f"lab::{function.__name__}{schema}"]
    assert parse_schema(library.schemas[0]).name == f"lab::{function.__name__}"


def test_every_form_of_the_decorator(library):
    library.operator()(plain)
    library.operator("second")(plain)
    library.operator(name="second.other", mutates="x")(plain)
    library.operator(schema="third(Tensor x) -> Tensor")(np.sin)
    library.operator("fourth(Tensor x) -> Tensor")(functools.partial(plain, n=2))
    assert [text.partition(" ")[0] for text in library.schemas] == [
        "lab::plain(Tensor",
        "lab::second(Tensor",
        "lab::second.other(Tensor(a!)",
        "lab::third(Tensor",
        "lab::fourth(Tensor",
    ]


def no_result(x: Tensor): ...
def unknown(x: Path) -> None: ...
def bare(x: list) -> None: ...
def variadic(*xs: Tensor) -> None: ...
def wrong_default(n: int = "a") -> None: ...
def tensor_default(x: Tensor = X) -> None: ...
def undefined(x: "Nowhere") -> None: ...  # noqa: F821


@pytest.mark.parametrize(
    ("schema", "function", "options", "cause"),
    [
        ("op(Tensor x, int n) -> Tensor", lambda x: x, {}, "no parameter for `n`"),
        ("op(Tensor x) -> Tensor", lambda x, n: x, {}, "nothing for the parameter `n`"),
        ("op(Tensor x, int n) -> Tensor", lambda n, x: x, {}, "has `n` where the schema has `x`"),
        ("op(Tensor x, *, int n) -> Tensor", lambda x, *, m: x, {}, "nothing for the parameter `m`"),
        ("op(Tensor x, str n) -> Tensor", plain, {}, "`n` is `str` in the schema, but `int`"),
        ("op(Tensor x) -> int", plain, {}, "the result is `int` in the schema, but `Tensor`"),
        ("op(Tensor x, int n=2) -> Tensor", plain, {}, "default of `n` is 2 in the schema, but 1"),
        ("op(Tensor x -> Tensor", lambda x: x, {}, "cannot parse"),
        ("op(Tensr x) -> Tensor", lambda x: x, {}, "`Tensr` is neither"),
        ("op(t x) -> t", lambda x: x, {}, "cannot take or return `t`"),
        ("op(...) -> int", lambda *xs: 1, {}, "take a list"),
        ("op(int n='a') -> int", lambda n: n, {}, "default of `n` must be `int`"),
        ("op(int n=1, int m) -> int", lambda n, m: n, {}, "`m` has no default"),
        ("op(int n, int n) -> int", lambda a, b: a, {}, "two parameters called `n`"),
        ("op(Tensor x) -> Tensor(a!)", lambda x: x, {}, "no parameter is"),
        ("other::op(Tensor x) -> Tensor", lambda x: x, {}, "namespace"),
        ("op(Tensor x) -> Tensor", lambda x, state: x, {}, "to ask for state"),
        ("op(Tensor x) -> Tensor", lambda x: x, {"state": dict}, "no parameter `state`"),
        ("op(Tensor x) -> Tensor", lambda x, state: x, {"state": lambda size: []}, "without arguments"),
        ("op(int n) -> int", lambda n: n, {"dtypes": ndscript.dtypes.ALL}, "no tensor"),
        ("op(Tensor x) -> Tensor", lambda x: x, {"dtypes": ["real"]}, "not a dtype"),
        ("op(Tensor x) -> Tensor", lambda x: x, {"shape": lambda x, y: x}, "shape rule does not fit"),
        ("op(Tensor x) -> int", lambda x: 1, {"shape": lambda x: x}, "no result or output that is a tensor"),
        ("op", lambda x: x, {}, "`x` has no annotation"),
        (None, lambda: None, {}, "cannot be the name"),
        (None, no_result, {}, "result has no annotation"),
        (None, unknown, {}, "no type for `Path`"),
        (None, bare, {}, "needs the types of what it holds"),
        (None, variadic, {}, "take a list"),
        (None, wrong_default, {}, "default of `n` must be `int`"),
        (None, tensor_default, {}, "must be a literal"),
        (None, undefined, {}, "Nowhere"),
        (None, plain, {"mutates": ["y"]}, "`y`, which is no parameter"),
    ],
)
def test_a_misfit_is_refused_at_registration(library, schema, function, options, cause):
    with pytest.raises(ndscript.Error, match="cannot declare the operator") as raised:
        library.operator(schema, **options)(function)
    assert cause in str(raised.value)
    assert library.schemas == []


@pytest.mark.parametrize("namespace", ["aten", "prim", "ndscript", "two words", "", "class", None])
def test_a_namespace_must_be_free_and_writable(namespace):
    with pytest.raises(ndscript.Error):
        ndscript.Library(namespace)


def test_a_name_is_declared_once(library):
    twin = ndscript.Library("lab")
    library.operator(plain), twin.operator(plain)
    with pytest.raises(ndscript.Error, match="`lab::plain` is declared twice"):
        library.operator("plain(int n) -> int")(lambda n: n)
    with pytest.raises(ndscript.Error, match="two libraries declare the operator `lab::plain`"):
        ndscript.check("", libraries=[library, twin])
    assert ndscript.check("", libraries=[library, library]) == []


def test_overloads_are_chosen_by_type_or_by_name(library, compiled):
    for overload, type_ in (("", "float"), (".int", "int"), (".many", "Tensor[]")):
        library.operator(f"kind{overload}({type_} value) -> str")(lambda value, type_=type_: type_)
    unit = compiled("""
        def main(x):
            kind = torch.ops.lab.kind
            return kind(1.0), kind(1), kind([x, x]), torch.ops.lab.kind.default(1)
    """)
    assert unit.main(X) == ("float", "int", "Tensor[]", "float")


def test_units_see_only_their_own_libraries():
    libraries = [ndscript.Library("lab"), ndscript.Library("lab")]
    for number, library in enumerate(libraries):
        library.operator("op(Tensor x) -> int")(lambda x, number=number: number)
    units = [ndscript.compile(CALL, libraries=[library]) for library in libraries]
    assert [unit.main(X) for unit in units] == [0, 1]
    assert "libraries=" in ndscript.check(CALL)[0].message
    with pytest.raises(ndscript.Error, match="takes objects of"):
        ndscript.compile(CALL, libraries=["lab"])


def test_the_decorator_takes_libraries(library):
    library.operator("op(Tensor x) -> Tensor")(np.negative)

    @ndscript.script(libraries=[library])
    def negated(x):
        return torch.ops.lab.op(x)  # noqa: F821

    assert negated(X).tolist() == [-1, 2, -3]


def test_an_output_parameter_is_written_and_returned(library, compiled):
    library.operator("op(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")(lambda x, out: np.abs(x, out=out))
    library.operator("other(Tensor x, *, Tensor(a!) out) -> Tensor(a!)")(lambda x, out: np.abs(x))
    unit = compiled("""
        def main(x, y): return torch.ops.lab.op(x, out=y)
        def other(x, y): return torch.ops.lab.other(x, out=y)
    """)
    out = np.zeros_like(X)
    assert unit.main(X, out) is out
    assert out.tolist() == [1, 2, 3]
    with pytest.raises(ndscript.RunError, match="must be its argument `out`"):
        unit.other(X, out)


def test_a_dtype_outside_the_set_is_refused(library, compiled, codes):
    library.operator("op(Tensor x) -> Tensor", dtypes=ndscript.dtypes.FLOATING | np.int8)(np.negative)
    assert compiled(CALL).main(np.int8([1])).dtype == np.int8
    with pytest.raises(ndscript.RunError, match="op not implemented for 'Half'"):
        compiled(CALL).main(np.float16([1]))
    assert codes("def main(): return torch.ops.lab.op(torch.arange(3))") == ["dtype-mismatch"]


def test_a_kernel_can_ask_for_a_numpy_dtype(library, compiled):
    @library.operator
    def op(x: Tensor, dtype: np.dtype) -> Tensor:
        return x.astype(dtype)

    assert compiled("def main(x): return torch.ops.lab.op(x, torch.int16)").main(X).dtype == np.int16


@pytest.mark.parametrize("dtypes", [None, ndscript.dtypes.ALL])
@pytest.mark.parametrize(
    ("returns", "result"),
    [
        ("Tensor", None),
        ("Tensor", [1.0]),
        ("Tensor", 1.0),
        ("Tensor", np.array(["a"])),
        ("Tensor", (X, X)),
        ("int", 1.5),
        ("int", True),
        ("int", 2**63),
        ("()", 1),
        ("Tensor[]", [X, 1]),
        ("(Tensor, Tensor)", (X, X, X)),
        ("(Tensor, int)", (X, "a")),
    ],
)
def test_a_result_that_breaks_the_schema_is_named(library, compiled, returns, result, dtypes):
    library.operator(f"op(Tensor x) -> {returns}", dtypes=dtypes)(lambda x: result)
    with pytest.raises(ndscript.RunError, match=r"(?s)the result.* of `lab::op`.*<script>:2"):
        compiled(CALL).main(X)


def test_numpy_scalars_become_what_the_schema_says(library, compiled):
    library.operator("op(Tensor x) -> (Tensor total, float high, int place)")(lambda x: (x.sum(), x.max(), x.argmax()))
    found = compiled("def main(x):\n    r = torch.ops.lab.op(x)\n    return r.total, r.high, r.place").main(X)
    assert list(map(type, found)) == [np.ndarray, float, int]
    assert found == (2, 3, 2)


def test_a_kernels_exception_is_the_cause(library, compiled):
    failure = KeyError("no such voice")

    @library.operator
    def op(x: Tensor) -> Tensor:
        raise failure

    with pytest.raises(ndscript.RunError, match=r"(?s)`lab::op` failed: KeyError.*no such voice.*<script>:2") as raised:
        compiled(CALL).main(X)
    assert raised.value.__cause__ is failure
    catching = """
        def main(x):
            try:
                return torch.ops.lab.op(x)
            except RuntimeError:
                return -x
    """
    assert compiled(catching).main(X).tolist() == [-1, 2, -3]


def test_each_call_site_of_each_unit_has_its_own_state(library, compiled, codes):
    made = []

    @library.operator("count() -> int", state=lambda: made.append([]) or made[-1])
    def count(state):
        state.append(None)
        return len(state)

    source = """
        def helper():
            return torch.ops.lab.count()

        def main(x):
            looped = [torch.ops.lab.count() for _ in range(2)]
            return looped, torch.ops.lab.count(), helper(), helper()
    """
    assert codes(source) == made == []
    unit = compiled(source)
    assert unit.main(X) == ([1, 2], 1, 1, 2)
    assert unit.main(np.zeros((2, 2), np.int64)) == ([3, 4], 2, 3, 4)
    assert len(made) == 3
    assert compiled(source).main(X) == ([1, 2], 1, 1, 2)


def test_a_call_is_never_dropped_merged_or_trusted_not_to_alias(library, compiled):
    seen, kept = [], np.ones(3, np.float32)
    library.operator("op(Tensor x) -> Tensor")(lambda x: seen.append(x) or kept)
    unit = compiled("""
        def main(x):
            torch.ops.lab.op(x.sum())
            y = x
            for _ in range(2):
                y = torch.ops.lab.op(x * 2) * 3 + 1
            return y
    """)
    for _ in range(50):
        seen.clear()
        assert unit.main(X).tolist() == [4, 4, 4]
        assert [(type(x), x.tolist()) for x in seen] == [(np.ndarray, 2), *[(np.ndarray, [2, -4, 6])] * 2]


@pytest.mark.parametrize("schema", [None, "op(Tensor x) -> Tensor"])
def test_the_context_has_the_device_and_the_units_generator(library, compiled, schema):
    @library.operator(schema, dtypes=ndscript.dtypes.FLOATING)
    def op(x: Tensor, surroundings: ndscript.Context, memory: State) -> Tensor:
        assert surroundings.device == "cpu"
        memory.used = True
        return surroundings.generator.random(x.shape)

    unit = compiled("def main(x, seed: int):\n    torch.manual_seed(seed)\n    return torch.ops.lab.op(x)")
    assert unit.main(X, 1).tolist() == unit.main(X, 1).tolist() != unit.main(X, 2).tolist()


def product_shape(left, right):
    if left[1] != right[0]:
        raise ValueError("the inner sizes differ")
    return left[0], right[1]


@pytest.mark.parametrize(
    ("rule", "left", "right", "result", "expected"),
    [
        (product_shape, "[n, k]", "[k, m]", "[n, m]", []),
        (product_shape, "[n, k]", "[k, m]", "[m, n]", ["annotation-mismatch"]),
        (product_shape, "[n, k]", "[m, k]", "[...]", ["shape-mismatch"]),
        (product_shape, "[n, _]", "[3, m]", "[...]", []),
        (product_shape, "[...]", "[3, m]", "[7]", []),
        (lambda b: (2 * b[0] + 1, None), "[...]", "[n]", "[2*n+1, 5]", []),
        (lambda b: (2 * b[0] + 1, None), "[...]", "[n]", "[2*n, 5]", ["annotation-mismatch"]),
        (lambda a: (1,) if a[0] > 4 else (2,), "[n]", "[n]", "[3]", []),
        (lambda a: (1,) if a[0] else (2,), "[n]", "[n]", "[2]", []),
        (lambda a: (int(a[0] / 2),), "[n]", "[n]", "[3]", []),
    ],
)
def test_a_shape_rule_reports_only_what_is_certain(library, codes, rule, left, right, result, expected):
    library.operator("op(Tensor a, Tensor b) -> Tensor", shape=rule)(np.matmul)
    a, b, c = (f'Annotated[Tensor, "{shape}"]' for shape in (left, right, result))
    source = f"from typing import Annotated\ndef main(a: {a}, b: {b}) -> {c}: return torch.ops.lab.op(a, b)"
    assert codes(source) == expected


def test_a_shape_rule_takes_lists_and_numbers(library, codes):
    library.operator("op(Tensor[] xs, int n) -> (Tensor, Tensor)", shape=lambda xs, n: [(len(xs), *xs[0]), (n,)])(max)
    source = "def main():\n    a, b = torch.ops.lab.op([torch.ones(3), torch.ones(3)], {})\n    return a @ b"
    assert [codes(source.format(n)) for n in (3, 4)] == [[], ["shape-mismatch"]]


def test_a_call_is_held_to_its_shape_rule(library, compiled):
    library.operator("op(Tensor x) -> Tensor", shape=lambda x: (x[0],))(np.unique)
    assert compiled(CALL).main(X).tolist() == [-2, 1, 3]
    with pytest.raises(ndscript.RunError, match=r"`lab::op` has the shape \[1\], where its shape rule gives \[2\]"):
        compiled(CALL).main(np.ones(2))
    with pytest.raises(ndscript.RunError, match="the shape rule of `lab::op` failed: IndexError"):
        compiled(CALL).main(np.ones(()))


def test_annotated_shapes_hold_before_and_during_the_run(library, compiled, codes):
    @library.operator
    def op(x: Annotated[Tensor, "[n, 3]"]) -> Annotated[Tensor, "float32[n]"]:
        return x.sum(1)

    assert codes("def main(): return torch.ops.lab.op(torch.ones(2, 4))") == ["shape-mismatch"]
    assert codes("def main(): return torch.ops.lab.op(torch.ones(2, 3)) + torch.ones(3)") == ["shape-mismatch"]
    assert compiled(CALL).main(X[None]).tolist() == [2]
    with pytest.raises(ndscript.RunError, match=r"`lab::op`: argument `x` must be \[n, 3\]"):
        compiled(CALL).main(X)
    with pytest.raises(ndscript.RunError, match=r"result of `lab::op` must be float32\[n\], but is float64"):
        compiled(CALL).main(np.ones((2, 3)))


def test_added_operators_run_under_limits(library, compiled):
    library.operator("op(Tensor x) -> Tensor", shape=lambda x: x)(np.negative)
    limits = ndscript.Limits(seconds=60, memory=10**6, steps=1000)
    assert compiled(CALL, limits=limits).main(X).tolist() == [-1, 2, -3]


def test_a_library_pickles(library):
    library.operator("op(Tensor x) -> Tensor")(np.negative)
    assert ndscript.compile(CALL, libraries=[pickle.loads(pickle.dumps(library))]).main(X).tolist() == [-1, 2, -3]


def test_nothing_of_this_is_imported_until_it_is_used():
    program = "import sys, ndscript; ndscript.compile('def f(x): return x'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=Path(__file__).parents[2])
    assert "ndscript.unit" in loaded
    assert "ndscript.runtime.extension" not in loaded


def counted(memory: State[list]) -> int:
    memory.append(None)
    return len(memory)


class Cell:
    def __init__(self, value: int) -> None:
        self._value = value

    @property
    def value(self) -> int:
        return self._value


def test_a_unit_pickles_with_its_libraries_and_starts_afresh(library, compiled):
    library.operator(counted), library.custom_class(Cell)
    unit = compiled("def main(): return torch.ops.lab.counted(), torch.classes.lab.Cell(torch.ops.lab.counted()).value")
    program = "import pickle, sys; main = pickle.load(sys.stdin.buffer).main; print(main(), main())"
    assert unit.main() == (1, 1)
    command = [sys.executable, "-c", program]
    printed = subprocess.check_output(command, input=pickle.dumps(unit), cwd=Path(__file__).parents[2])
    assert printed.split() == [b"(1,", b"1)", b"(2,", b"2)"]
