"""The models of `benchmarks.forces`, scripted, with random weights. Each gives an energy and the forces."""

import math
import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from types import ModuleType

import torch
from torch import Tensor, nn
from torch.nn import functional


def _do_without(*names):
    """These serve only training and data sets, and need many more packages."""
    for name in names:
        module = sys.modules[name] = ModuleType(name)
        module.__spec__, module.__file__ = ModuleSpec(name, None), name
        module.__getattr__ = lambda attribute: type(attribute, (), {})


def _forces(energy: Tensor, positions: Tensor) -> Tensor:
    gradient = torch.autograd.grad([energy.sum()], [positions])[0]
    assert gradient is not None
    return -gradient


class Interaction(nn.Module):
    def __init__(self, width, basis):
        super().__init__()
        self.filter = nn.Sequential(nn.Linear(basis, width), nn.Softplus(), nn.Linear(width, width))
        self.before, self.after = nn.Linear(width, width, bias=False), nn.Linear(width, width)

    def forward(self, h: Tensor, pairs: Tensor, basis: Tensor, envelope: Tensor) -> Tensor:
        messages = self.before(h)[pairs[1]] * self.filter(basis) * envelope[:, None]
        return functional.softplus(self.after(torch.zeros_like(h).index_add_(0, pairs[0], messages))) - math.log(2.0)


class SchNet(nn.Module):
    def __init__(self, width=128, basis=50, cutoff=5.0):
        super().__init__()
        self.cutoff, self.embedding = cutoff, nn.Embedding(10, width)
        self.register_buffer("centres", torch.linspace(0, cutoff, basis))
        self.interactions = nn.ModuleList(Interaction(width, basis) for _ in range(3))
        self.readout = nn.Sequential(nn.Linear(width, width // 2), nn.SiLU(), nn.Linear(width // 2, 1))

    def forward(self, numbers: Tensor, positions: Tensor, pairs: Tensor) -> tuple[Tensor, Tensor]:
        positions.requires_grad_()
        r = (positions[pairs[0]] - positions[pairs[1]]).norm(2, dim=1)
        basis = torch.exp(-10.0 * (r[:, None] - self.centres) ** 2)
        envelope = 0.5 * (torch.cos(r * math.pi / self.cutoff) + 1)
        h = self.embedding(numbers)
        for interaction in self.interactions:
            h = h + interaction(h, pairs, basis, envelope)
        energy = self.readout(h).sum()
        return energy, _forces(energy, positions)


class Ani(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, numbers: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        energy = self.model((numbers, positions.requires_grad_()), None, None).energies
        return energy, _forces(energy, positions)


def _scripted(model, script=torch.jit.script):
    return script(model.eval().requires_grad_(False))


def schnet():
    return _scripted(SchNet())


def torchani():
    _do_without("h5py", "huggingface_hub")
    from torchani.arch import simple_ani

    elements = "H", "C", "N", "O"
    return _scripted(Ani(simple_ani(elements, "wb97x-631gd", ensemble_size=8, strategy="pyaev", self_energies="zero")))


def mace():
    for package in ("mace.tools", "mace.modules"):  # Their `__init__.py` would import the code for training.
        sys.modules[package] = module_from_spec(find_spec(package))
    _do_without("mace.tools.utils", "mace.tools.torch_geometric", "mace.tools.torch_geometric.batch")
    sys.modules["mace.tools"].to_numpy = Tensor.numpy
    from e3nn import o3
    from e3nn.util import jit
    from mace.modules import blocks, models

    torch.set_default_dtype(torch.float64)
    model = models.ScaleShiftMACE(
        r_max=4.0,
        num_bessel=8,
        num_polynomial_cutoff=5,
        max_ell=3,
        interaction_cls=blocks.RealAgnosticResidualInteractionBlock,
        interaction_cls_first=blocks.RealAgnosticInteractionBlock,
        num_interactions=2,
        num_elements=4,
        hidden_irreps=o3.Irreps("32x0e + 32x1o"),
        MLP_irreps=o3.Irreps("16x0e"),
        atomic_energies=torch.zeros(4).numpy(),
        avg_num_neighbors=20.0,
        atomic_numbers=[1, 6, 7, 8],
        correlation=3,
        gate=functional.silu,
        atomic_inter_scale=1.0,
        atomic_inter_shift=0.0,
    )
    torch.set_default_dtype(torch.float32)
    return _scripted(model, jit.compile)
