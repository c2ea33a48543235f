"""`ndscript run` and `ndscript inspect`, and what all commands share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ndscript

SCRIPT = """
class Pair(NamedTuple):
    values: Tensor
    count: int

def main(n: int, scale: float = 2.0, name: str = "") -> float:
    if name != "":
        print(name)
    assert n != 13, "unlucky"
    return n * scale

def nested(x: Tensor) -> Tuple[Pair, Dict[str, List[int]], Optional[int]]:
    return Pair(x + 1, 2), {"sizes": [3, 4]}, None
"""


@pytest.fixture(autouse=True)
def script(cli, write):
    write("script.py", SCRIPT)
    np.save("x.npy", np.float32([1, 2]))


@pytest.mark.parametrize(
    ("arguments", "out"),
    [
        (["3"], "6.0\n"),
        (["-3", "-1e-1", "--function", "main"], f"{-3 * -0.1}\n"),
        (["--function", "main", "scale=0.5", "n=3"], "1.5\n"),
        (["--", "-3"], "-6.0\n"),
        (["1", "name='a=b.npy\\x1b'"], "a=b.npy\x1b\n2.0\n"),
        (["x=x.npy", "--function", "nested"], "[2., 3.]"),
    ],
)
def test_arguments(cli, arguments, out):
    done = cli("run", "script.py", *arguments)
    assert (done.status, done.err) == (0, "")
    assert out in done.out


def test_a_script_cannot_steer_a_terminal(cli, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert cli("run", "script.py", "1", "name='\\x1b[2J'").out == "\\x1b[2J\n2.0\n"


def test_saving_a_result(cli):
    assert cli("run", "script.py", "x.npy", "--function", "nested", "--out", "out.npz") == (0, "", "")
    with np.load("out.npz") as file:
        saved = {name: array.tolist() for name, array in file.items()}
    assert saved == {"result.0.values": [2, 3], "result.0.count": 2, "result.1.sizes": [3, 4]}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "missing a required argument: 'n'"),
        (["1", "m=2"], "'m'"),
        (["n=1", "n=2"], "twice"),
        (["'one'"], "`n`"),
        (["print(1)"], "neither a Python literal"),
        (["--function", "absent"], "no function `absent`"),
        (["absent.npy"], "absent.npy"),
        (["cut.npy"], "cut.npy"),
        (["objects.npy"], "objects.npy"),
        (["1", "--out", "script.py"], "must end in .npz"),
        (["1", "--out", "absent/out.npz"], "not a folder"),
        (["1", "--frobnicate"], "--frobnicate"),
    ],
)
def test_an_unusable_call_gets_one_line(cli, write, arguments, cause):
    write("cut.npy", Path("x.npy").read_bytes()[:-5])
    np.save("objects.npy", np.array([{}]))
    done = cli("run", "script.py", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err


def test_a_failed_run(cli):
    done = cli("run", "script.py", "13")
    assert done.status == 1
    assert "unlucky" in done.err
    assert "script.py:9" in done.err


@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_script_that_does_not_check(cli, write, command):
    done = cli(command, write("faulty.py", "def main() -> int:\n    return missing\n"))
    assert (done.status, done.out) == (1, "")
    assert "error[undefined-name]" in done.err


def test_inspect(cli, write):
    assert cli("inspect", "script.py").out.split("\n")[:4] == [
        "class Pair",
        "    values: Tensor",
        "    count: int",
        "def main(n: int, scale: float = 2.0, name: str = '') -> float",
    ]
    write("kinds.py", "def f(a: int, /, b, *, c: int = 1):\n    return [a]\n")
    assert cli("inspect", "kinds.py").out == "def f(a: int, /, b: Tensor, *, c: int = 1) -> List[int]\n"
    assert "aten::add.Scalar(x, 1, 1)" in cli("inspect", "script.py", "--ir").out
    compile(cli("inspect", "script.py", "--python").out, "generated", "exec")


def test_help_and_version(cli, capsys):
    assert cli("--version").out == f"ndscript {ndscript.__version__}\n"
    assert cli().status == cli("frobnicate").status == 2
    for command in ([], ["check"], ["run"], ["inspect"]):
        with pytest.raises(SystemExit, match="0"):
            cli(*command, "--help")
        assert capsys.readouterr().out.startswith(" ".join(["usage: ndscript", *command]))


def as_process(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(ndscript.__file__).parents[1]), "PYTHONIOENCODING": "ascii"}
    return subprocess.run([sys.executable, "-m", "ndscript", *arguments], env=environment, **options)


def test_a_console_that_is_not_utf8():
    assert as_process("run", "script.py", "1", "name='\\xe9'", capture_output=True).stdout == b"\\xe9\n2.0\n"


def test_a_closed_pipe_ends_the_command_quietly():
    reading, writing = os.pipe()
    os.close(reading)
    done = as_process("inspect", "script.py", stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (2, b"")


def test_a_write_that_fails_leaves_the_earlier_file(write):
    resource = pytest.importorskip("resource")
    write("large.py", "def main():\n    return torch.ones(100_000)\n")
    write("out.npz", "earlier")
    before = sorted(os.listdir())
    done = as_process(
        *("run", "large.py", "--out", "out.npz"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536)),
        capture_output=True,
    )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"cannot write out.npz" in done.stderr
    assert (Path("out.npz").read_text(), sorted(os.listdir())) == ("earlier", before)


def test_a_result_is_written_through_a_link_and_keeps_the_permissions(cli, write):
    os.chmod(write("kept/real.npz", "earlier"), 0o600)
    os.symlink("kept/real.npz", "out.npz")
    assert cli("run", "script.py", "1", "--out", "out.npz").status == 0
    assert (np.load("kept/real.npz")["result"], os.stat("kept/real.npz").st_mode & 0o777) == (2.0, 0o600)
