"""What scripts and hosts can do with gradients, and what they are refused."""

import io
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ndscript

X = np.array([1.0, 2.0, 3.0])
PREAMBLE = """
def d(y: Tensor, x: Tensor, keep: bool = False) -> Tensor:
    found = torch.autograd.grad([y.sum()], [x], create_graph=keep)[0]
    assert found is not None
    return found

@torch.no_grad()
def frozen(x: Tensor) -> Tensor:
    return x * 2

def early(x: Tensor, enabled: bool) -> Tensor:
    with torch.set_grad_enabled(enabled):
        return x * 2

class Shape:
    def area(self, x: Tensor) -> Tensor:
        return x

class Square(Shape):
    def area(self, x: Tensor) -> Tensor:
        return x * x

class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.factor * gradient, None

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.exp()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, gradient):
        (result,) = ctx.saved_tensors
        return gradient * result

class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x, x + 1

    @staticmethod
    def backward(ctx, first, second):
        by_x = None
        if ctx.needs_input_grad[0]:
            by_x = 2 * ctx.saved_tensors[0] * first + second
        return by_x

class OneWay(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2
"""


def compiled(body, **options):
    *statements, result = body.split("; ")
    lines = textwrap.indent("\n".join(["x.requires_grad_()", *statements, f"return {result}"]), "    ")
    return ndscript.compile(f"def f(x: Tensor):\n{lines}\n{PREAMBLE}", "case.py", functions=["f"], **options).f


@pytest.mark.parametrize("limits", [None, ndscript.Limits(memory=1 << 24, steps=10**6)])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("(x * x).sum().backward(); x.sum().backward(); x.grad", 2 * X + 1),
        ("y = x * 2; y.retain_grad(); (y * y).sum().backward(); y.grad", 4 * X),
        ("d(d(d(x**4, x, True), x, True), x)", 24 * X),
        ("d(x * x.detach() + x.data + torch.tensor(x), x)", X),
        ("with torch.no_grad(): y = x * x; d(x * y, x)", X * X),
        ("d(x * frozen(x), x)", 2 * X),
        ("d(early(x, False) * x + early(x, True), x)", 2 * X + 2),
        ("y = torch.zeros(2, 3); row = y[1]; y += x; d(row * row, x)", 2 * X),
        ("y = torch.zeros(2, 3); y[1][1:].copy_(x[:2]); d(y, x)", [1, 1, 0]),
        ("y = torch.tensor([2.0], requires_grad=True); d(x * y, y)", [6]),
        ("shapes: List[Shape] = [Shape(), Square()]; d(shapes[0].area(x) + shapes[1].area(x), x)", 2 * X + 1),
        ("scale = lambda factor: x * factor; d(scale(x), x)", 2 * X),
        ("d(sum(x[i] * x[i] for i in range(3)), x)", 2 * X),
        ("y = x; for _ in range(3000): y = y + 1; d(y, x)", [1, 1, 1]),
        ("d(x + torch.special.zeta(x.detach() + 1, 1), x)", [1, 1, 1]),
        ("[x.is_leaf, (x * 1).is_leaf, (x > 0).requires_grad, x.max(0).values.requires_grad]", [1, 0, 0, 1]),
        ("d(Reversed.apply(x, 3.0) * 2, x)", [-6, -6, -6]),
        ("z = (x.detach() * 1j).requires_grad_(); d((z * z.conj()).real, z)", 2j * X),
        ("y = torch.native_dropout(x, 0.5, True)[0]; d(y, x) * x - y", [0, 0, 0]),
        ("y = torch.rrelu(-x, training=True); d(y, x) * x / y", [1, 1, 1]),
        ("d(torch.fake_quantize_per_tensor_affine(x, 0.5, 0, 0, 4), x)", [1, 1, 0]),
        ("d(d(Exp.apply(x), x, True), x)", np.exp(X)),
        ("d(Pair.apply(x)[0], x) + d(Pair.apply(x)[1], x)", 2 * X + 1),
    ],
)
def test_gives(body, expected, limits):
    np.testing.assert_allclose(compiled(body, limits=limits)(X.copy()), expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = x.heaviside(x + 1); d(y, x)", r"no derivative for `heaviside`, at case.py:3"),
        ("y = (x * 1).exp(); y[0] = 1.0; d(y, x)", r"modified in place since it was saved for `exp`, at case.py:3"),
        ("c = torch.ones(3); y = x * c; c[1:].zero_(); d(y, x)", "modified in place"),
        ("y = x * x; d(y, x); d(y, x)", "second time"),
        ("x.add_(1)", "a leaf that requires grad"),
        ("x[0].add_(1)", "a view of a leaf"),
        ("y = x * 1; with torch.no_grad(): z = y[0]; z.add_(x[1])", "made under `torch.no_grad"),
        ("torch.add(x, x, out=torch.zeros_like(x))", "`out=` has no derivative"),
        ("d(torch.ones(1), x)", "output 0 does not require grad"),
        ("d(torch.ones(1).requires_grad_(), x)", "not been used"),
        ("(x * 2).backward(); x", "only for scalar outputs"),
        ("x.long().requires_grad_()", "floating point"),
        ("x.grad * 2", r"the `.grad` that line 3 read is absent"),
        ("x.grad[0]", "is absent"),
        ("x.grad.shape", "is absent"),
        ("x.grad.zero_()", "is absent"),
        ("float(x.grad.sum())", "is absent"),
        ("torch.cat([x, x.grad])", "is absent"),
        ("x - 0.1 * x.grad", "is absent"),
        ("torch.ones(3) @ x.grad", "is absent"),
        ("d((x * 1j).var(), x)", "no derivative for `var` on complex tensors"),
        ("d(torch.vdot(x * 1j, x + 1j).real, x)", "no derivative for `vdot` on complex tensors"),
        ("d(x * 1j, x)", "needs a complex gradient"),
        ("d(torch.linalg.svd(x[None])[2], x)", "`full_matrices=True` adds"),
        ("d(torch.linalg.qr(x[:, None], 'complete')[0], x)", "mode='reduced'"),
        ("d(torch.linalg.eig(x.diag() + 1)[1].imag, x)", "phase of an eigenvector"),
        ("torch.linalg.tensorinv(x, 1)", "differ in their products"),
        ("d(OneWay.apply(x), x)", "`OneWay`, which has no `backward`"),
        ("y = x * 1; z = Pair.apply(y)[0]; y.add_(1); d(z, x)", "modified in place"),
    ],
)
def test_refuses(body, message):
    with pytest.raises(ndscript.RunError, match=message):
        compiled(body)(X.copy())


