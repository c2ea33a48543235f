"""Small models that torch scripts for the tests of archives.

`python -m tests.conformance.archive_models` writes those that the tests without torch read, and the example.
"""

import enum
import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple, Optional, Union

import torch
from torch import Tensor, nn


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Pair(NamedTuple):
    count: int
    colour: Colour


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        pass


@torch.jit.script
class Tally:
    def __init__(self, count: int):
        self.count = count

    @property
    def twice(self) -> int:
        return self.count * 2

    def __lt__(self, other: "Tally") -> bool:
        return self.count < other.count

    def __enter__(self) -> int:
        self.count += 1
        return self.count

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        self.count += 10


class Shift(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = amount

    def forward(self, x: Tensor) -> Tensor:
        return x + self.amount


class Packed(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.restored = ["a", "b"], 0

    @torch.jit.export
    def __getstate__(self) -> tuple[str, int, bool]:
        return "|".join(self.words), self.restored, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[str, int, bool]) -> None:
        self.words, self.restored, self.training = state[0].split("|"), state[1] + 1, state[2]


def before(module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (inputs[0] * 2,)


def after(module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output + inputs[0] * 100


def tripled(x: Tensor) -> Tensor:
    return x * 3


class Features(nn.Module):
    chosen: Layer
    width: torch.jit.Final[int]
    either: Union[int, str]  # noqa: UP007
    anything: Any
    pair: Pair
    history: list[Pair]

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)
        self.tied = nn.Linear(2, 2, bias=False)
        self.tied.weight = self.linear.weight
        self.linear.weight.data.copy_(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
        self.linear.bias.data.fill_(0.5)
        self.dropout = nn.Dropout(1.0)
        self.hooked = Shift(1)
        self.hooked.register_forward_pre_hook(before)
        self.hooked.register_forward_hook(after)
        self.chosen = Shift(2)
        self.named = nn.ModuleDict({"three": Shift(3), "one-half": Shift(0.5)})
        self.listed = nn.ModuleList([Shift(4), Shift(5)])
        self._model = Packed()
        pool = torch.arange(12.0)
        self.register_buffer("pool", pool)
        self.register_buffer("block", pool[2:8].view(2, 3).t())
        self.register_buffer("repeated", pool[4:6].expand(3, 2))
        self.register_buffer("windows", pool.unfold(0, 3, 1)[:4])
        self.kinds = [torch.ones(2, dtype=kind) for kind in (torch.half, torch.bfloat16, torch.cfloat, torch.bool)]
        self.conjugate = torch.tensor([1 + 2j]).conj()
        self.width, self.either, self.anything = 7, "naïve ✓", [1.5]
        self.pair, self.history, self.tally = Pair(1, Colour.GREEN), [], Tally(0)
        self.place, self.calls, self.root = torch.device("cuda:0"), 0, 1j
        setattr(self, "lambda", 0.25)

    def forward(self, x: Tensor, scale: float = 1.0, shift: Optional[Tensor] = None) -> Tensor:  # noqa: UP045
        self.calls += 1
        y = self.dropout(self.linear(x)) * scale * getattr(self, "lambda") * 4
        return y if shift is None else y + shift

    @property
    def next_call(self) -> int:
        return self.calls + 1

    @torch.jit.export
    def pick(self, x: Tensor, name: str, index: int) -> list[Tensor]:
        by_name: Layer = self.named[name]
        by_index: Layer = self.listed[index]
        return [by_name.forward(x), by_index.forward(x), self.chosen.forward(x), self.hooked(x)]

    @torch.jit.export
    def record(self, colour: Colour = Colour.RED, sizes: tuple[int, int] = (1, 2)) -> Pair:
        self.history.append(Pair(len(self.history) + sizes[1], colour))
        return self.history[-1]

    @torch.jit.export
    def objects(self) -> tuple[list[int], int, int]:
        tallies = [Tally(3), Tally(1), Tally(2)]
        tallies.sort()
        with self.tally as inside, torch.no_grad(), torch.autograd.profiler.record_function("objects"):
            counts = [tally.count for tally in tallies]
        return counts, inside, self.tally.twice

    @torch.jit.export
    def describe(self, value: Any) -> str:
        if isinstance(value, int):
            return "{int} " + "{a} {}".format(value).replace("{a}", "é")  # noqa: F524
        if torch.jit.isinstance(value, list[float]):
            return f"{len(value)} floats"
        return "other"

    @torch.jit.export
    def forked(self, x: Tensor) -> Tensor:
        return torch.jit.wait(torch.jit.fork(tripled, x))

    @torch.jit.export
    def on_its_device(self, x: Tensor) -> Tensor:
        return x.to(self.place).cuda() + torch.ones(1, device="cuda")

    @torch.jit.export
    def lacks(self, x: Tensor, sparse: bool) -> Tensor:
        return x.to_sparse_bsr([1, 1]).to_dense() if sparse else x

    @torch.jit.export
    def reshaped(self, x: Tensor) -> list[int]:
        return x.clone().unsqueeze_(0).shape


class Smoother(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(2, 1)
        self.mix.weight.data.fill_(0.5)
        self.mix.bias.data.zero_()
        self.register_buffer("level", torch.zeros(1))
        self.rate = 0.5

    def forward(self, x: Tensor, gain: float = 1.0) -> Tensor:
        self.level += self.rate * (self.mix(x) - self.level)
        return self.level * gain

    @torch.jit.export
    def reset(self) -> None:
        self.level.zero_()


def quantised(qconfig):
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(12, 20), nn.ReLU(), nn.Linear(20, 3, bias=False)).eval()
    return torch.jit.script(torch.ao.quantization.quantize_dynamic(layers, {nn.Linear: qconfig}))


class QuantisedLayers(nn.Module):
    """One of each class of packed weights."""

    def __init__(self):
        super().__init__()
        quantization = torch.ao.quantization
        self.static = quantization.QuantWrapper(nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2), nn.Flatten(2)))
        self.static.qconfig = quantization.get_default_qconfig("x86")
        self.table, self.lstm = nn.Embedding(3, 4), nn.LSTM(4, 2)
        self.table.qconfig = quantization.float_qparams_weight_only_qconfig

    def forward(self, x: Tensor):
        return self.lstm(self.static(x) + self.table(torch.tensor([2])))[0][-1, :2]


def quantised_layers(image):
    torch.manual_seed(0)
    model = torch.ao.quantization.prepare(QuantisedLayers().eval())
    model(image)
    return torch.jit.script(torch.ao.quantization.quantize_dynamic(torch.ao.quantization.convert(model), {nn.LSTM}))


def without_sources(archive):
    """torch also stores the author's source text, with the paths of its files."""
    made = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(made, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            if not name.endswith((".debug_pkl", "serialization_id")):
                new.writestr(zipfile.ZipInfo(name), old.read(name), zipfile.ZIP_DEFLATED)
    return made.getvalue()


if __name__ == "__main__":
    image = torch.arange(216.0).sin().view(2, 3, 6, 6)
    models = {
        "tests/archives/data/quantised_layers.pt": (quantised_layers(image), {}),
        "tests/archives/data/features.pt": (torch.jit.script(Features().eval()), {"notes/labels.txt": "a\nb"}),
        "tests/archives/data/quantised.pt": (quantised(torch.ao.quantization.per_channel_dynamic_qconfig), {}),
        "examples/smoother.pt": (torch.jit.script(Smoother().eval()), {"unit.txt": "volt"}),
    }
    for path, (model, extra) in models.items():
        Path(path).write_bytes(without_sources(model.save_to_buffer(_extra_files=extra)))
    rows = torch.linspace(-2, 3, 24).view(2, 12)
    print("quantised.pt gives", models["tests/archives/data/quantised.pt"][0](rows).tolist())
    print("quantised_layers.pt gives", models["tests/archives/data/quantised_layers.pt"][0](image).tolist())
