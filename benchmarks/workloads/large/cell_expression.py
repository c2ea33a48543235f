"""Single-cell RNA counts: filtered, normalised and scaled, then projected, with a marker score for each cell type."""

from typing import Tuple

import torch
import torch.nn.functional as F
from torch import Tensor


def cell_expression(
    counts: Tensor, mitochondrial: Tensor, types: Tensor, loadings: Tensor, type_count: int
) -> Tuple[Tensor, Tensor]:
    totals = counts.sum(1)
    healthy = ((counts > 0).sum(1) >= 200) & (10 * counts[:, mitochondrial].sum(1) < totals)
    logged = torch.log1p(counts[healthy].float() * (1e4 / totals[healthy].float()).unsqueeze(1))
    scaled = ((logged - logged.mean(0)) / (logged.std(0) + 1e-6)).clamp(max=10.0)

    members = F.one_hot(types[healthy], type_count).float().t()
    sizes = members.sum(1, keepdim=True)
    sums, squares = members @ scaled, members @ scaled.square()
    others = scaled.size(0) - sizes
    inside, outside = sums / sizes, (sums.sum(0) - sums) / others
    inside_variance = squares / sizes - inside**2
    outside_variance = (squares.sum(0) - squares) / others - outside**2
    markers = (inside - outside) / torch.sqrt(inside_variance / sizes + outside_variance / others + 1e-6)
    return scaled @ loadings, markers


# ---- inputs ----
def inputs(rng):
    cells, genes, kinds = 700, 1000, 8
    profiles = rng.lognormal(-0.5, 0.7, genes) * rng.lognormal(0, 0.4, (kinds, genes))
    mitochondrial = rng.random(genes) < 0.04
    loadings = rng.standard_normal((genes, 30), "float32") / 32
    while True:
        types = rng.integers(0, kinds, cells)
        rates = profiles[types] * rng.lognormal(0, 0.5, (cells, 1))
        rates[:, mitochondrial] *= rng.lognormal(0, 0.5, (cells, 1))
        yield rng.poisson(rates).astype("int32"), mitochondrial, types, loadings, kinds
