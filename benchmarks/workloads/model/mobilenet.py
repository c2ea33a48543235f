"""torchvision's small MobileNetV3, scripted, on one image."""


# ---- inputs ----
def build():
    import torch
    import torchvision

    model = torchvision.models.mobilenet_v3_small()
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():  # Without true statistics, the activations of random weights would fade to nothing.
        model(torch.randn(8, 3, 128, 128))
    return torch.jit.script(model.eval())


def inputs(rng):
    while True:
        yield (rng.standard_normal((1, 3, 224, 224), "float32"),)
