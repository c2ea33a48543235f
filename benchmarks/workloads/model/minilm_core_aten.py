"""The model of `minilm`, as a `.pt2` file whose graph is decomposed into core ATen."""

# ---- inputs ----
import numpy as np


def build():
    import torch
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12, "intermediate_size": 1536}
    model = BertModel(BertConfig(**sizes, torchscript=True)).eval()
    program = torch.export.export(model, tuple(map(torch.from_numpy, next(inputs(np.random.default_rng(0))))))
    return program.run_decompositions()


def inputs(rng):
    while True:
        lengths = np.array([32, *rng.integers(8, 32, 3)])
        yield rng.integers(1000, 30000, (4, 32)), (np.arange(32) < lengths[:, None]).astype("int64")
