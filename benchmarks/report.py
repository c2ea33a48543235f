"""The figures as a table and a chart, and their places in docs/performance.md."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import geometric_mean
from xml.sax.saxutils import escape

from benchmarks.measuring import TORCH, Row
from benchmarks.workload import HELD_OUT

CLASSES = {
    "scalar": "ints, floats, strings, lists and dicts",
    "small": "many operations on small tensors",
    "large": "few operations on large tensors",
    "call": "calling a small function from Python",
    "archive": "Silero VAD, for each chunk",
    "model": "whole models",
    "check": "compiling 2,000 lines",
    "start": "a new process, to its first result",
    "memory": "that process's peak memory",
}
DOCS = Path(__file__).parents[1] / "docs"
_LEFT, _OCTAVE, _LINE = 330, 62, 18  # Pixels.
_LOWEST, _HIGHEST = -2, 4  # Powers of two.


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cost(row: Row, value: float) -> str:
    if row.kind == "memory":
        return f"{figure(value / 1e6)} MB"
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{figure(value * scale)} {unit}"


def is_held_out(row: Row) -> bool:
    return f"{row.kind}/{row.name}" in HELD_OUT


def label(row: Row) -> str:
    return f"{row.kind}/{row.name}" + ", held out" * is_held_out(row) + f", {row.threads} threads" * (row.threads > 1)


def line(row: Row) -> str:
    return f"| {label(row)} | {row.peer} | {cost(row, row.theirs)} | {cost(row, row.ours)} | {figure(row.ratio)} |"


def table(rows: Sequence[Row]) -> str:
    head = ["| workload | peer | the peer | ndscript | ratio |", "| --- | --- | --: | --: | --: |"]
    return "\n".join([*head, *map(line, rows)])


def summary(rows: Sequence[Row]) -> str:
    lines = ["| class | what it measures | all | tuned on | held out |", "| --- | --- | --: | --: | --: |"]
    for kind, meaning in CLASSES.items():
        if chosen := [row for row in rows if (row.kind, row.peer, row.threads) == (kind, TORCH, 1)]:
            groups = chosen, *([row for row in chosen if is_held_out(row) == held] for held in (False, True))
            means = (figure(geometric_mean(row.ratio for row in group)) if group else "" for group in groups)
            lines.append(f"| {kind} | {meaning} | {' | '.join(means)} |")
    return "\n".join(lines)


def chart(rows: Sequence[Row]) -> str:
    """Bars from 1 on a logarithmic scale, so that twice as fast and twice as slow are equally long."""

    def place(ratio: float) -> int:
        return round(_LEFT + _OCTAVE * (min(max(math.log2(ratio), _LOWEST), _HIGHEST) - _LOWEST))

    width, bottom = place(2**_HIGHEST) + 50, 50 + _LINE * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 10}" width="{width}"'
        ' font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{place(1)}" y="18" text-anchor="middle">the peer\'s cost divided by ndscript\'s</text>',
    ]
    for power in range(_LOWEST, _HIGHEST + 1):
        x = place(2**power)
        parts.append(f'<path d="M{x} 44V{bottom}" stroke="{"#ddd" if power else "#222"}"/>')
        parts.append(f'<text x="{x}" y="38" text-anchor="middle">{2**power:g}</text>')
    for index, row in enumerate(rows):
        y, (start, end) = 50 + _LINE * index, sorted([place(1), place(row.ratio)])
        name = label(row) + f", against {row.peer}" * (row.peer != TORCH)
        colour = "#2a7ab0" if row.ratio >= 1 else "#d9822b"
        parts.append(f'<text x="{_LEFT - 10}" y="{y + 10}" text-anchor="end">{escape(name)}</text>')
        parts.append(f'<rect x="{start}" y="{y}" width="{end - start}" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{end + 5}" y="{y + 10}">{figure(row.ratio)}</text>')
    return "\n".join([*parts, "</svg>\n"])


def publish_table(name: str, content: str) -> None:
    page, place = DOCS / "performance.md", f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(place, f"{content}\n", page.read_text(encoding="utf-8"), count=1), encoding="utf-8")


def publish(rows: Sequence[Row]) -> None:
    publish_table("summary", summary(rows))
    publish_table("table", table(rows))
    (DOCS / "performance.svg").write_text(chart(rows), encoding="utf-8")
