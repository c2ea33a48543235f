"""Reads the cases in `cases/*.md`: a heading that states a rule, a script, and what its `main()` returns and prints.

A line that ends in `# error: CODE` or `# warning: CODE` must get that diagnostic, and any other diagnostic fails the
case. `# raises: TEXT` marks the line where the run must fail. The results of the `beyond` cases are Python's; the
others are torch.jit's, unless the heading says that we differ.
"""

import contextlib
import io
import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import ndscript

MARKER = re.compile(r"  # (error|warning|raises)(?:: (.*))?$", re.MULTILINE)


class Case(NamedTuple):
    title: str
    script: str
    result: str | None
    output: str

    @property
    def source(self):
        return MARKER.sub("", self.script)

    @property
    def functions(self):
        return ["main"] if re.search(r"^def main\b", self.script, re.MULTILINE) else None

    def marks(self, *kinds):
        found = ((number, MARKER.search(line)) for number, line in enumerate(self.script.split("\n"), 1))
        return [(number, mark[1], mark[2] or "") for number, mark in found if mark and mark[1] in kinds]


def cases():
    for path in sorted(Path(__file__).with_name("cases").glob("*.md")):
        for section in re.split(r"^## ", path.read_text(encoding="utf-8"), flags=re.MULTILINE)[1:]:
            blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", section, re.MULTILINE | re.DOTALL))
            title = f"{path.stem}: {section.splitlines()[0]}"
            yield Case(title, blocks["python"], blocks.get("result"), blocks.get("output", ""))


def expected_value(text):
    def tensor(dtype, shape, items):
        return np.array(items, dtype).reshape(shape)

    return eval(text, {"tensor": tensor, "inf": math.inf, "nan": math.nan})


def assert_same(got, want):
    """Strict about types: `1`, `1.0`, `True` and a numpy scalar all differ."""
    assert (tuple if isinstance(got, tuple) else type(got)) is type(want), f"{got!r} is no {type(want).__name__}"
    if isinstance(want, np.ndarray):
        np.testing.assert_allclose(got, want, rtol=2e-3 if want.dtype == np.float16 else 1e-5, strict=True)
    elif isinstance(want, dict):
        assert_same(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        assert got == (pytest.approx(want, rel=1e-9, nan_ok=True) if isinstance(want, float | complex) else want)


def judge(case, **options):
    """`options` are those of `ndscript.compile`."""
    marks = case.marks("error", "warning")
    wanted = {(line, severity, code) for line, severity, codes in marks for code in codes.split(", ")}
    found = ndscript.check(case.source, "case.py", functions=case.functions)
    assert {(item.line, item.severity, item.code) for item in found} == wanted, found
    if case.marks("error"):
        with pytest.raises(ndscript.CheckError):
            ndscript.compile(case.source, "case.py", functions=case.functions, **options)
        return
    main = ndscript.compile(case.source, "case.py", functions=case.functions, **options).main
    for line, _, text in case.marks("raises"):
        with pytest.raises(ndscript.RunError, match=rf"(?s){re.escape(text)}.*case\.py:{line}\b"):
            main()
        return
    for _ in range(2):
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(action="ignore"):
            warnings.simplefilter("error", SyntaxWarning)  # Python's compiler must have no quarrel with our code.
            assert_same(main(), expected_value(case.result))
        assert printed.getvalue() == case.output
