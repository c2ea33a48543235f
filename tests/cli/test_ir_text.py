"""`ndscript inspect --ir` writes statements and expressions much as Python does."""

import ndscript
from ndscript.frontend.ir_text import program_text
from ndscript.unit import program_of

SCRIPT = """
from enum import Enum

class Colour(Enum):
    RED = 1

class Guard:
    def __init__(self):
        self.depth = 0
    def __enter__(self) -> int:
        return self.depth
    def __exit__(self, a: Any, b: Any, c: Any):
        pass

def f(x: Tensor, pair: Tuple[int, str], limit: Optional[int] = None) -> int:
    first, *rest = [1, *([2] * 3)]
    x[0, ...] = {"a": pair[0]}["a"]
    add = lambda: first + 1
    colour = Colour.RED
    lazy = (n for n in rest)
    with Guard() as depth:
        while depth < 3 and first > 0:
            if limit is None:
                break
            elif limit > 1:
                continue
            depth += limit
    try:
        return add() if first else sum(n for n in rest)
    except ValueError as error:
        raise RuntimeError("no") from error
    finally:
        print([n for n in rest])
"""


def test_statements_and_expressions():
    text = program_text(program_of(ndscript.compile(SCRIPT)))
    for expected in (
        "def f(x: Tensor, pair: Tuple[int, str], limit: Optional[int] = None) -> int:\n",
        "\n    (first, *rest): List[int] = List[int](1, *aten::mul.left_t(List[int](2), 3))\n",
        "\n    x[0, ...] = ",
        "Dict[str, int]('a': pair.0)",
        "colour: Colour = Colour.RED\n",
        "\n        while (aten::lt.int(depth, 3) and aten::gt.int(first, 0)):\n",
        "\n            if isinstance(limit, None):\n                break\n            elif ",
        "\n    except ValueError as error:\n        raise new RuntimeError('no') from error\n    finally:\n",
        "yield n\n",
        "self.depth = 0\n",
    ):
        assert expected in text
