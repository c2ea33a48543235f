"""The wheel holds all that the product needs: installed away from the checkout, it checks and runs a script."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPT = """
import torch.nn.functional as F

def main(n: int) -> float:
    return float(F.relu(torch.arange(n) - 1.5).sum())

def faulty() -> int:
    return missing
"""


def drop_links(checkout):
    """As git does where it makes none: each is a file with the name of its target."""
    for link in [path for path in checkout.rglob("*") if path.is_symlink()]:
        target = os.readlink(link)
        link.unlink()
        link.write_text(target)


@pytest.mark.parametrize("has_links", [True, False])
def test_the_installed_wheel_does_the_main_job(tmp_path, has_links):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, status=0, folder=tmp_path):
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    # From a copy, since building leaves files behind and picks up those of earlier builds.
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "venv")
    shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=leftovers)
    if not has_links:
        drop_links(tmp_path / "checkout")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "wheels", "checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "environment")
    programs = tmp_path / "environment" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "pip", "--python", "environment", "install", *tmp_path.glob("wheels/*.whl"))

    (tmp_path / "script.py").write_text(SCRIPT)
    # In its folder, the checkout hides what is installed.
    within = (programs / "python", "-m", "ndscript")
    assert run(*within, "run", tmp_path / "script.py", "4", folder=tmp_path / "checkout") == "2.0\n"
    assert "# error: assignment-type" in run(*within, "explain", "assignment-type", folder=tmp_path / "checkout")
    shutil.rmtree(tmp_path / "checkout")

    assert run(programs / "ndscript", "run", "script.py", "4") == "2.0\n"
    assert "script.py:8:12" in run(programs / "ndscript", "check", "script.py", status=1)

    (tmp_path / "newcomer").mkdir()
    run(programs / "python", ROOT / "tests" / "docs" / "ways_in.py", folder=tmp_path / "newcomer")

    (installed,) = tmp_path.glob("environment/**/site-packages/ndscript")
    for layer in ("grammar", "typesys", "frontend", "runtime"):
        sources = [path for path in (ROOT / layer).rglob("*.*") if "__pycache__" not in path.parts]
        wanted = [path.relative_to(ROOT) for path in sources if path.is_file() and not path.name.startswith(".")]
        assert [path for path in wanted if not (installed / path).exists()] == []
    stubs = [path.relative_to(ROOT / "ndscript") for path in (ROOT / "ndscript").rglob("*.pyi")]
    assert {path.relative_to(installed) for path in installed.rglob("*.pyi")} == set(stubs) != set()
