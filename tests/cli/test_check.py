"""`ndscript check`: which files it reads, and how it reports."""

import io
import json
import re
import sys
import threading
from urllib.parse import unquote

import pytest

from ndscript.cli import workers
from ndscript.unit import Findings

CLEAN = "def f(n: int) -> int:\n    return n\n"
FAULTY = "def g(n: int) -> int:\n    word = 'é'\n    return missing\n"


def findings(cli, *arguments):
    listed = json.loads(cli("check", *arguments, "--output-format", "json").out)
    return [(each["file"], each["line"], each["code"]) for each in listed]


def files(cli, *arguments):
    return [file for file, _, _ in findings(cli, *arguments)]


def test_status_and_summary(cli, write):
    assert cli("check", write("clean.py", CLEAN)) == (0, "", "Checked 1 file: no errors.\n")
    done = cli("check", "clean.py", write("faulty.py", FAULTY), "./faulty.py")
    assert (done.status, done.err) == (1, "Checked 2 files: 1 error.\n")
    assert " --> faulty.py:3:12\n" in done.out


@pytest.mark.parametrize(
    "content",
    [
        FAULTY.replace("\n", "\r\n"),
        FAULTY.replace("\n", "\r"),
        FAULTY.replace("    ", "\t"),
        FAULTY.rstrip(),
        FAULTY.encode("utf-8-sig"),
        ("# coding: latin-1\n" + FAULTY.replace(":\n    word = 'é'", ":  # é")).encode("latin-1"),
    ],
    ids=["crlf", "cr", "tabs", "no final line end", "byte order mark", "latin-1"],
)
def test_a_file_as_users_save_it(cli, write, content):
    assert findings(cli, write("résumé (1).py", content)) == [("résumé (1).py", 3, "undefined-name")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (FAULTY.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "NUL"),
        (FAULTY.encode("cp1252"), "UTF-8"),
        ("# coding: klingon\n", "klingon"),
        ("# coding: hex\n", "hex"),
        (b"#" * (2**24 + 1), "16 MiB"),
    ],
    ids=["missing", "utf-16", "utf-16 without a mark", "cp1252", "unknown encoding", "no text encoding", "too large"],
)
def test_an_unreadable_file_gets_one_line_and_hides_no_other(cli, write, content, cause):
    if content:
        write("bad.py", content)
    done = cli("check", "bad.py", write("faulty.py", FAULTY))
    assert done.status == 2
    assert "faulty.py:3" in done.out
    assert re.fullmatch(f"error: cannot read bad.py: .*{cause}.*\nChecked 1 file: 1 error, 1 path not .*\n", done.err)


def test_a_fault_of_the_checker_hides_no_other_file(cli, write, monkeypatch):
    examine = workers.examine
    monkeypatch.setattr(workers, "examine", lambda text, *rest: examine(text or 1 / 0, *rest))
    done = cli("check", write("empty.py", ""), write("faulty.py", FAULTY))
    assert done.status == 2
    assert "cannot check empty.py: internal error" in done.err
    assert "faulty.py:3" in done.out


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FAULTY.encode())))
    assert files(cli, "-", "--stdin-filename", "open.py") == ["open.py"]


def test_a_folder_is_checked_without_what_is_not_the_projects(cli, write):
    for name in ("b.py", "a/c.py", "notes.txt", ".hidden.py", ".git/d.py", "env/lib/e.py", "x/node_modules/f.py"):
        write(name, FAULTY)
    write("env/pyvenv.cfg", "")
    assert files(cli) == files(cli, ".", "--jobs", "2") == ["b.py", "a/c.py"]
    assert files(cli, "env/lib/e.py") == ["env/lib/e.py"]


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("exclude = ['a.py']", ["src/b.py"]),
        ("exclude = ['/a.py']", ["src/b.py", "src/old/a.py"]),
        ("exclude = ['old/']", ["a.py", "src/b.py"]),
        ("include = ['src/*.py']", ["src/b.py"]),
        ("include = ['src/**/*.py']", ["src/b.py", "src/old/a.py"]),
        ("include = ['src']\nexclude = ['src/old']", ["src/b.py"]),
        ("ignore = ['undefined-name']", []),
        ("decorated-only = true", []),
    ],
)
def test_settings(cli, write, setting, expected):
    for name in ("a.py", "src/b.py", "src/old/a.py"):
        write(name, FAULTY)
    write("pyproject.toml", f"[tool.ndscript]\n{setting}\n")
    assert files(cli, ".") == expected
    assert files(cli, "src") == [name for name in expected if name.startswith("src")]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("exlude = []", "no setting `exlude`"), ("ignore = 'a'", "list of strings"), ("ignore = [", "cannot read")],
)
def test_wrong_settings(cli, write, setting, cause):
    write("pyproject.toml", f"[tool.ndscript]\n{setting}\n")
    done = cli("check")
    assert done.status == 2
    assert cause in done.err


