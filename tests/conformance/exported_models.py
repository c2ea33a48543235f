"""Small programs for `torch.export`. Run this file to write them to tests/archives/data/, for tests without torch."""

import collections
import io
import re
import zipfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.export import Dim, export

Extremes = collections.namedtuple("Extremes", "low high")
torch.utils._pytree._register_namedtuple(Extremes, serialized_type_name="exported_models.Extremes")


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = nn.Sequential(nn.Linear(2, 2), nn.ReLU(), nn.Linear(2, 2, bias=False))
        self.steps[0].weight.data, self.steps[0].bias.data = torch.tensor([[1.0, 2], [3, -4]]), torch.tensor([0.5, 0])
        self.steps[2].weight = self.steps[0].weight

    def forward(self, x):
        with torch.no_grad():
            scale = x.abs().amax()
        return self.steps(x) * scale


class Scaled(nn.Module):
    def forward(self, x):
        with torch.no_grad():
            scale = x.abs().amax()
        return x.sum() * scale


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))
        self.register_buffer("gain", torch.tensor([1.0, 10.0]), persistent=False)

    def forward(self, x):
        self.total.add_(x)
        x.neg_()
        return self.total * self.gain + torch.tensor([0.5, 0.25])


class Nested(nn.Module):
    def forward(self, parts, *, repeats, mode):
        short, long = parts["pair"]
        joined = torch.cat([short, long, parts["tail"]]).repeat(repeats)
        return {"count": joined.shape[0], mode: [Extremes(joined.min(), joined.max()), None]}


class Branching(nn.Module):
    def forward(self, x):
        x = torch.cond(x.sum() > 0, lambda x: x * 2, lambda x: -x, (x,))
        start = torch.zeros((), dtype=torch.int64)
        steps, x = torch.while_loop(lambda _, x: x.max() > 1, lambda n, x: (n + 1, x / 2), (start, x))
        torch._check((count := steps.item()) <= 5)
        return x.view(2, -1), torch.ones(count)


class Core(nn.Module):
    """Of each kind of node that is read in a way of its own."""

    def forward(self, x):
        rows = x[None, None]
        attended = F.scaled_dot_product_attention(rows, rows, rows, torch.ones(3, 3).tril(-1) > 0)[0, 0]
        total, before = scan(lambda total, row: (total + row, total.clone()), torch.zeros(2), x)
        return attended, F.layer_norm(x, [2]), total, before, torch.linalg.inv(x[:2])


def programs():
    count, ones = Dim("count", min=3, max=9), torch.ones
    parts = {"pair": (ones(4), ones(9)), "tail": ones(1)}
    free = {"parts": {"pair": ({0: count}, {0: 2 * count + 1}), "tail": None}, "repeats": Dim.DYNAMIC, "mode": None}
    return {
        "layers": export(Layers(), (ones(3, 2),), dynamic_shapes=({0: Dim("batch", max=8)},)),
        "scaled": export(Scaled(), (ones(2),)),
        "core": export(Core(), (ones(3, 2),)).run_decompositions(),
        "stateful": export(Stateful(), (ones(2),)).run_decompositions(),
        "nested": export(Nested(), (parts,), {"repeats": 3, "mode": 'é"\n'}, dynamic_shapes=free),
        "branching": export(Branching(), (ones(6),), dynamic_shapes=({0: Dim.AUTO},)),
    }


def write(program, path):
    """Deflated, and without the folders that its stack traces name."""
    torch.export.save(program, file := io.BytesIO(), extra_files={"note.txt": "hello"})
    with zipfile.ZipFile(file) as whole, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as small:
        for name in whole.namelist():
            content = whole.read(name)
            if name.endswith("model.json"):
                content = re.sub(rb'(File \\")[^"]*?/(?=torch/|exported_models)', rb"\1", content)
            small.writestr(name, content)


if __name__ == "__main__":
    for name, program in programs().items():
        write(program, Path(__file__).parents[1] / "archives" / "data" / f"{name}.pt2")
