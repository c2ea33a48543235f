"""Programs from `torch.export`, as they are first made and in core ATen, against torch's own run of each."""

import copy
import io

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from functorch.experimental import control_flow
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import ndscript

pytestmark = pytest.mark.filterwarnings("ignore")


class Calling(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *tensors):
        return self.function(*tensors, *self.layers)


def writes(x):
    y = x.clone()
    y[:, 1:3] = 2
    y[y > 1] = -1
    y[0].mul_(3).unsqueeze_(0)
    y.transpose_(1, 2)
    x[..., 0] += 1
    return y, x


def attention(x):
    mask = torch.arange(6)[:, None] > torch.arange(6)  # The first row is masked whole.
    attend = F.scaled_dot_product_attention
    return attend(x, x + 1, x * 2, mask), attend(x, x, x, is_causal=True, scale=0.3), attend(x[0], x[1], x[0])


def autocast(x, linear):
    with torch.autocast("cpu", torch.float16):
        return linear(x).relu(), x + 1


def sizes(x):
    count = x.shape[0]
    kept = x[x > 0]
    return (
        x * count**0.5 / count,
        x[: count // 2 + 1],
        count % 3,
        max(count, 4),
        x * (count > 2),
        kept.sum() * x.max().item(),
    )


def control(x):
    count = x.shape[0]
    chosen = torch.cond(count > 4, lambda x: x.view(count, -1) * count, lambda x: -x.flatten(1), (x,))
    scanned = scan(lambda total, row: (total + row, total * row), torch.ones(4, 6, 8), x)
    return chosen, scanned, control_flow.map(lambda row, other: row.sin() + other, x, x[0].clone())


def spectra(x):
    return torch.fft.irfft2(torch.fft.rfft2(x, norm="ortho")), torch.fft.ifft(torch.fft.fft(x)), torch.fft.hfft(x)


CASES = {
    "writes": lambda: Calling(writes),
    "attention": lambda: Calling(attention),
    "autocast": lambda: Calling(autocast, nn.Linear(8, 3)),
    "sizes": lambda: Calling(sizes),
    "control": lambda: Calling(control),
    "spectra": lambda: Calling(spectra),
    "bools": lambda: Calling(
        lambda x: ((x > 0) * True, torch.full((2,), True), (x > 0) | (x < -1), 2 / x, 2**x, 1 - x)
    ),
    "dtypes": lambda: Calling(lambda x: (x.view(torch.int32), x.sum(dtype=torch.float64), x.long() // 2, x.std(1))),
    "orders": lambda: Calling(
        lambda x: (*x.topk(2), *x.sort(1, True), *x.max(2), x.cumsum(1), x.split(3, 3), x.argmin())
    ),
    "pools": lambda: Calling(
        lambda x: (
            F.max_pool2d(x, 2, return_indices=True),
            F.max_pool1d(x[0], 2),
            F.adaptive_avg_pool2d(x, 3),
            F.unfold(x, 2),
        )
    ),
    "resizing": lambda: Calling(
        lambda x: (
            F.interpolate(x, scale_factor=1.5),
            F.interpolate(x, (5, 9), mode="bilinear"),
            F.pad(x, [1] * 4, "reflect"),
        )
    ),
    "training": lambda: nn.Sequential(
        nn.BatchNorm2d(4), nn.InstanceNorm2d(4, affine=True), nn.PReLU(), nn.LogSigmoid()
    ),
    "bags": lambda: Calling(lambda x, bag: bag((x[:, 0, 0] > 0).long()), nn.EmbeddingBag(2, 3)),
    "encoder": lambda: Calling(
        lambda x, layer: layer(x[:, 0]), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    ).eval(),
    "recurrent": lambda: Calling(lambda x, *layers: [layer(x[0, :2]) for layer in layers], nn.GRU(8, 3), nn.LSTM(8, 3)),
    "algebra": lambda: Calling(
        lambda x: (
            torch.linalg.inv(a := x[..., :6] + 9 * torch.eye(6)),
            torch.linalg.solve(a, x),
            torch.cdist(x, x + 1),
            torch.linalg.svdvals(x),
            torch.linalg.det(a / 9),
            *torch.linalg.slogdet(a),
            torch.linalg.eigvalsh(a @ a.mT),
        )
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_program_agrees_with_torch(name):
    torch.manual_seed(0)
    program = torch.export.export(
        CASES[name](),
        (torch.randn(3, 4, 6, 8),),
        dynamic_shapes=[({0: Dim.AUTO},)] if isinstance(CASES[name](), Calling) else [{0: Dim.AUTO}],
    )
    for form in (program, program.run_decompositions()):
        torch.export.save(form, file := io.BytesIO())
        ours, theirs = ndscript.load(io.BytesIO(file.getvalue())), copy.deepcopy(form.module())
        for batch in (3, 5):
            given = torch.randn(batch, 4, 6, 8)
            array = given.numpy().copy()
            with torch.no_grad():
                wanted = theirs(given), given, [theirs.state_dict()[key] for key in sorted(form.state_dict)]
            found = ours(array), array, [value for _, value in sorted(ours.state_dict().items())]
            for one, other in zip(tree_leaves(found), tree_leaves(wanted), strict=True):
                tolerance = 2e-3 if name == "autocast" else 1e-4
                np.testing.assert_allclose(one, np.asarray(other), tolerance, tolerance, strict=True)
