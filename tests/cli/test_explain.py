import sys

import pytest


def test_every_listed_code_is_explained_in_plain_text(cli):
    codes = cli("explain").out.split()
    assert "shape-mismatch" in codes
    for code in codes:
        done = cli("explain", code)
        assert (done.status, done.out.partition("\n")[0]) == (0, code)
        assert len(done.out.splitlines()) > 2
        assert "```" not in done.out


def test_a_code_may_be_copied_from_a_message(cli):
    assert cli("explain", "error[shape-mismatch]:") == cli("explain", "shape-mismatch")


@pytest.mark.parametrize(("code", "advice"), [("shape-mismach", "did you mean `shape-mismatch`"), ("?", "lists them")])
def test_an_unknown_code_is_refused(cli, code, advice):
    done = cli("explain", code)
    assert (done.status, done.out) == (2, "")
    assert advice in done.err


def test_the_server_names_the_extra_that_it_needs(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    done = cli("lsp")
    assert done.status == 2
    assert "`lsp` extra" in done.err
