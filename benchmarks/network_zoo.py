"""The models of `benchmarks.networks`, with random weights. Only the process that has torch imports this."""

import sys
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Beside a torch for the CPU alone this module fails to import. It serves operators that no model here uses.
sys.modules.setdefault("torchvision._meta_registrations", type(sys)("unused"))


class Network(NamedTuple):
    model: nn.Module
    inputs: list  # For each its shape, in which a range is drawn anew for every call, and the range of its ints.
    is_traced: bool = False


def floats(*shape):
    return shape, None


def ints(values, *shape):
    return shape, values


def resnet18():
    import torchvision

    return Network(torchvision.models.resnet18(), [floats(1, 3, 224, 224)])


def mobilenet_v3():
    import torchvision

    return Network(torchvision.models.mobilenet_v3_small(), [floats(1, 3, 224, 224)])


def minilm():
    """A BERT with the sizes of all-MiniLM-L6-v2, on 128 tokens."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    model = BertModel(BertConfig(**sizes, torchscript=True))
    return Network(model, [ints(range(30522), 1, 128), ints(range(1, 2), 1, 128)], is_traced=True)


def vit_tiny():
    import timm

    return Network(timm.create_model("vit_tiny_patch16_224"), [floats(1, 3, 224, 224)])


def gpt2_step():
    """One token through a decoder with the sizes of DistilGPT2. The cache has another length at every call."""
    from transformers import DynamicCache, GPT2Config, GPT2LMHeadModel

    class Step(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.gpt = GPT2LMHeadModel(GPT2Config(n_layer=6, attn_implementation="eager"))

        def forward(self, token, *past):
            mask = torch.zeros(1, 1, 1, past[0].size(2) + 1)  # given a ready mask, the trace holds for any length
            cache = DynamicCache.from_legacy_cache(tuple(zip(past[::2], past[1::2])))
            out = self.gpt(token, attention_mask=mask, past_key_values=cache)
            return out.logits, *(tensor for pair in out.past_key_values.to_legacy_cache() for tensor in pair)

    return Network(Step(), [ints(range(50257), 1, 1), *[floats(1, 12, range(32, 96), 64)] * 12], is_traced=True)


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20000, 128)
        self.lstm = nn.LSTM(128, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = nn.Linear(512, 17)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.tags(self.lstm(self.embed(tokens))[0]).log_softmax(-1)


def lstm_tagger():
    """One sentence, of another length at every call."""
    return Network(Tagger(), [ints(range(20000), 1, range(16, 48))])


def double_convolution(given: int, width: int) -> nn.Module:
    layers = [
        (nn.Conv2d(channels, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU(inplace=True))
        for channels in (given, width)
    ]
    return nn.Sequential(*layers[0], *layers[1])


class Level(nn.Module):
    """One level of a U-Net, with all those below it."""

    def __init__(self, given: int, width: int, depth: int) -> None:
        super().__init__()
        self.before = double_convolution(given, width)
        self.below = Level(width, 2 * width, depth - 1) if depth > 1 else double_convolution(width, 2 * width)
        self.up = nn.ConvTranspose2d(2 * width, width, 2, stride=2)
        self.after = double_convolution(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        skip = self.before(x)
        return self.after(torch.cat([skip, self.up(self.below(F.max_pool2d(skip, 2)))], 1))


def unet():
    return Network(nn.Sequential(Level(3, 16, 4), nn.Conv2d(16, 2, 1)), [floats(1, 3, 128, 128)])


class Policy(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 0.1 * torch.randn(48))
        self.register_buffer("spread", 0.5 + torch.rand(48))
        hidden = [nn.Linear(48, 512), nn.ELU(), nn.Linear(512, 256), nn.ELU(), nn.Linear(256, 128), nn.ELU()]
        self.actor = nn.Sequential(*hidden, nn.Linear(128, 12))

    def forward(self, observation: Tensor) -> Tensor:
        return self.actor(((observation - self.mean) / self.spread).clamp(-5.0, 5.0))


def policy_mlp():
    """The controller of a four-legged robot, on one observation."""
    return Network(Policy(), [floats(1, 48)])
