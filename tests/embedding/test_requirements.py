import pytest

import ndscript
from ndscript.cli import main

FITS = [
    ("f(r: Dict[str, Any]) -> float", "r: dict[str, Any]", None),
    ("def f(x: int) -> Optional[float]:", "x: Optional[int], y: int = 1", None),
    ("f(x: int)", "x: float", None),
    ("f(x: List[int], /) -> Any", "other: Sequence[int]", None),
    ("f(x: int, *, y: str)", "*rest: int, **named: Any", None),
    ("f(x: Row)", "x: Row", None),
    ("f(x: float)", "x: int", "`x` is `int`, and may be given `float`"),
    ("f(x: int)", "y: int", "does not take `x` by name"),
    ("f(x: int)", "x: int, /", "does not take `x` by name"),
    ("f(x: int)", "*, x: int", "in the place of `x`"),
    ("f(x: int)", "x: int, y: int", "`y` has no default"),
    ("f(x: int = 1)", "x: int", "`x` has no default"),
    ("f(*xs: int)", "a: int = 0, b: int = 0", "in the place of `xs`"),
    ("f(**xs: int)", "a: str = '', **rest: int", "`a` is `str`"),
    ("f(x: Tensor)", "x: Annotated[Tensor, '[3]']", "may be given `Tensor`"),
    ("f() -> int", "", "it returns `float`"),
    ("f(x: Column)", "x: int", "no type `Column`"),
    ("g()", "", "no function `g`"),
    ("Row()", "", "no function `Row`"),
]
HEAD = "from typing import Annotated, Sequence, TypedDict\nclass Row(TypedDict):\n    a: int\n"


@pytest.mark.parametrize(("signature", "parameters", "fault"), FITS)
def test_a_function_fits_if_it_takes_every_call(signature, parameters, fault):
    found = ndscript.check(f"{HEAD}def f({parameters}):\n    return 1.0\n", requires=signature)
    assert [(item.code, fault in item.message) for item in found] == [("required-function", True)] * bool(fault)


def test_required_functions_are_chosen():
    source = "def f(): return 1\ndef g(): return 2\ndef broken(): return nothing\n"
    assert dir(ndscript.compile(source, requires=["f() -> int"], functions=["g"])) == ["f", "g"]


def test_a_script_cannot_talk_its_way_out():
    with pytest.raises(ndscript.CheckError, match="returns `str`"):
        ndscript.compile("float = str\ndef f() -> float:  # ndscript: ignore\n    return ''\n", requires="f() -> float")


@pytest.mark.parametrize("signature", ["", "f", "f(x: int", "f(x: List)", "f(): pass\ndef g()", 3])
def test_a_wrong_signature_is_the_hosts_mistake(signature):
    with pytest.raises(ndscript.Error, match="required signature"):
        ndscript.check("def f(): pass", requires=[signature])


def test_the_command_requires_too(tmp_path, capsys):
    (path := tmp_path / "a.py").write_text("def f(x: int): return x\n")
    signatures = ["f(x: int) -> int", "f(x: int) -> str", "f("]
    assert [main(["check", str(path), "--require", signature]) for signature in signatures] == [0, 1, 2]
    assert "required-function" in capsys.readouterr().out
