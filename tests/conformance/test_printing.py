"""A loaded model prints as the eager one did, as far as the archive tells."""

import io

import pytest
import torch
from torch import nn

import ndscript

LAYERS = [
    nn.ConvTranspose1d(2, 2, 3, 2, groups=2, output_padding=1),
    nn.InstanceNorm1d(2),
    nn.GroupNorm(1, 2),
    nn.Embedding(4, 2, padding_idx=0),
    nn.LSTM(2, 3, 2, batch_first=True),
    nn.MultiheadAttention(4, 2),
    nn.Sequential(nn.MaxPool2d(2), nn.Upsample(scale_factor=2), nn.GELU(), nn.Flatten()),
]


def loaded(script):
    torch.jit.save(script, file := io.BytesIO())
    return ndscript.load(io.BytesIO(file.getvalue()), map_location=torch.device("cpu")).to(torch.device("cpu"))


@pytest.mark.parametrize("layer", LAYERS)
def test_a_scripted_layer(layer):
    assert repr(loaded(torch.jit.script(layer))) == repr(layer)


def test_a_traced_layer_has_the_sizes_of_its_weight():
    linear, convolution = nn.Linear(2, 3), nn.Conv1d(1, 4, 2, bias=False)
    assert repr(loaded(torch.jit.trace(linear, torch.ones(2)))) == repr(linear)
    traced = loaded(torch.jit.trace(convolution, torch.ones(1, 2)))
    assert repr(traced) == "Conv1d(out_channels=4, kernel_size=(2,), bias=False)"
