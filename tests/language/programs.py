"""Draws well-typed programs whose meaning is the same in a script and in Python."""

import re

INT, FLOAT, BOOL, STR = "int", "float", "bool", "str"
LIST, DICT, SET, PAIR, MAYBE, BOX = "List[int]", "Dict[str, int]", "Set[int]", "Tuple[int, str]", "Optional[int]", "Box"
TYPES = (INT, FLOAT, BOOL, STR, LIST, DICT, SET, PAIR, MAYBE, BOX)
PRELUDE = """\
from dataclasses import dataclass
from typing import Dict, List, Optional, Set, Tuple


@dataclass
class Box:
    n: int
    spare: Optional[int] = None

    def bump(self, by: int = 1) -> int:
        self.n = (self.n + by) % 97
        return self.n


def note(log: List[int], n: int) -> int:
    log.append(n)
    return n


def depth(n: int) -> int:
    return 0 if n % 5 == 0 else 1 + depth(n % 5 - 1)

"""
LITERALS = {
    INT: ["0", "1", "7", "(-3)"],
    FLOAT: ["0.5", "(-2.0)"],
    BOOL: ["True", "False"],
    STR: ["''", "'a'", "'b c'"],
    LIST: ["[1]", "[3, 0, 2]"],
    DICT: ["{'a': 1}"],
    SET: ["{1, 7}"],
    PAIR: ["(1, 'a')"],
    MAYBE: ["{'a': 1}.get('a')", "{'a': 1}.get('b')"],
    BOX: ["Box(2)"],
}
# `<int>` is an expression of that type, `<int k>` one that may use the int `k`, and `<=int>` a variable.
EXPRESSIONS = {
    INT: [
        "((<int> + <int>) % 1009)",
        "((<int> * <int> - <int>) % 1009)",
        "(<int> // (<int> % 5 + 1))",
        "(<int> ^ <int>)",
        "(-<int>)",
        "(<int> or <int>)",
        "(<Optional[int]> or <int>)",
        "(<int> if <bool> else <int>)",
        "min(<int>, <int>)",
        "len(<str>)",
        "sum(<int k> for k in <List[int]>[:4])",
        "max(<List[int]>, default=<int>)",
        "<Dict[str, int]>.get(<str>, <int>)",
        "<Tuple[int, str]>[0]",
        "<Box>.bump(by=<int>)",
        "<Box>.n",
        "note(log, <int>)",
        "note(n=<int>, log=log)",
        "depth(<int>)",
        "(<List[int]> + [1])[-1]",
    ],
    FLOAT: ["((<float> + <int>) % 50.0)", "(<int> / 4)", "abs(<float>)", "(<float> * 0.5)"],
    BOOL: [
        "(<int> < <int>)",
        "(<int> <= <int> < <int>)",
        "(<float> >= <int>)",
        "(not <bool>)",
        "(<bool> and <bool>)",
        "(<bool> or <bool>)",
        "(<int> in <List[int]>)",
        "(<str> in <Dict[str, int]>)",
        "(<Optional[int]> is None)",
        "(<Tuple[int, str]> < <Tuple[int, str]>)",
        "any(<bool k> for k in <List[int]>[:4])",
        "(<Box> == <Box>)",
    ],
    STR: [
        "(<str> + <str>)[:9]",
        "str(<int>)",
        "<str>.upper()",
        "'{:>4}|{}'.format(<int>, <List[int]>[:2])",
        "<str>[::-1]",
    ],
    LIST: [
        "[<int>, <int>]",
        "[*<List[int]>[:3], <int>]",
        "<List[int]>[<int> % 3 :]",
        "[<int k> for k in range(<int> % 4) if <bool k>]",
        "sorted(<Set[int]>)",
        "sorted(<List[int]>[:5], key=lambda k: k % 3)",
    ],
    DICT: [
        "{<str>: <int>, 'k': <int>}",
        "{str(k): <int k> for k in <List[int]>[:3]}",
        "{**<Dict[str, int]>, 'z': <int>}",
    ],
    SET: ["{<int>, <int>}", "(<Set[int]> & <Set[int]>)", "set(<List[int]>)"],
    PAIR: ["(<int>, <str>)"],
    MAYBE: ["(<int> if <bool> else None)", "<Dict[str, int]>.get(<str>)", "<Box>.spare"],
    BOX: ["Box(<int>, <Optional[int]>)", "Box(n=<int>)"],
}
# `...` is a block, and `... k` one that may use the int `k`.
STATEMENTS = [
    "<=int> = <int>",
    "<=int> %= <int> % 7 + 1",
    "<=int>, <=str> = <Tuple[int, str]>",
    "<=int>, <=int> = <int>, <int>",
    "<=List[int]>.append(<int>)",
    "<=List[int]>[:1] = <List[int]>[:3]",
    "<=Dict[str, int]>[<str>] = <int>",
    "<=Set[int]>.add(<int>)",
    "<=Box>.spare = <Optional[int]>",
    "<=Optional[int]> = <int>",
    "<=Optional[int]> = None",
    "note(log, <int>)",
    "if <bool>:\n    ...",
    "if <bool>:\n    ...\nelif <bool>:\n    ...\nelse:\n    ...",
    "if (k := <Optional[int]>) is not None:\n    ... k",
    "for k in range(<int> % 3):\n    ... k",
    "for k in <List[int]>[:3]:\n    if <bool k>:\n        break\n    ... k\nelse:\n    ...",
    "for k, _ in enumerate(<str>[:3]):\n    if <bool k>:\n        continue\n    ... k",
    "k = 0\nwhile k < 2 and <bool k>:\n    k += 1\n    ... k",
    "try:\n    ...\n    note(log, <List[int]>[<int>])\nexcept IndexError:\n    ...\nfinally:\n    ...",
    "try:\n    assert <bool>, <str>\nexcept AssertionError as error:\n    note(log, len(str(error)))\nelse:\n    ...",
    "match <List[int]>[:3]:\n    case [0]:\n        ...\n    case [k, *_] if <bool k>:\n        ... k",
]


