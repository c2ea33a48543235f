"""Random programs in which tensors are viewed, written in place, kept in lists and objects, and passed to functions."""

import random

import numpy as np

from tests.optimiser.comparing import HEADER

PRELUDE = """
class Box:
    def __init__(self, held: Tensor):
        self.held = held
        self.count = 0

    def swap(self, other: Tensor) -> Tensor:
        old = self.held
        self.held = other
        self.count += 1
        return old


def bump(x: Tensor, by: int) -> Tensor:
    if by > 2:
        return x
    x.add_(by)
    return x * 2


def first_large(xs: List[Tensor], otherwise: Tensor) -> Tensor:
    for x in xs:
        if bool(x.sum() > 3):
            return x
    return otherwise


def pair(x: Tensor, y: Optional[Tensor] = None) -> Tuple[Tensor, Tensor]:
    if y is None:
        y = x
    return y, x


def keep(xs: List[Tensor], x: Tensor) -> int:
    xs.append(x)
    return len(xs)

"""
# By kind: matrices, vectors, tensors without dimensions, ints and floats. `<m>` is any expression of that kind.
EXPRESSIONS = {
    "m": """<m> + <m>; <m> - <v>; <m> * <s>; <m> / <m>; <m> * <f>; <m> + <i>; 1 - <m>; -<m>; <m> * 1; <m>.t()
        <m> @ <m>; <m>.clone(); <m>.contiguous(); <m>.transpose(0, -1); <m>.permute(1, 0); <m>[:, :]; <m>.relu()
        <m>.sigmoid(); <m>.clamp(-1.0, 2.0); <m>.clamp(min=0); <m> ** 2; <m>.abs().sqrt(); <m>.tanh()
        <m>.softmax(-1); <m>.detach(); torch.where(<m> > <f>, <m>, <m>); torch.maximum(<m>, <m>)
        <v>.unsqueeze(1) + <v>; <m>.reshape(-1).view(4, -1); <m>.view(4, 4); F.linear(<m>, <m>, <v>)
        F.linear(<m>, <m>); torch.cat([<m>[:1], <m>[1:]], 0); <m>[order]; <m>.index_select(1, order)
        <m>.to(torch.float32); <m>.double().float(); bump(<m>, <i>); box.swap(<m>); box.held; kept[-1]
        first_large(kept, <m>); pair(<m>)[0]; pair(<m>, <m>)[1]; (<m> if <b> else <m>); <v>.expand(4, 4)
        F.dropout(<m>, 0.5, False); <m>.mul_(<f>); torch.stack([<v>, <v>, <v>, <v>]); (<m> > 0) * 1
        <m> - <m>.mean(1, keepdim=True); torch.cat(<m>.chunk(2, 1), 1); <m>.masked_fill(<m> < 0, 0.5); F.relu6(<m>)""",
    "v": """<v> + <v>; <v> * <s>; <v> - <f>; <m>[<j>]; <m>[:, <j>]; <m>.select(1, <j>); <m>.sum(0); <m>.mean(1)
        <m> @ <v>; <m>.max(0)[0]; <m>.min(dim=1).values; <v>[order]; <m>.diagonal(); <v>.exp(); <m>.flatten()[2:6]
        <v>.flip(0); <m>.unbind(0)[<j>]; <m>.split(1, 0)[1].squeeze(0); bump(<v>, <i>); <v>.topk(4)[0]
        torch.ones(4); <v>.neg_(); <m>.argmax(1).float(); (order % 3).float()
        torch.div(order, <i>, rounding_mode="floor") + <v>; <v>.long() * 1""",
    "s": """<s> + <s>; <s> * <f>; <s> - <i>; <s> / <s>; -<s>; <s>.abs(); 2 - <s>; torch.min(<s>, <s>); <v>[<j>]
        <v>[<j>]; <m>[<j>, <j>]; <m>[<j>][<j>]; <v>.sum(); <m>.max(); torch.dot(<v>, <v>); <s>.exp()
        torch.max(<s>, <s>); <s> ** 2; (<s> if <b> else <s>); bump(<s>, <i>); torch.tensor(1.5); <v>[<v>.argmax()]
        <v>[<v> > 0].sum(); <s>.relu(); order[<j>] * 2; pair(<s>)[1]""",
    "i": """<i> + 1; <i> * <i>; <i> - <i>; <i> // 2; <i> % 5; (<i> * 6364136223846793005 + 1) & 255; min(<i>, 3)
        len(kept); <m>.size(0); <v>.numel(); <m>.dim(); int(<v>.argmin()); box.count; keep(kept, <m>); 2
        9223372036854775807""",
    "j": "0; 1; -1; 3; <i> % 4; <i> % 4",
    "f": "<f> * 0.5; <f> + <i>; float(<s>); 0.0; -0.0; 2.5; <f> / <f>",
    "b": "<i> < <i>; bool(<s> > <s>); <f> > 0; (<b> and <b>); (<b> or <b>); not <b>; flag; <m>.dim() == 2",
}
STATEMENTS = """$m = <m>; $m = <m>; $v = <v>; $v = <v>; $s = <s>; $s = <s>; $s = <s>; $i = <i>; $f = <f>; $m += <m>
    $v *= <f>; $s += <s>; $m[<j>] = <v>; $m[<j>, <j>] = <s>; $v[<j>] = <s>; $v[<j>] = <f>; $m[:, <j>] = <f>
    $m[<j>, <j>] += <s>; $v[1:] = <v>[:-1]; $m.copy_(<m>); $v.zero_(); $s.fill_(<i>); $m, $m = pair(<m>, <m>)
    $s, $s = $s, $s; $i += 1; kept.append(<m>); kept[0] = <m>; box.held = <m>; bump(<m>, <i>); $m[$m > 1] = 0.0
    torch.add(<v>, <v>, out=$v)"""
