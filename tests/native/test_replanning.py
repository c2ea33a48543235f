"""One function is called with ever other sizes, layouts and numbers, so that plans meet calls they were not made for.

`NDSCRIPT_TEST_PROGRAMS=2000` runs more generated programs.
"""

import os
import random
from itertools import combinations

import numpy as np
import pytest

import ndscript
from tests.native.harness import HEADER, logged

# `y` has four axes before and after each of these. `x` and `z` are the arguments, and have one shape.
STEPS = """y * 2; y + z; z - y; y * f; y + n; y.relu(); (y + 1).relu_(); (y * 1).mul_(z); y.clone(); y.contiguous()
y.double(); torch.where(y > f, y, z); torch.zeros_like(y) + y
y.contiguous(memory_format=torch.channels_last); y.transpose(1, 3); y.permute(0, 2, 3, 1); y.transpose(n, 2)
y[:, :, :, ::2]; y[:, :, ::n]; y[:, :n]; y[n:]; y[:, :, :, :-1]; y[:, :, n, None]; y.narrow(2, 1, n)
y.flip([n]); y.roll([n], [3]); y.view(y.size(0), 1, y.size(1), -1); y.reshape(1, y.size(0), -1, y.size(3))
y.flatten(2).unsqueeze(0); y.reshape(n, 1, 1, -1); y.view(-1, 1, 1, 2); y[:, :1].expand(-1, n, -1, -1)
y.repeat(1, n, 1, 1); y.chunk(2, 1)[-1]; y.split(n, 3)[0]; torch.cat([y, z], 1); torch.cat([y, y], n)
torch.stack([y[0], y[-1]], 1); y.sum(n, True); y.mean([2, 3], True); y.amax(1, True); y.var(3, True, True)
y.softmax(1); y.log_softmax(-1); F.layer_norm(y, [y.size(3)]); F.group_norm(y, n); y @ z.transpose(2, 3)
y @ z[0, 0].t(); F.linear(y, z[0, 0], z[0, 0, :, 0]); torch.einsum("abij,abkj->baki", [y, z])
torch.einsum("abij,cbik->acjk", [y, z]); F.scaled_dot_product_attention(y, z, z)
F.conv2d(y, z[:, :, :2, :3], None, 1, n); F.conv2d(y, z[0, :, None, :3, :3], None, 1, 1, 1, y.size(1))
F.conv_transpose2d(y, z.transpose(0, 1)[:, :, :2, :2], None, 2, n); F.max_pool2d(y, 3, 2, n)
F.avg_pool2d(y, 2, ceil_mode=True); F.adaptive_avg_pool2d(y, [n, 2]); F.interpolate(y, scale_factor=2.0)
F.interpolate(y, [n, 5], mode="bilinear"); F.pad(y, [n, 1]); F.pad(y, [1, n, 0, 1], "reflect")
y.index_select(1, torch.tensor([n, 0])); y[torch.tensor([0, n])]; y.cumsum(2); y.clamp(f, 1.0)
F.dropout(y, 0.5, False); y.type_as(z); y if n > 1 else y + 1"""


@pytest.fixture(autouse=True)
def _fused(monkeypatch):
    monkeypatch.setenv("NDSCRIPT_NATIVE", "fused")


def outcome(function, arguments):
    """What the host sees, as facts that must be equal and arrays that must be close."""
    try:
        results = list(function(*arguments))
    except ndscript.RunError as error:
        return str(error), []
    layouts = [(y.dtype, y.shape, [step for n, step in zip(y.shape, y.strides) if n > 1 and y.size]) for y in results]
    arrays = [*results, *(given for given in arguments if isinstance(given, np.ndarray))]
    return (layouts, [np.shares_memory(*pair) for pair in combinations(arrays, 2)]), [y.copy() for y in arrays]


def check(source, calls):
    """Each of `calls` makes its arguments."""
    plain = ndscript.compile(HEADER + source, optimize=False, native=False).main
    fused = ndscript.compile(HEADER + source, threads=1).main
    with logged() as lines:
        for index, make in enumerate(calls):
            (got, arrays), (want, wanted) = outcome(fused, make()), outcome(plain, make())
            where = f"call {index} of\n{source}{[(a.shape, a.strides) if np.ndim(a) else a for a in make()]}"
            assert got == want, where
            for one, other in zip(arrays, wanted):
                tolerance = 1e-3 * abs(other[np.isfinite(other)]).max(initial=1)
                np.testing.assert_allclose(one, other, 0, tolerance, err_msg=where)
    assert not any("could not be compiled" in line for line in lines), (source, lines)
    return lines


