"""A constructor, or the top of a file, reaches nothing outside and stops at its limits."""

from textwrap import indent

import pytest

import ndscript
from ndscript.frontend.evaluator.protocols import EvaluationError
from ndscript.frontend.evaluator.values import Unknown

IMPORTS = "import copy, enum, functools, importlib, itertools, math, operator, os, re, sys, typing, torch\n"
IMPORTS += "import numpy as np\nfrom pathlib import Path\ndef helper():\n    pass\n"
TOUCH = "open('marker', 'w').close()"
OUT_OF_REACH = [
    TOUCH,
    f'eval("{TOUCH}")',
    f'exec("{TOUCH}")',
    "__import__('os').mkdir('marker')",
    "__builtins__",
    "globals()['__builtins__']",
    "os.mkdir('marker')",
    "os.environ['PATH']",
    "os.getenv('PATH')",
    "Path('marker').touch()",
    "importlib.import_module('os').mkdir('marker')",
    "sys.modules['os'].mkdir('marker')",
    "typing.sys.getrecursionlimit()",
    "enum.bltns.open('marker', 'w')",
    "math.__loader__",
    "torch.os.mkdir('marker')",
    "torch.save(torch.ones(1), 'marker')",
    "np.save('marker', np.ones(1))",
    "np.ones(1).tofile('marker')",
    "np.ones(1).ctypes()",
    "().__class__.__base__",
    "object.__subclasses__()",
    "[1].__reduce__()",
    "helper.__globals__",
    "helper.__code__",
    "len.__self__",
    "[].append.__func__.function",
    "(n for n in ()).gi_frame",
    "ValueError().__traceback__",
    "getattr(helper, '__glo' + 'bals__')",
    "operator.attrgetter('__class__.__mro__')(1)",
    "'{0.__globals__}'.format(helper)",
    "functools.partial(open, 'marker', 'w')()",
]
RUNAWAYS = [
    "while True:\n    pass",
    "while True:\n    try:\n        while True:\n            pass\n    except BaseException:\n        pass",
    "def again():\n    return again()\nagain()",
    "class Deep:\n    def __getattr__(self, name):\n        return self.other\nDeep().other",
    "sum(itertools.count())",
    "list(range(10 ** 12))",
    "-1.5 in range(10 ** 12)",
    "[0] * 10 ** 10",
    "9 ** 9 ** 9",
    "1 << 10 ** 10",
    "math.factorial(10 ** 7)",
    "'a'.ljust(10 ** 10)",
    "f'{1:{10 ** 10}}'",
    "'%9999999999d' % 1",
    "('a' * 9999).replace('a', 'b' * 9999)",
    "text = 'a'\nwhile True:\n    text += text",
    "pair = ()\nfor _ in range(35):\n    pair = (pair, pair)\nhash(pair)",
    "pair = ()\nfor _ in range(35):\n    pair = (pair, pair)\nrepr(pair)",
    "a = b = ()\nfor _ in range(35):\n    a, b = [a, a], [b, b]\na == b",
    "nested = []\nfor _ in range(2000):\n    nested = [nested]\ncopy.deepcopy(nested)",
    "items = [1]\nfor _ in range(2000):\n    items = enumerate(items)\nlist(items)",
    "bounds = None\nwhile True:\n    bounds = slice(bounds)",
    "re.match('(a+)+b', 'a' * 60)",
    "list(itertools.product(range(9), repeat=10 ** 9))",
]
LIMITS = ndscript.Limits(steps=50_000)


def constructor(body):
    return (
        f"{IMPORTS}class Net(torch.nn.Module):\n    def __init__(self):\n        super().__init__()\n"
        f"{indent(body, ' ' * 8)}\n    def forward(self, x):\n        return x\n"
    )


@pytest.mark.parametrize("expression", OUT_OF_REACH)
def test_out_of_reach(expression, evaluate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert isinstance(evaluate(f"{IMPORTS}result = {expression}\n"), Unknown)
    with pytest.raises(ndscript.Error):
        ndscript.compile(constructor(f"if {expression}:\n    pass"), functions=["Net"]).Net()
    assert not list(tmp_path.iterdir())


def test_an_ordinary_constructor_is_within_reach_and_limits():
    text = constructor("self.size = sum(itertools.islice(itertools.count(), 5))")
    assert ndscript.compile(text, functions=["Net"], limits=LIMITS).Net().size == 10


def test_a_file_learns_only_that_a_variable_is_not_set(evaluate, tmp_path, monkeypatch):
    text = "import os\nresult = os.environ.get('SWITCH', 'off')\n"
    monkeypatch.delenv("SWITCH", raising=False)
    assert evaluate(text, path=tmp_path / "model.py") == "off"
    assert isinstance(evaluate(text), Unknown)
    monkeypatch.setenv("SWITCH", "on")
    assert isinstance(evaluate(text, path=tmp_path / "model.py"), Unknown)


@pytest.mark.parametrize("body", RUNAWAYS)
def test_a_runaway_is_stopped(body, evaluate):
    at_top = f"{IMPORTS}if True:\n{indent(body, '    ')}\n    result = 1\n"
    for text, expression in ((constructor(body), "Net()"), (at_top, "result")):
        with pytest.raises(EvaluationError) as caught:
            evaluate(text, expression, limits=LIMITS)
        assert (caught.value.diagnostic.code, caught.value.is_certain) == ("too-complex", False)


@pytest.mark.parametrize(
    ("body", "limits", "reason"),
    [
        ("self.weight = torch.zeros(10_000, 10_000)", ndscript.Limits(memory=1 << 20), "memory"),
        ("while True:\n    pass", ndscript.Limits(seconds=0.01), "too long"),
    ],
)
def test_the_limits_of_the_host_hold_in_a_build(body, limits, reason, evaluate):
    with pytest.raises(EvaluationError) as caught:
        evaluate(constructor(body), "Net()", is_building=True, limits=limits)
    assert reason in caught.value.diagnostic.message