@pytest.mark.parametrize("size", [10, 10_000])
def test_what_is_saved_counts_as_memory(size):
    limits, x = ndscript.Limits(memory=1 << 20), np.zeros(size)
    assert compiled("for _ in range(3000): y = (x + 1).exp(); x.dim()", limits=limits)(x) == 1
    with pytest.raises(ndscript.LimitError, match="memory"):
        compiled("y = x; for _ in range(30000): y = y.tanh(); y", limits=limits)(x)


def test_each_thread_has_its_own_tape():
    function = compiled("y = x; for _ in range(300): y = y + x * x; d(y, x)")
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(function, [X] * 8):
            np.testing.assert_allclose(found, 600 * X + 1)


def test_from_the_host():
    unit = ndscript.compile("def f(a: Tensor, b: Tensor, c: Tensor, n: int = 2):\n    return (a * b**n).sum()")
    value, gradients = ndscript.value_and_grad(unit.f, argnums=(0, 1, 2))(X, X, X, n=3)
    assert value == unit.f(X, X, X, 3)
    np.testing.assert_allclose(gradients, [X**3, 3 * X**3, 0 * X])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ndscript.grad(unit.f)))(X, X, X), X**2)
    for function, argnums, message in [(unit.f, 3, "argnums"), (unit.f, 2, "floating point"), (len, 0, "compiled")]:
        with pytest.raises(ndscript.ArgumentError, match=message):
            ndscript.grad(function, argnums)(X, X, X.astype(int))


def test_a_gradient_of_a_gradient_from_the_host():
    f = ndscript.compile("def f(a: Tensor, b: Tensor):\n    return a**3 * b**2").f
    grad, a, b = ndscript.grad, np.array(2.0), np.array(5.0)
    assert grad(grad(f))(a, b) == 300
    assert grad(grad(f), 1)(a, b) == grad(grad(f, 1))(a, b) == 120
    assert grad(grad(f), 1)(a, a) == 48
    assert ndscript.value_and_grad(grad(grad(f)), (0, 1))(a, b) == (300, (150, 120))
    assert grad(grad(grad(grad(grad(f)))))(a, b) == 0
    with pytest.raises(ndscript.ArgumentError, match="the gradient of `f` has the shape"):
        grad(grad(ndscript.compile("def f(x): return x.sum()").f))(X)
    with pytest.raises(ndscript.ArgumentError, match="gives a tuple"):
        grad(ndscript.value_and_grad(f))


