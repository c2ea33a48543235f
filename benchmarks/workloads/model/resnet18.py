"""torchvision's ResNet-18, scripted, on one image. The weights are random, which makes no difference to the time."""


# ---- inputs ----
def build():
    import torch
    import torchvision

    return torch.jit.script(torchvision.models.resnet18().eval())


def inputs(rng):
    while True:
        yield (rng.standard_normal((1, 3, 224, 224), "float32"),)
