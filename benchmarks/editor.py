"""How long an edit of a 2,000-line file takes to get its diagnostics: `python benchmarks/editor.py`.

It starts `ndscript lsp`, and times from sending each edit to receiving the diagnostics of that version. Every function
has annotated shapes, so the shape pass skips none. The edits put a wrong line into the first function and take it out
again. That moves all other lines, which is the worst case. It does so in the default mode, which is eager, and in
script mode. Each answer is checked, and the exit status is 1 if a median is 100 ms or more, or any edit took a second.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

LINES, EDITS, MEDIAN_SECONDS, SLOWEST_SECONDS = 2_000, 20, 0.1, 1.0
MODES = {"default mode": [], "script mode": ["--no-eager"]}
HEADER = "from typing import Annotated\n\nimport torch.nn.functional as F\n"
BLOCK = """

def attend_{n}(
    x: Annotated[Tensor, "float32[batch, time, 64]"],
    weight: Annotated[Tensor, "float32[192, 64]"],
    mask: Optional[Tensor] = None,
) -> Annotated[Tensor, "float32[batch, time, 64]"]:
    batch, time, width = x.shape
    queries, keys, values = F.linear(x, weight).chunk(3, dim=-1)
    scores = queries @ keys.transpose(1, 2) / math.sqrt(width)
    if mask is not None:
        scores = scores.masked_fill(mask, float("-inf"))
    mixed = torch.softmax(scores, dim=-1) @ values
    return F.layer_norm(x + mixed, [64])


def encode_{n}(image: Annotated[Tensor, "float32[batch, 3, 32, 32]"], depth: int) -> Tuple[Tensor, List[float]]:
    features = F.relu(F.conv2d(image, torch.ones(64, 3, 3, 3), padding=1))
    tokens = F.max_pool2d(features, 2).flatten(2).transpose(1, 2)
    weight = torch.zeros(192, 64)
    norms: List[float] = []
    for layer in range(depth):
        tokens = attend_{n}(tokens, weight)
        if layer % 2 == 0 and len(norms) < {n}:
            norms.append(float(tokens.pow(2).mean()))
    return tokens.mean(1) @ torch.ones(64, 10), norms
"""


def script() -> list[str]:
    count = -(-LINES // BLOCK.count("\n"))
    return (HEADER + "".join(BLOCK.format(n=n) for n in range(count))).splitlines()


async def measure(folder: str, options: list[str]) -> tuple[float, list[float]]:
    client, answers = LanguageClient("benchmark", "1"), asyncio.Queue[types.PublishDiagnosticsParams]()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda parameters: answers.put_nowait(parameters))

    async def answered(version: int, codes: list[str], since: float) -> float:
        answer = await asyncio.wait_for(answers.get(), 60)
        if (answer.version, [found.code for found in answer.diagnostics]) != (version, codes):
            sys.exit(f"version {version} should get {codes}, but the answer is {answer}")
        return time.perf_counter() - since

    await client.start_io(sys.executable, "-m", "ndscript", "lsp", *options)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    lines, uri = script(), Path(folder, "model.py").as_uri()
    start = time.perf_counter()
    opened = types.TextDocumentItem(uri, "python", 0, "\n".join(lines) + "\n")
    client.text_document_did_open(types.DidOpenTextDocumentParams(opened))
    first, later = await answered(0, [], start), []

    line = lines.index("    batch, time, width = x.shape")
    for version in range(1, EDITS + 1):
        text, removed, codes = ("    print(x @ weight)\n", 0, ["shape-mismatch"]) if version % 2 else ("", 1, [])
        place = types.Range(types.Position(line, 0), types.Position(line + removed, 0))
        document = types.VersionedTextDocumentIdentifier(version, uri)
        change = types.TextDocumentContentChangePartial(place, text)
        start = time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        later.append(await answered(version, codes, start))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return first, later


def main() -> int:
    is_slow = False
    for mode, options in MODES.items():
        with tempfile.TemporaryDirectory() as folder:
            first, later = asyncio.run(measure(folder, options))
        median, slowest = statistics.median(later), max(later)
        print(f"{mode}, {len(script()):,} lines; opening the file: {first * 1000:.0f} ms")
        print(f"  {EDITS} edits: median {median * 1000:.0f} ms, slowest {slowest * 1000:.0f} ms")
        is_slow |= median >= MEDIAN_SECONDS or slowest >= SLOWEST_SECONDS
    used = os.times()
    per_check = (used.children_user + used.children_system) / (len(MODES) * (EDITS + 1))
    print(f"the server's processor time for each check, with a share of its start: {per_check * 1000:.0f} ms")
    return int(is_slow)


if __name__ == "__main__":
    sys.exit(main())