SHARING = """
def saved(x: Tensor, a: Tensor, b: List[Tensor]):
    y = x * a
    b[0][1:].zero_()
    return y.sum()

def written(x: Tensor, a: Tensor, b: List[Tensor]):
    b[0].copy_(x)
    return a.sum()

class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("factor", torch.ones(3, dtype=torch.float64))

    def forward(self, x: Tensor, a: Tensor, own: bool):
        y = x * (a if own else self.factor)
        (self.factor if own else a).zero_()
        return y.sum()

class Tied(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.ones(4, dtype=torch.float64))
        self.register_buffer("part", self.whole[1:])

    def forward(self, x: Tensor, by_part: bool):
        y = x * (self.whole[:3] if by_part else self.part)
        (self.part if by_part else self.whole).zero_()
        return y.sum()
"""


def test_a_write_to_memory_that_arguments_share():
    unit, both = ndscript.compile(SHARING), np.ones(6)
    for function, message in [(unit.saved, "modified in place"), (unit.written, "shares memory")]:
        with pytest.raises(ndscript.RunError, match=message):
            ndscript.grad(function)(X, both[:3], [both[1:4]])
    with pytest.raises(ndscript.RunError, match="shares memory"):
        ndscript.grad(unit.saved)(both[:3], X, [both[:3]])
    both = np.ones(6)
    np.testing.assert_array_equal(ndscript.grad(unit.saved)(X, both[::2], [both[1::2]]), [1, 1, 1])
    for own in (False, True):
        model = unit.Scale()
        with pytest.raises(ndscript.RunError, match="modified in place"):
            ndscript.grad(model)(X, model.factor[:], own)
        with pytest.raises(ndscript.RunError, match="modified in place"):
            ndscript.grad(unit.Tied())(X, own)


MODEL = """
class Spring(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stiffness = torch.nn.Parameter(torch.full([3], 2.0, dtype=torch.float64))

    def scale(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return x.sum()

    def forward(self, x: Tensor, forces: bool = False) -> Tensor:
        if forces:
            x.requires_grad_()
        energy = (self.stiffness * x * x).sum() * self.scale(x)
        if not forces:
            return energy
        by_x, by_stiffness = torch.autograd.grad([energy], [x, self.stiffness])
        assert by_x is not None and by_stiffness is not None
        return torch.stack([by_x, by_stiffness])
"""


def test_a_model_and_its_archive():
    ndscript.save(built := ndscript.compile(MODEL).Spring(), file := io.BytesIO())
    loaded = ndscript.load(io.BytesIO(file.getvalue()))
    for model in (built, loaded, pickle.loads(pickle.dumps(built)), pickle.loads(pickle.dumps(loaded))):
        assert model(X) == 168
        np.testing.assert_allclose(model(X, True), [24 * X, 6 * X * X])
        np.testing.assert_allclose(ndscript.grad(model)(X), 24 * X)


def test_a_library_operator():
    library = ndscript.Library("own")
    library.operator("cube(Tensor x) -> Tensor", derivative="grad * slope(x)")(lambda x: x**3)
    library.operator("slope(Tensor x) -> Tensor")(lambda x: 3 * x**2)
    np.testing.assert_allclose(compiled("d(torch.ops.own.cube(x), x)", libraries=[library])(X), 3 * X**2)
    with pytest.raises(ndscript.RunError, match="no derivative for `own::slope`"):
        compiled("d(d(torch.ops.own.cube(x), x, True), x)", libraries=[library])(X)
    with pytest.raises(ndscript.Error, match="none of its tensors"):
        library.operator("other(Tensor x) -> Tensor", derivative={"y": "grad"})(lambda x: x)


def test_other_programs_import_nothing_of_it():
    code = """
import sys, numpy, ndscript
unit = ndscript.compile("def f(x):\\n    with torch.no_grad():\\n        return x.sin().requires_grad_(False)")
unit.f(numpy.ones(1))
sys.exit(any("autodiff" in name for name in sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
