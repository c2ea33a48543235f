"""Follows the README's first screen to the letter, on a newcomer's files, in the current folder: `python ways_in.py`.

It uses whichever ndscript its interpreter finds, so that the wheel's test can run it too.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import ndscript

ROOT = Path(__file__).parents[2]
DATA = Path(__file__).with_name("data")
FIRST_SCREEN = (ROOT / "README.md").read_text(encoding="utf-8").partition("\n## ")[0]


def follow(start, *options, status=0):
    """Runs the README's one command that starts so."""
    (line,) = [line for line in FIRST_SCREEN.splitlines() if line.startswith(start)]
    command = [sys.executable, "-m", *shlex.split(line, comments=True), *options]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr if status else done.stdout


def expect_result(start, x, expected):
    np.save("x.npy", np.float32(x))
    np.testing.assert_allclose(json.loads(follow(start, "--output-format", "json")), expected, rtol=1e-5)


def run_saved_models():
    shutil.copy(ROOT / "examples" / "smoother.pt", "model.pt")
    expect_result("ndscript run model.pt ", [2, 6], [2])
    shutil.copy(ROOT / "examples" / "layers.pt2", "model.pt2")
    expect_result("ndscript run model.pt2 ", [[1, 0]], [[7.5, -7.5]])


def run_source_with_a_checkpoint():
    shutil.copy(DATA / "model.py", ".")
    shutil.copy(DATA / "checkpoint.pt", ".")
    printed_under_torch = [[-1.1121363639831543, -1.3165630102157593, -0.9085971117019653]]
    expect_result("ndscript run model.py ", np.ones((1, 1, 8, 8)), printed_under_torch)
    assert "as in `Net(64)`" in follow("ndscript run model.py ", "--instance", "Net", status=1)
    shutil.copy(DATA / "checkpoint.pt", "model.pt")
    assert "--weights PATH" in follow("ndscript run model.pt ", status=2)


def check_a_repository():
    shutil.copy(DATA / "model.py", ".")
    assert follow("ndscript check ") == ""
    Path("predict.py").write_text("import torch\nfrom model import Net\n\nNet()(torch.randn(2, 3, 8, 8))\n")
    assert "predict.py:4:1" in follow("ndscript check ", status=1)


def host_scripts():
    (app,) = re.findall(r"(?ms)^```python\n(.*?)^```", FIRST_SCREEN)
    exec(app, {})
    for written, instead, refusal in [
        ("def score", "def rate", ndscript.CheckError),
        ("/ 100", "/ float(torch.ones(10**9).sum())", ndscript.LimitError),
    ]:
        try:
            exec(app.replace(written, instead), {})
        except refusal:
            continue
        sys.exit(f"`{instead}` raised no {refusal.__name__}")


if __name__ == "__main__":
    run_saved_models()
    run_source_with_a_checkpoint()
    check_a_repository()
    host_scripts()
