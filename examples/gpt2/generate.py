"""Continues a prompt with GPT-2, from the PyTorch source in model.py and published weights. It needs no torch.

pip install huggingface-hub tokenizers
python examples/gpt2/generate.py "The best way to learn a language is"
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ndscript

SOURCE = Path(__file__).with_name("model.py")
FILES = ["config.json", "tokenizer.json", "*.safetensors", "*.safetensors.index.json"]


def folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(name, allow_patterns=FILES))


def load_model(folder: Path, settings: dict):
    unit = ndscript.compile(SOURCE.read_text(), SOURCE, functions=["GPT", "Config"])
    sizes = (settings[name] for name in ("vocab_size", "n_positions", "n_embd", "n_head", "n_layer"))
    model = unit.GPT(unit.Config(*sizes))
    weights = {key.removeprefix("transformer."): value for key, value in ndscript.load_weights(folder).items()}
    # The files also hold each layer's causal mask, and some a second copy of the embedding.
    spare = (".attn.bias", ".attn.masked_bias", "lm_head.weight")
    model.load_state_dict({key: value for key, value in weights.items() if not key.endswith(spare)})
    return model.eval()


def continuation(model, prompt: list[int], barred: list[int], temperature: float, seed: int | None) -> Iterator[int]:
    """Draws each token from the 40 likeliest, until the model has no more positions."""
    random, tokens, past = np.random.default_rng(seed), prompt, None
    for _ in range(len(model.wpe.weight) - len(prompt)):
        logits, past = model(np.array([tokens]), past)
        logits[0, barred] = -np.inf
        likeliest = np.argsort(logits[0])[-40:]
        scores = logits[0, likeliest] + temperature * random.gumbel(size=len(likeliest))
        tokens = [int(likeliest[scores.argmax()])]
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a prompt with GPT-2, without torch.")
    parser.add_argument("prompt", nargs="?", default="The best way to learn a language is")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name on the model hub, or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add (default: 40)")
    parser.add_argument("--temperature", type=float, default=0.8, help="0 always takes the likeliest (default: 0.8)")
    parser.add_argument("--seed", type=int)
    options = parser.parse_args()
    try:
        from tokenizers import Tokenizer

        folder = folder_of(options.model)
        settings = json.loads((folder / "config.json").read_text())
        if settings.get("model_type") != "gpt2":
            sys.exit(f"error: {options.model} is no GPT-2")
        tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Since tokenizers 1.0.
        model = load_model(folder, settings)
    except ImportError as error:
        sys.exit(f"error: {error}; run `pip install huggingface-hub tokenizers`")
    except (OSError, ValueError, ndscript.Error) as error:
        sys.exit(f"error: {error}")

    prompt = tokenizer.encode(options.prompt).ids or [settings["eos_token_id"]]
    if len(prompt) >= settings["n_positions"]:
        sys.exit(f"error: the prompt has {len(prompt)} tokens, and the model only {settings['n_positions']} positions")
    # Once a small GPT-2 starts on blank lines it seldom stops, so it is kept to one paragraph.
    breaks = tokenizer.encode("\n").ids + tokenizer.encode("\n\n").ids
    tokens, shown = list(prompt), ""
    for _, token in zip(range(options.tokens), continuation(model, prompt, breaks, options.temperature, options.seed)):
        if token == settings["eos_token_id"]:
            break
        tokens.append(token)
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")  # A token may end within a character.
        print(text[len(shown) :], end="", flush=True)
        shown = text
    print(tokenizer.decode(tokens)[len(shown) :])


if __name__ == "__main__":
    main()
