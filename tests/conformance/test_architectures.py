"""Published architectures, small and with random weights: each must agree with torch, as loaded and as saved again.

They need torchvision, timm and transformers, and are skipped without them.
"""

import importlib.util
import io
import sys
import types

import numpy as np
import pytest
import torch

import ndscript

pytestmark = pytest.mark.filterwarnings("ignore")
# It fails beside a torch built without the matching C++ operators, and no model here needs it.
sys.modules.setdefault("torchvision._meta_registrations", types.ModuleType("unused"))
ARCHITECTURES = {}
TEXT = {"vocab_size": 60, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}


def architecture(package, traced=False):
    """The decorated function gets the package, and gives a model and a function that makes its arguments."""
    return lambda build: ARCHITECTURES.setdefault(build.__name__, (package, traced, build))


def floats(*shape):
    return lambda: (torch.randn(shape),)


def tokens(*lengths):
    return lambda: tuple(torch.randint(3, 60, (2, length)) for length in lengths)


class Output(torch.nn.Module):
    """Gives a model its arguments by name, and takes the first of its results."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *arguments):
        cache = {"use_cache": False} if getattr(self.model.config, "use_cache", False) else {}
        return self.model(**dict(zip(self.names, arguments)), **cache)[0]


@architecture("torchvision")
def lraspp_segmentation(vision):
    return vision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None), floats(2, 3, 64, 80)


@architecture("torchvision")
def raft_optical_flow(vision):
    return vision.models.optical_flow.raft_small(), lambda: (
        torch.randn(1, 3, 128, 128),
        torch.randn(1, 3, 128, 128),
        2,
    )


@architecture("torchvision")
def r2plus1d_video(vision):
    video = vision.models.video.resnet
    model = video.VideoResNet(video.BasicBlock, [video.Conv2Plus1D] * 4, [1] * 4, video.R2Plus1dStem, 7)
    return model, floats(2, 3, 4, 32, 32)


@architecture("torchvision")
def swin_v2(vision):
    swin = vision.models.swin_transformer
    parts = {"block": swin.SwinTransformerBlockV2, "downsample_layer": swin.PatchMergingV2}
    return swin.SwinTransformer([4, 4], 16, [2, 2], [2, 4], [4, 4], num_classes=9, **parts), floats(2, 3, 40, 56)


@architecture("torchvision")
def densenet(vision):
    return vision.models.DenseNet(8, (2, 3), 16, num_classes=9), floats(4, 3, 40, 40)


@architecture("torchvision")
def shufflenet(vision):
    return vision.models.ShuffleNetV2([2, 2, 2], [8, 16, 32, 48, 64], 9), floats(4, 3, 64, 64)


@architecture("timm")
def mlp_mixer(timm):
    return timm.models.MlpMixer(9, 32, patch_size=8, num_blocks=2, embed_dim=24), floats(2, 3, 32, 32)


@architecture("timm")
def xcit(timm):
    return timm.create_model("xcit_nano_12_p16_224", num_classes=9), floats(2, 3, 64, 64)


@architecture("timm")
def normaliser_free_network(timm):
    return timm.create_model("test_nfnet", num_classes=9), floats(2, 3, 64, 64)


@architecture("transformers", traced=True)
def llama(hub):
    config = hub.LlamaConfig(**TEXT, num_key_value_heads=2, attn_implementation="eager")

    class Causal(Output):
        def forward(self, ids):
            return self.model(ids, attention_mask=torch.full((7, 7), -1e9).triu(1)[None, None], use_cache=False)[0]

    return Causal(hub.LlamaForCausalLM(config)), tokens(7)


@architecture("transformers", traced=True)
def t5(hub):
    config = hub.T5Config(vocab_size=60, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4)
    return Output(hub.T5ForConditionalGeneration(config), "input_ids", "decoder_input_ids"), tokens(11, 5)


@architecture("transformers", traced=True)
def deberta(hub):
    config = hub.DebertaV2Config(**TEXT, relative_attention=True, pos_att_type=["p2c", "c2p"], position_buckets=8)
    return Output(hub.DebertaV2Model(config), "input_ids"), tokens(12)


@architecture("transformers", traced=True)
def mamba(hub):
    config = hub.MambaConfig(vocab_size=60, hidden_size=16, num_hidden_layers=2, state_size=4)
    return Output(hub.MambaModel(config), "input_ids"), tokens(6)


@architecture("transformers", traced=True)
def wav2vec2(hub):
    layers = {"conv_dim": (16, 16), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 16}
    config = hub.Wav2Vec2Config(**TEXT, **layers, num_conv_pos_embedding_groups=2)
    return Output(hub.Wav2Vec2ForCTC(config), "input_values"), floats(2, 400)


@architecture("transformers", traced=True)
def segformer(hub):
    config = hub.SegformerConfig(depths=[1] * 4, hidden_sizes=[8, 16, 20, 32], decoder_hidden_size=16)
    return Output(hub.SegformerForSemanticSegmentation(config), "pixel_values"), floats(2, 3, 64, 64)


def settled(model, arguments):
    """As though trained: no constant weights, and the statistics of real activations in each batch norm."""
    for parameter in model.parameters():
        if parameter.min() == parameter.max():
            parameter.add_(0.2 * torch.randn_like(parameter))
    model.eval()
    for module in model.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.train().momentum = 1.0
    model(*arguments)
    return model.eval()


def leaves(value):
    if isinstance(value, dict | list | tuple):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in leaves(item)]
    return [np.asarray(value)]


@pytest.mark.parametrize("name", ARCHITECTURES)
@torch.no_grad()
def test_agrees_with_torch(name):
    package, traced, build = ARCHITECTURES[name]
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}")
    torch.manual_seed(0)
    model, make_arguments = build(importlib.import_module(package))
    settled(model, make_arguments())
    compiled = torch.jit.trace(model, make_arguments(), check_trace=False) if traced else torch.jit.script(model)
    archive, saved = compiled.save_to_buffer(), io.BytesIO()

    arguments = make_arguments()
    loaded = ndscript.load(io.BytesIO(archive))
    got = loaded(*(item.numpy() if torch.is_tensor(item) else item for item in arguments))
    ndscript.save(loaded, saved)
    with torch.jit.optimized_execution(False):
        expected, again = (torch.jit.load(io.BytesIO(data))(*arguments) for data in (archive, saved.getvalue()))

    for want, ours, theirs in zip(leaves(expected), leaves(got), leaves(again), strict=True):
        assert np.ptp(want) > 0
        np.testing.assert_allclose(ours, want, rtol=0, atol=1e-4 * np.abs(want).max(), strict=True)
        np.testing.assert_array_equal(theirs, want, strict=True)