VARIABLES = {"m": ["a", "b", "c"], "v": ["u", "v"], "s": ["r", "s", "t"], "i": ["n", "k"], "f": ["x"]}
START = """def f(a: Tensor, b: Tensor, u: Tensor, r: Tensor, order: Tensor, n: int, x: float, flag: bool):
    c, v, s, t, k = a * 2, b[1], u[0], r + 1, 0
    kept, box = [a], Box(b)
"""


def _options(text):
    return [option.strip() for line in text.splitlines() for option in line.split(";")]


class Generator:
    expressions, statements = EXPRESSIONS, STATEMENTS

    def __init__(self, seed):
        self.random = random.Random(seed)

    def filled(self, template, depth):
        for kind in "mvsijfb":
            while f"<{kind}>" in template:
                template = template.replace(f"<{kind}>", self.expression(kind, depth), 1)
            while f"${kind}" in template:
                template = template.replace(f"${kind}", self.random.choice(VARIABLES[kind]), 1)
        return template

    def expression(self, kind, depth):
        if kind in VARIABLES and (depth <= 0 or self.random.random() < 0.35):
            return self.random.choice(VARIABLES[kind])
        return f"({self.filled(self.random.choice(_options(self.expressions[kind])), depth - 1)})"

    def block(self, count, depth, in_loop=False):
        return [line for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        roll = self.random.random()

        def inner(looping=in_loop):
            return [f"    {line}" for line in self.block(self.random.randint(1, 3), depth - 1, looping)]

        if roll > 0.25 or not depth:
            return [self.filled(self.random.choice(_options(self.statements)), 2)]
        if roll < 0.08:
            return [self.filled("if <b>:", 1), *inner(), self.filled("elif <b>:", 1), *inner(), "else:", *inner()]
        if roll < 0.15:
            return [self.filled(self.random.choice(["for _ in range(<j>):", "for c in kept[:2]:"]), 1), *inner(True)]
        if roll < 0.18:
            count = f"count{depth}"
            return [f"{count} = 0", self.filled(f"while {count} < 2 and <b>:", 1), f"    {count} += 1", *inner(True)]
        if roll < 0.21:
            return ["try:", *inner(), "except (RuntimeError, IndexError):", *inner()]
        return [self.filled("if <b>:", 1), f"    {self.random.choice(['break', 'continue']) if in_loop else 'k = 1'}"]

    def program(self):
        results = self.random.sample(["a", "b", "c", "u", "v", "r", "s", "t", "k", "x", "kept", "box.held"], 4)
        lines = [*self.block(self.random.randint(3, 9), 2), f"return {', '.join(results)}"]
        unchecked = "  # ndscript: ignore[shape-mismatch, dtype-mismatch]"
        return HEADER + PRELUDE + START + "".join(f"    {line}{unchecked}\n" for line in lines)


def calls(seed):
    """The same outline several times, so that assumptions are made, broken and widened, and then others."""
    rng = np.random.default_rng(seed)
    for index, dtype in enumerate(["float32"] * 3 + [rng.choice(["float64", "int64", "float16", "float32"])]):
        a, b, u, r = (np.asarray(rng.normal(0, 2, shape)).astype(dtype) for shape in [(4, 4), (4, 4), 4, ()])
        b = [b, b.T, a, b][index]
        yield a, b, u, r, rng.permutation(4), int(rng.integers(1, 4)), float(rng.normal()), bool(rng.integers(2))


def strided_calls(seed):
    """Transposed, with gaps, and backwards."""
    a, b, u, *rest = next(calls(seed))
    yield a.T, b.T, u, *rest
    yield np.repeat(a, 2, 1)[:, ::2].T, b[::-1], np.repeat(u, 3)[::3], *rest
    yield a[:, ::-1], np.repeat(b, 2, 0)[::2], u[::-1], *rest


class LoopGenerator(Generator):
    """Programs that have no machine code as a whole, since they print, but whose loops have."""

    def block(self, count, depth, in_loop=False):
        if depth < 2:
            return super().block(count, depth, in_loop)
        heads = [
            "for _ in range(3):",
            "for k, c in enumerate([a, b]):",
            "for u in b:",
            "while (turns := turns + 1) % 4:",
        ]
        loops = ([self.random.choice(heads), *(f"    {line}" for line in self.block(3, 1, True))] for _ in range(2))
        return ["print(end='')", "turns = 0", *next(loops), *super().block(2, 0), *next(loops)]


INTS = """<i> + <i>; <i> - <i>; <i> * <i>; <i> + 1; <i> - 1; 2 * <i> + 1; <i> // 2; <i> % 7; <i> >> 1; <i> & 1023; -<i>
    min(<i>, <i>); max(<i>, 0); len(xs); xs[<i> % 3]; (<i> if <b> else <i>); 0; 3; 4611686018427387904"""
TESTS = "<i> < <i>; <i> <= <i>; <i> > <i>; <i> >= <i>; <i> == <i>; <i> != <i>; <b> and <b>; <b> or <b>; not <b>"
INT_STATEMENTS = "$i = <i>; $i = <i>; $i += 1; $i -= 1; $i *= 4; seen.append(<i>); seen.append($i + 1); k = xs[$i]"


class IntGenerator(Generator):
    """Programs on ints that come near the ends of 64 bits, where a test for overflow must not have been dropped."""

    expressions, statements = {"i": INTS, "b": TESTS, "j": "3; 70; <i> % 4"}, INT_STATEMENTS

    def program(self):
        lines = [*self.block(self.random.randint(3, 8), 3), "return seen, n + 1, k - 1"]
        start = "def f(n: int, k: int, xs: List[int], kept: List[Tensor]):\n    seen = [0]\n"
        return start + "".join(f"    {line}\n" for line in lines)


def int_calls():
    ends = [0, 1, -2, 2**63 - 1, -(2**63), 2**62, 2**63 - 2]
    return [(n, k, [2**63 - 1, -(2**63), 1], [np.ones(1)] * 2) for n in ends for k in ends]