class Drawer:
    def __init__(self, random):
        self.random = random
        self.variables = {kind: [f"v{index}_{copy}" for copy in range(2)] for index, kind in enumerate(TYPES)}
        self.count = 0

    def filled(self, template, depth, ints):
        self.count += 1
        local = f"k{self.count}"

        def fill(hole):
            if hole[0] == "k":
                return local
            if hole[1]:
                return self.random.choice(self.variables[hole[2]])
            return self.expression(hole[2], depth - 1, [*ints, local] if hole[3] else ints)

        kinds = "|".join(map(re.escape, TYPES))
        return re.sub(rf"<(=?)({kinds})( k)?>|(?<!')\bk\b", fill, template), local

    def expression(self, kind, depth, ints):
        if depth <= 0 or self.random.random() < 0.2:
            return self.random.choice([*LITERALS[kind], *self.variables[kind] * 2, *(ints * 2 if kind == INT else [])])
        return self.filled(self.random.choice(EXPRESSIONS[kind]), depth, ints)[0]

    def block(self, depth, ints):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.choice(TYPES)
            choices = [f"<={kind}> = <{kind}>", *(text for text in STATEMENTS if depth or "..." not in text)]
            text, local = self.filled(self.random.choice(choices), 3, ints)
            for line in text.split("\n"):
                indent, dots, name = line.partition("...")
                inner = self.block(depth - 1, [*ints, local] if name else ints) if dots else None
                lines += [indent + item for item in inner] if inner else [line]
        return lines


def program(random):
    drawer = Drawer(random)
    declared = [(name, kind) for kind, names in drawer.variables.items() for name in names]
    lines = ["log: List[int] = []", *(f"{name}: {kind} = {random.choice(LITERALS[kind])}" for name, kind in declared)]
    lines += [*drawer.block(2, []), *drawer.block(2, [])]
    shown = [f"repr({name})" if kind == BOX else f"sorted({name})" if kind == SET else name for name, kind in declared]
    return (
        PRELUDE + "\ndef main():\n" + "".join(f"    {line}\n" for line in [*lines, f"return log, {', '.join(shown)}"])
    )
