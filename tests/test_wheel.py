"""The wheel holds all that the product needs: installed away from the checkout, it checks and runs a script."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import torch.nn.functional as F

def main(n: int) -> float:
    return float(F.relu(torch.arange(n) - 1.5).sum())

def faulty() -> int:
    return missing
"""


def test_the_installed_wheel_does_the_main_job(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    # From a copy, since building leaves files behind and picks up those of earlier builds.
    leftovers = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "venv")
    shutil.copytree(ROOT, tmp_path / "checkout", symlinks=True, ignore=leftovers)
    run(sys.executable, "-m", "build", "--wheel", "--outdir", "wheels", "checkout")
    shutil.rmtree(tmp_path / "checkout")
    run(sys.executable, "-m", "venv", "--without-pip", "environment")
    programs = tmp_path / "environment" / ("Scripts" if os.name == "nt" else "bin")
    run(sys.executable, "-m", "pip", "--python", "environment", "install", *tmp_path.glob("wheels/*.whl"))

    (tmp_path / "script.py").write_text(SCRIPT)
    assert run(programs / "ndscript", "run", "script.py", "4") == "2.0\n"
    assert "script.py:8:12" in run(programs / "ndscript", "check", "script.py", status=1)

    (installed,) = tmp_path.glob("environment/**/site-packages/ndscript")
    for layer in ("grammar", "typesys", "frontend", "runtime"):
        sources = [path for path in (ROOT / layer).rglob("*.*") if "__pycache__" not in path.parts]
        wanted = [path.relative_to(ROOT) for path in sources if path.is_file() and not path.name.startswith(".")]
        assert [path for path in wanted if not (installed / path).exists()] == []
