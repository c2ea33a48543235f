"""The model of `resnet18`, as a `.pt2` file from torch.export."""


# ---- inputs ----
def build():
    import torch
    import torchvision

    return torch.export.export(torchvision.models.resnet18().eval(), (torch.zeros(1, 3, 224, 224),))


def inputs(rng):
    while True:
        yield (rng.standard_normal((1, 3, 224, 224), "float32"),)
