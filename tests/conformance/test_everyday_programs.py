"""Torch fails on the lines that `tests/eager/everyday.md` marks, and on no others."""

import runpy
import sys
import traceback

import pytest

from tests.eager.everyday import PROGRAMS


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.title)
def test_label(program, tmp_path, monkeypatch):
    path, lines = str(program.write(tmp_path)), []
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "argv", [path])
    try:
        runpy.run_path(path, run_name="__main__")
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    assert set(lines[-1:]) == program.lines()