def test_only_what_is_decorated(cli, write):
    write("plain.py", FAULTY)
    write("scripted.py", f"import torch\n@torch.jit.script\n{FAULTY}")
    assert files(cli, "--decorated-only") == ["scripted.py"]


def test_a_function_is_missing_only_if_no_file_has_it(cli, write):
    names = write("clean.py", CLEAN), write("faulty.py", FAULTY)
    assert findings(cli, *names, "--function", "f") == []
    assert [code for _, _, code in findings(cli, *names, "--function", "h")] == ["undefined-function"]


def test_a_file_that_others_import_is_reported_once(cli, write):
    write("faulty.py", FAULTY)
    write("user.py", "from faulty import g\ndef h() -> int:\n    return g(1)\n")
    assert files(cli) == ["faulty.py"]


def test_colour(cli, write, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1;31m" in cli("check", write("faulty.py", FAULTY)).out
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in cli("check", "faulty.py").out


AWKWARD_NAME = "::notice::100%0A, #1.py"
AWKWARD = 'def f(x: Tensor) -> int:\n    return getattr(x, "50%0A\\n::notice::forged \x1b[2J")  # \x07\n'


@pytest.mark.parametrize("style", ["full", "concise", "json", "github", "sarif"])
def test_text_stays_text(cli, write, style):
    done = cli("check", write(AWKWARD_NAME, AWKWARD), "--output-format", style)
    assert done.status == 1
    assert done.out.replace("\n", "").isprintable()
    assert not re.search(r"(?m)^\s*::notice", done.out)


def test_github(cli, write):
    place = "file=%3A%3Anotice%3A%3A100%250A%2C #1.py,line=3,endLine=3,col=12,endColumn=19"
    out = cli("check", write(AWKWARD_NAME, FAULTY), "--output-format", "github").out
    assert out.startswith(f"::error title=ndscript (undefined-name),{place}::")
    assert out.count("\n") == 1


def test_sarif(cli, write):
    log = json.loads(cli("check", write(AWKWARD_NAME, FAULTY), "absent.py", "--output-format", "sarif").out)
    (run,) = log["runs"]
    (result,) = run["results"]
    place = result["locations"][0]["physicalLocation"]
    assert run["tool"]["driver"]["rules"] == [{"id": result["ruleId"]}]
    assert place["region"] == {"startLine": 3, "startColumn": 12, "endLine": 3, "endColumn": 19}
    assert re.fullmatch(r"[\w.%]+", place["artifactLocation"]["uri"])
    assert unquote(place["artifactLocation"]["uri"]) == AWKWARD_NAME
    assert not run["invocations"][0]["executionSuccessful"]


def test_progress_names_the_file_that_takes_long(cli, write, monkeypatch):
    named = threading.Event()

    def examine(text, name, *options):
        assert name == "a.py" or named.wait(30)
        return Findings([])

    monkeypatch.setattr("ndscript.cli.check.SECONDS_BETWEEN_PROGRESS", {False: 0.001})
    monkeypatch.setattr("ndscript.cli.workers.examine", examine)
    monkeypatch.setattr(sys.stderr, "write", lambda text: text == "Checking 2 of 2: b.py\n" and named.set())
    assert cli("check", write("a.py", CLEAN), write("b.py", CLEAN)).status == 0
    assert named.is_set()


PROGRAM = (
    "import sys\n\n\ndef main():\n    print(open(sys.argv[1]).read())\n\n\nif __name__ == '__main__':\n    main()\n"
)


@pytest.mark.parametrize(
    ("option", "status", "last"),
    [
        ("--jobs=1", 1, "try `--eager`."),
        ("--decorated-only", 0, "0 checked, 1 passed over."),
        ("--eager", 0, "1 checked, 0 passed over."),
    ],
)
def test_the_summary_of_an_ordinary_program(cli, write, option, status, last):
    finished = cli("check", write("program.py", PROGRAM), option)
    assert (finished.status, finished.err.rstrip().endswith(last)) == (status, True), finished.err
