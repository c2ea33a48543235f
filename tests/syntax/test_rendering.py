"""How diagnostics look."""

import re

import pytest

from ndscript.frontend.diagnostics import CheckError, Diagnostic, Label, concise, full
from ndscript.frontend.rendering import harmless
from ndscript.frontend.source import Source, Span


def find(source, text):
    number, line = next((number, line) for number, line in enumerate(source.lines, 1) if text in line)
    return Span(source, number, line.index(text), number, line.index(text) + len(text))


RESIZE = Source("resize.py", "def f(a):\n    if a:\n        scale = 1\n    else:\n        scale = 0.5\n")
MISMATCH = Diagnostic(
    "branch-type-mismatch",
    "`scale` has two types",
    Span(RESIZE, 5, 8, 5, 13),
    label="`float` here",
    related=[Label(find(RESIZE, "scale"), "`int` here")],
    help="write `1.0` on line 3",
)


def test_full():
    assert full(MISMATCH).split("\n") == [
        "error[branch-type-mismatch]: `scale` has two types",
        " --> resize.py:5:9",
        "  |",
        "3 |         scale = 1",
        "  |         ----- `int` here",
        "4 |     else:",
        "5 |         scale = 0.5",
        "  |         ^^^^^ `float` here",
        "  |",
        "help: write `1.0` on line 3",
    ]


def test_concise():
    assert concise(MISMATCH) == "resize.py:5:9: error[branch-type-mismatch]: `scale` has two types"


@pytest.mark.parametrize("render", [full, concise])
def test_colour_adds_nothing_else(render):
    coloured = render(MISMATCH, colour=True)
    assert coloured != re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(MISMATCH)


def test_distant_lines_other_files_and_built_in_files():
    main, other = Source("main.py", "a = b" + "\n" * 10 + "c"), Source("other.py", "d")
    built_in = Source("torch", "e", built_in=True)
    places = [find(other, "d"), find(main, "b"), find(main, "a"), find(built_in, "e")]
    related = [Label(span, span.text.upper()) for span in places]
    assert full(Diagnostic("code", "text", find(main, "c"), severity="warning", related=related)).split("\n") == [
        "warning[code]: text",
        "  --> main.py:11:1",
        "   |",
        " 1 | a = b",
        "   | - A",
        "   |     - B",
        "...",
        "11 | c",
        "   | ^",
        "   |",
        "  ::: other.py:1:1",
        "   |",
        " 1 | d",
        "   | - D",
        "   |",
    ]


@pytest.mark.parametrize(
    ("line", "marked", "shown", "underline"),
    [
        ("\tx = y", "y", "    x = y", "        ^"),
        ("平方 = 未定", "未定", "平方 = 未定", "       ^^^^"),
        ("e\u0301 = y", "y", "e\u0301 = y", "    ^"),
        ("'\x1b' + y", "y", "'\\x1b' + y", "         ^"),
        ("a" * 999 + "X" + "b" * 999, "X", f"...{'a' * 40}X{'b' * 119}...", " " * 43 + "^"),
        ("X" * 999, "X" * 999, "X" * 160 + "...", "^" * 160),
    ],
    ids=["tab", "wide", "accent", "escape", "long line", "long span"],
)
def test_the_underline_stands_under_the_span(line, marked, shown, underline):
    lines = full(Diagnostic("code", "text", find(Source("a.py", line), marked))).split("\n")
    assert lines[3:5] == [f"1 | {shown}", f"  | {underline}"]


def test_no_text_of_the_user_can_steer_a_terminal():
    nasty = "\x1b[2J\x07\x9b\u202e\u2028\ud800"
    span = Span(Source(f"{nasty}\n.py", nasty), 1, 0, 1, 2)
    diagnostic = Diagnostic("code", f"{nasty}\r\n", span, label=nasty, related=[Label(span, nasty)], help=nasty)
    assert full(diagnostic).replace("\n", "").isprintable()
    assert concise(diagnostic).isprintable()
    assert harmless("é\t\x1b\n", keep="\n") == "é\\t\\x1b\n"


def test_a_check_error_is_its_diagnostics_up_to_a_size():
    assert str(CheckError([MISMATCH] * 2)) == f"{full(MISMATCH)}\n\n{full(MISMATCH)}"
    huge = str(CheckError([Diagnostic("code", "x" * 10**6, MISMATCH.span)] * 10_000))
    assert len(huge) < 60_000
    assert re.search(r"\.\.\. and 99\d\d more$", huge)
