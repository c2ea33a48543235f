"""An optional package that is older than we need counts as absent."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import ndscript
from ndscript.runtime.core.extras import NEEDED

ROOT = Path(ndscript.__file__).parents[1]


def python(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)])}
    environment.pop("NDSCRIPT_NATIVE", None)
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "files",
    [
        {"pygls/__init__.py": "", "pygls-1.3.1.dist-info/METADATA": ""},
        {"pygls/__init__.py": "", "pygls-1.3.1-py3.11.egg-info": ""},
        {"pygls/__init__.py": "__version__ = '1.3.1'"},
    ],
)
def test_an_old_pygls_is_named(tmp_path, write, files):
    for name, text in files.items():
        write(name, text)
    done = python(tmp_path, "-m", "ndscript", "lsp")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "needs pygls 2.0 or later, but 1.3.1 is installed" in done.stderr


def test_the_bounds_are_those_of_the_extras():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    for package, (extra, oldest) in NEEDED.items():
        assert [wanted.partition(",")[0] for wanted in extras[extra]] == [f"{package}>={oldest}"]
