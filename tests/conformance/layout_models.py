"""Models in other layouts. `python -m tests.conformance.layout_models` writes their archives for the tests."""

import copy

import torch
from torch import Tensor, nn
from torch.utils import mkldnn

from tests.archives.building import DATA
from tests.conformance.archive_models import without_sources


class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        links = torch.tensor([[0.0, 2, 0], [-1, 0, 3], [0, 0, 0]])
        self.register_buffer("coo", links.to_sparse())
        self.register_buffer("csr", links.t().to_sparse_csr())

    def forward(self, x: Tensor) -> Tensor:
        return self.csr @ torch.sparse.mm(self.coo, x)

    @torch.jit.export
    def energy(self, x: Tensor) -> Tensor:
        return self.forward(x).sum()

    @torch.jit.export
    def link(self, links: Tensor) -> None:
        self.coo = links.to_sparse()


class OnMkldnn(nn.Module):
    """It gives the result in both layouts."""

    def __init__(self):
        super().__init__()
        stem = nn.Conv2d(3, 4, (3, 2), (2, 1), (1, 0)), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)
        self.plain = nn.Sequential(*stem, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, 2)).eval()
        self.blocked = mkldnn.to_mkldnn(copy.deepcopy(self.plain))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.blocked(x.to_mkldnn()).to_dense(), self.plain(x)


if __name__ == "__main__":
    torch.manual_seed(0)
    models = {"sparse.pt": torch.jit.script(Graph()), "mkldnn.pt": torch.jit.trace(OnMkldnn(), torch.rand(1, 3, 8, 8))}
    for name, model in models.items():
        (DATA / name).write_bytes(without_sources(model.save_to_buffer()))
