"""The examples in the README and the manual do what the pages say. `page_runner.py` has the conventions."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def run_page(page, folder):
    return run_helper("page_runner.py", page, folder=folder)


def run_helper(name, *arguments, folder):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", "NO_COLOR": "1", "COLUMNS": "120"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # A page starts many processes, each of which would compile us.
    command = [sys.executable, Path(__file__).with_name(name), *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(page, tmp_path):
    if (ROOT / "examples").is_dir():
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_ways_in_on_the_first_screen(tmp_path):
    done = run_helper("ways_in.py", folder=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def prose_of(page):
    return re.sub(r"(?ms)^ *(`{3,}).*?^ *\1$", "", page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    ("template", "right", "wrong"),
    [
        ("```python\nassert 1 + 1 == {}\n```\n", 2, 3),
        ("```python\nprint(1 + 1)\n```\n```text output\n{}\n```\n", 2, 3),
        ("```python\nx = 2\n```\n```pycon\n>>> x\n{}\n```\n", 2, 3),
        ('```text title="two"\n2\n```\n```console\n$ cat two; false\n2\n$ echo $?\n{}\n```\n', 1, 0),
    ],
)
def test_a_wrong_example_fails(template, right, wrong, tmp_path):
    page = tmp_path / "page.md"
    for value, status in ((right, 0), (wrong, 1)):
        page.write_text(template.format(value))
        assert run_page(page, tmp_path).returncode == status