def laid_out(chance, shape, variety):
    order = chance.choice([[0, 1, 2, 3], [0, 2, 3, 1], chance.sample(range(4), 4)][: variety + 1])
    steps = [chance.choice([1, 1, 2, -1, 0][: 1 + 2 * variety]) for _ in shape]
    room = [size * max(abs(step), 1) + chance.randrange(variety + 1) for size, step in zip(shape, steps)]
    values = np.random.default_rng(chance.getrandbits(32)).standard_normal([room[axis] for axis in order], "float32")
    whole = values.transpose(np.argsort(order))[tuple(slice(None, None, step or 1) for step in steps)]
    part = whole[tuple(slice(size if step else 1) for size, step in zip(shape, steps))]
    return np.broadcast_to(part, shape) if 0 in steps else part


def call_for(seed, variety):
    chance = random.Random(seed)
    shape = [chance.choice([0, 1, 1, *range(2, 8)] if chance.random() < 0.1 else range(3, 8)) for _ in range(4)]
    x, z = laid_out(chance, shape, variety), laid_out(chance, shape, variety)
    return x, x if chance.random() < 0.1 else z, chance.choice([-1, 0, 1, 1, 2, 2, 2, 3, 3]), chance.uniform(-1, 1.3)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NDSCRIPT_TEST_PROGRAMS", 12))))
def test_generated_programs(seed):
    chance = random.Random(seed)
    first, *rest = chance.choices(STEPS.replace("\n", "; ").split("; "), k=chance.randint(2, 3))
    body = ["y = x", f"y = {first}", "kept = y", *(f"y = {step}" for step in rest)]
    body.append("return " + chance.choice(["y, kept", "(y + 1,)", "y, y * 2"]))
    source = "def main(x, z, n: int, f: float):\n" + "".join(f"    {line}\n" for line in body)
    check(source, [lambda turn=turn: call_for(1000 * seed + turn, seed % 3) for turn in range(40)])


def picture(*shape, dtype="float32", scale=1.0, spoiler=None):
    result = np.random.default_rng(shape).standard_normal(shape, dtype) * scale
    result.flat[result.size // 2] = scale if spoiler is None else spoiler
    return result


@pytest.mark.parametrize(
    ("expression", "arguments"),
    [
        ("x + 1", [picture(6 + n, 7 + n, 8 + n).swapaxes(0, n // 3)[:3, :4, :5] for n in range(4)]),
        ("F.max_pool2d(x, 1)[:, :, ::2, 0].view(-1) * 2", [picture(2, 3, size, 4) for size in (6, 8, 10, 7)]),
        ("x.std(1) * 1e-25", [picture(4, 5, scale=1e25)]),
        ("x.std(1) * 1e25", [picture(4, 5, scale=1e-25)]),
        ("torch.ones(x.size(0), 3).sum(0) + x.sum()", [picture(4, 5)]),
        ("1 / F.interpolate(x, scale_factor=2.0)", [picture(1, 4, 5, 5, spoiler=-0.0)]),
        ("F.interpolate(x, scale_factor=1.005)", [picture(1, 3, size, 3) for size in (20, 30, 130, 40)]),
        ("F.interpolate(x, scale_factor=2.01)", [picture(1, 3, 30)]),
        ("1 / x.relu(), 1 / x.clamp(0.0, 6.0), 1 / x.clamp_max(0.0)", [picture(4, 5, spoiler=-0.0)]),
        ("F.interpolate(x, [3, 186])", [picture(1, 3, 3, size, dtype="float64") for size in range(2, 60)]),
        ("F.interpolate(x, [5, 9], mode='bilinear')", [picture(1, 3, 5, 5, spoiler=np.inf)]),
    ],
)
def test_a_plan_keeps_layouts_ranges_and_signs(expression, arguments):
    lines = check(f"def main(x):\n    return [{expression}]\n", [lambda x=x: [x] for x in arguments])
    assert any("is fused" in line for line in lines), lines


@pytest.mark.parametrize(
    "slices", ["[:, :, :5][:, :, ::2]", "[:, :, ::2][:, :, :3]", "[:, :, ::2][:, :, ::3]", "[:, :, 1:][:, :, ::2]"]
)
@pytest.mark.parametrize("last", ["view(-1) * 2", "reshape(-1)"])
def test_two_slices_of_one_axis_at_each_width(slices, last):
    source = f"def main(x):\n    y = F.max_pool2d(x, 1)\n    return [y, y{slices}[..., 0].{last}]\n"
    for widths in (range(1, 13), range(12, 0, -1)):
        check(source, [lambda width=width: [picture(2, 3, width, 4)] for width in widths])


@pytest.mark.parametrize("order", "CF")
def test_a_deep_product_keeps_its_digits(order):
    left, right = abs(picture(1, 1 << 21)), abs(picture(1 << 21, 4)).copy(order)
    product = ndscript.compile("def main(x, y):\n    return x @ y\n").main(left, right)
    np.testing.assert_allclose(product, left.astype("float64") @ right, 5e-6)
