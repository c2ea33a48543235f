"""Relaxes a molecule of water with a force field from an archive: `python relax.py [ARCHIVE]`.

The archive's `forward` takes positions, in ångströms, and gives an energy. Without one, `Water` is saved and loaded.
"""

import io
import sys

import numpy as np

import ndscript

WATER = """
class Water(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.length, self.angle = 0.9572, math.radians(104.52)

    def forward(self, positions: Tensor) -> Tensor:
        bonds = positions[1:] - positions[0]
        lengths = bonds.norm(2, dim=1)
        angle = torch.acos(bonds[0].dot(bonds[1]) / lengths.prod())
        return 450.0 * (lengths - self.length).square().sum() + 55.0 * (angle - self.angle).square()
"""


def own_archive() -> io.BytesIO:
    ndscript.save(ndscript.compile(WATER).Water(), file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def main() -> None:
    field = ndscript.value_and_grad(ndscript.load(sys.argv[1] if sys.argv[1:] else own_archive()))
    positions = np.array([[0.0, 0.0, 0.0], [1.2, 0.0, 0.0], [0.1, 0.8, 0.2]])
    energy, gradient = field(positions)
    for _ in range(2000):
        if np.abs(gradient).max() < 1e-4:
            break
        positions -= 5e-4 * gradient
        energy, gradient = field(positions)
    bonds = positions[1:] - positions[0]
    lengths = np.linalg.norm(bonds, axis=1)
    angle = np.degrees(np.arccos(bonds[0] @ bonds[1] / lengths.prod()))
    print(f"energy {energy:.4f}, bonds {lengths[0]:.4f} and {lengths[1]:.4f}, angle {angle:.2f}")


if __name__ == "__main__":
    main()
