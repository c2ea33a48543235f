"""torchvision's operators, beyond their recorded cases."""

import numpy as np
import pytest

import ndscript
from tests.operators.harness import run

BOXES, SCORES = np.float32([[0, 0, 2, 2], [0, 0, 2, 2]]), np.float32([1, 2])


def test_a_hosts_own_comes_first_and_leaves_the_others():
    library = ndscript.Library("torchvision")
    library.operator("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")(lambda b, s, t: np.int64([7]))
    source = """
def f(boxes: Tensor, scores: Tensor):
    pooled = torch.ops.torchvision.roi_align(boxes[None, None], torch.zeros(1, 5), 1.0, 1, 1, 1, True)
    return torch.ops.torchvision.nms(boxes, scores, 0.5).item(), pooled.item()
"""
    assert ndscript.compile(source, libraries=[library]).f(BOXES, SCORES) == (7, 0)
    assert ndscript.compile(source).f(BOXES, SCORES) == (1, 0)


@pytest.mark.parametrize("image", [1, -1, np.nan])
def test_a_region_must_name_an_image_of_the_batch(image):
    with pytest.raises(ndscript.RunError, match="not among the 1"):
        run("torch.ops.torchvision.roi_pool(torch.ones(1, 1, 2, 2), r, 1.0, 1, 1)", r=np.float32([[image, 0, 0, 1, 1]]))


def test_a_vast_region_takes_only_the_samples_inside_the_image():
    region = np.float64([[0, 0, 0, 1e9, 1e9]])
    pooled = run("torch.ops.torchvision.roi_align(torch.ones(1, 1, 3, 3).double(), r, 1.0, 1, 1, 0, False)", r=region)
    assert pooled.item() == pytest.approx(9e-18, rel=1e-9, abs=0)
