"""How findings reach people and tools, and what a call from the host is held to."""

import numpy as np
import pytest

import ndscript
from ndscript.frontend.shapes import infer_shapes
from ndscript.unit import analyse, module_of
from tests.shapes.test_cases import HEADER

MISMATCH = f"""{HEADER}
def scores(queries: Float[Tensor, "n d"], keys: Float[Tensor, "m d"]):
    scaled = queries / 8
    return scaled @ keys
"""


def test_a_message_has_both_shapes_and_where_each_came_from():
    (found,) = ndscript.check(MISMATCH)
    assert "`scaled` (float[n, d]) and `keys` (float[m, d])" in found.message
    assert [label.span.text for label in found.related] == ["queries / 8", 'Float[Tensor, "m d"]']


def test_a_failure_in_a_callee_points_at_the_call():
    (found,) = ndscript.check("def square(x):\n    return x @ x\n\ndef main():\n    return square(torch.ones(2, 3))\n")
    assert (found.line, found.related[-1].span.line, found.related[-1].text) == (2, 5, "in this call")


def test_a_shape_error_stops_compiling_unless_a_comment_silences_it():
    with pytest.raises(ndscript.CheckError):
        ndscript.compile(MISMATCH)
    unit = ndscript.compile(MISMATCH.replace("@ keys", "@ keys  # ndscript: ignore[shape-mismatch]"))
    assert unit.scores(np.ones((1, 2)), np.ones((2, 2))).tolist() == [[0.25, 0.25]]


def test_an_editor_gets_the_shapes_of_names_and_expressions_despite_type_errors():
    source = MISMATCH.replace("return scaled @ keys", "rows, _ = keys.shape\n    return scaled.narrow(0, 0, undefined)")
    inferred = infer_shapes(analyse(module_of(source, "edited.py"), None)[0].program)
    assert {span.text: text for span, text in inferred.names.items()} == {
        "queries": "float[n, d]",
        "keys": "float[m, d]",
        "scaled": "float[n, d]",
        "rows": "int (m)",
        "_": "int (d)",
    }
    assert {span.text: text for span, text in inferred.expressions.items()}["queries / 8"] == "float[n, d]"


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"{'    ' * depth}for i{depth} in range(8):\n" for depth in range(15)) + "    " * 15 + "x = x.t()",
        "x = torch.cat([x, x]).repeat(x.size(0), x.size(1))\n" * 300,
        "n = x.size(0)\n" + "n = n * n + n // 3\n" * 300,
        "xs = [x]\n" + "xs = xs + xs\n" * 100,
        "".join(f"if x.size(0) <= {bound}:\n    x = x + 1\n" for bound in range(300)) + "x + x.t()",
    ],
    ids=["nested loops", "growing shapes", "growing formulas", "growing lists", "many comparisons"],
)
def test_what_could_explode_is_forgotten(body):
    indented = "".join(f"    {line}\n" for line in body.splitlines())
    assert ndscript.check(f'{HEADER}def f(x: Float[Tensor, "n m"]):\n{indented}') == []


def test_calls_that_could_explode_are_not_all_followed():
    level = "def f{0}(x):\n    return f{1}(torch.cat([x, x[:1]])).sum() + f{1}(torch.cat([x, x, x])).sum()\n"
    levels = "".join(level.format(depth, depth + 1) for depth in range(30))
    later = "def square(x):\n    return x @ x\ndef later():\n    return square(torch.ones(2, 3))\n"
    found = ndscript.check(f"{levels}def f30(x):\n    return x\ndef main():\n    return f0(torch.ones(2))\n{later}")
    assert [(one.severity, one.code) for one in found] == [("warning", "too-complex"), ("error", "shape-mismatch")]
    assert "only in part in `main`" in found[0].message


@pytest.mark.parametrize(("kept", "codes"), [(False, ["shape-mismatch"]), (True, ["too-complex"])])
def test_a_long_function_is_checked_to_its_end_or_says_that_it_is_not(kept, codes):
    made = "".join(f"    v{index} = x + {index}\n" for index in range(700))
    used = "".join(f"    print(v{index})\n" for index in range(700 * kept))
    source = f'{HEADER}def f(x: Float[Tensor, "n m"], y: Float[Tensor, "n m"]):\n{made}{used}    return y @ y\n'
    assert [one.code for one in ndscript.check(source)] == codes


def test_an_ignored_code_hides_no_other():
    body = "    y = x + 1\n    print(y @ y.t().long())\n    return y.sum(2)\n"
    source = f'{HEADER}def f(x: Float32[Tensor, "n m"]):\n{body}'
    assert [one.code for one in ndscript.check(source)] == ["dtype-mismatch"]
    assert [one.code for one in ndscript.check(source, ignore=["dtype-mismatch"])] == ["shape-mismatch"]


def test_a_definition_that_is_too_complex_hides_no_other():
    chain = "".join(f"class C{index}:\n    inner: 'C{index + 1}'\n" for index in range(1000)) + "class C1000: pass\n"
    assert "shape-mismatch" in {one.code for one in ndscript.check(chain + MISMATCH, ignore=["too-complex"])}


def test_shapes_are_checked_beside_faulty_imports(tmp_path):
    (tmp_path / "broken.py").write_text("def helper(x:\n")
    (tmp_path / "faulty.py").write_text("".join(f"def f{n}(x) -> Tensor:\n    return absent\n" for n in range(60)))
    calls = "".join(f"    faulty.f{n}(keys)\n" for n in range(60)) + "    broken.helper(missing.value)\n"
    source = "import broken, faulty, missing\n" + MISMATCH.replace("    return", f"{calls}    return")
    assert "shape-mismatch" in {one.code for one in ndscript.check(source, tmp_path / "main.py")}


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("parameters", "good", "bad", "complaint"),
    [
        ('x: Float[Tensor, "n"]', [ones(2, dtype=np.float64)], [ones(2, dtype=int)], "`x` of `f` must be float[n]"),
        ('x: Float[Tensor, "n 3"]', [ones(0, 3)], [ones(3)], "must have 2 dimensions, but has 1"),
        ('x: Float[Tensor, "n"], y: Float[Tensor, "n"]', [ones(2)] * 2, [ones(2), ones(1)], "`n` is 2 in `x`"),
        ('x: Float[Tensor, "n"], y: Float[Tensor, "m 1"]', [ones(2), ones(2, 1)], [ones(2), ones(2, 2)], "`y`"),
        ('x: Float[Tensor, "2*n"], y: Float[Tensor, "n"]', [ones(4), ones(2)], [ones(5), ones(2)], "`2*n` is 4"),
        ('x: Float[Tensor, "*b d"], y: Float[Tensor, "*b"]', [ones(3), ones()], [ones(2, 3), ones(3)], "`*b` is [2]"),
        ('x: Optional[Float[Tensor, "3"]]', [None], [ones(2)], "`x` of `f` must be float[3], but is float32[2]"),
        ('x: List[Float[Tensor, "n"]]', [[ones(2)] * 99], [[ones(2)] * 99 + [ones(3)]], "here it is 3"),
        ('x: Tuple[int, Bool[Tensor, ""]]', [(1, ones(dtype=bool))], [(1, ones(1, dtype=bool))], "`x`"),
    ],
)
def test_the_host_is_held_to_the_annotations(parameters, good, bad, complaint):
    function = ndscript.compile(f"{HEADER}def f({parameters}):\n    return 7\n").f
    for _ in range(2):  # The second time, what has passed is remembered.
        assert function(*good) == 7
        with pytest.raises(ndscript.ArgumentError) as caught:
            function(*bad)
        assert complaint in str(caught.value)
