"""The top of a file runs nothing, ends, and costs nothing where it is plain."""

import subprocess
import sys

import numpy as np
import pytest

import ndscript

WEIGHTS = np.ones(2, np.float32)


@pytest.mark.parametrize(
    "top",
    [
        "VALUE = open('touched', 'w').write('x')",
        "import os\nVALUE = os.mkdir('touched') or 1",
        "VALUE = eval(\"open('touched', 'w').write('x')\")",
        "import numpy as np\nVALUE = np.save('touched', np.ones(1)) or 1",
        "VALUE = len(().__class__.__base__.__subclasses__())",
        "def again(n):\n    return again(n + 1)\nVALUE = again(0)",
        "VALUE = 9 ** 9 ** 9 ** 9",
        "VALUE = len('ab' * 5_000_000_000)",
        "VALUE = torch.ones(100_000, 100_000)",
        "V0 = [0, 0]\n" + "".join(f"V{n + 1} = [V{n}, V{n}, V{n}, V{n}]\n" for n in range(30)) + "VALUE = V30",
    ],
    ids=lambda top: top[:40],
)
def test_what_reaches_out_or_runs_away_is_no_constant(top, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = ndscript.check(f"{top}\ndef main():\n    return VALUE\n", functions=["main"])
    assert [item.code for item in found] == ["not-constant"]
    assert not list(tmp_path.iterdir())


def test_plain_constants_need_no_evaluator():
    script = "import torch.nn.functional as F\nTURN = 2 * math.pi\nMOST = 2 ** 31 - 1\n"
    script += "def f(x, low: float = float('-inf')):\n    return F.gelu(x) * TURN + MOST"
    program = (
        f"import ndscript, sys; ndscript.compile({script!r})\n"
        "assert not [name for name in sys.modules if 'evaluator' in name]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_running_program_gives_its_own_tensors_and_numbers():
    count = int(WEIGHTS.sum())

    @ndscript.script
    def weighted(x, times: int = max(count, 1) + 1):
        return (x + WEIGHTS) * times

    assert weighted(np.zeros(2, np.float32)).tolist() == [3, 3]
