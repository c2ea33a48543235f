"""The processor's best exact instruction for sums of products of small integers.

Each adds, to every 32-bit lane of a total, the products of that lane's parts in two vectors: four bytes, or two words.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ndscript.runtime.native.kernels.vectors import joined, pieces, shuffled
from ndscript.runtime.native.machine import processors
from ndscript.runtime.native.machine.assembly import BYTE, I16, I32, WIDTHS, Value, constant, emit, external, spelled

_WORDS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}
_BYTES = {16: "ssse3.pmadd.ub.sw.128", 32: "avx2.pmadd.ub.sw", 64: "avx512.pmaddubs.w.512"}
MOST_NARROW_BYTES = 1024  # Of a row, after which sums in words must be widened.


@dataclass(frozen=True)
class Dot:
    add: Callable[[Value, Value, Value], Value]  # Takes the total, the activations and the weights.
    dtype: str  # Of the activations. The weights are signed, and as wide.
    vector_bytes: int
    rows: int = 6  # Of a tile that fits the registers.
    widened: Callable[[Value], Value] | None = None  # Makes a total of one that `add` keeps in another form.

    @property
    def shift(self) -> int:
        """What is taken from each activation, so that it fits."""
        return 128 * (self.dtype == "int8")

    def added(self, *vectors: Value) -> Value:
        if self.widened:
            return self.add(*vectors)
        lanes = min(self.vector_bytes // 4, vectors[0].lanes)
        return joined([self.add(*parts) for parts in zip(*(pieces(vector, lanes) for vector in vectors))])


def best_dot(pairs_fit: bool) -> Dot:
    """`pairs_fit` says that any two products add up within 16 bits. Otherwise vpmaddubsw would saturate."""
    target = processors.target()
    has = {feature[1:] for feature in target.features.split(",") if feature.startswith("+")}
    if not target.triple.startswith("x86_64"):
        return Dot(_sdot, "int8", 16) if "dotprod" in has else Dot(_plain, "int16", 16)
    widest = 16 if not {"avx", "avx2"} <= has else 64 if {"avx512f", "avx512bw"} <= has else 32
    if widest == 64 and {"avx512vnni", "avx512vl"} <= has:
        return Dot(_vpdpbusd, "uint8", 64)
    if widest >= 32 and "avxvnni" in has:
        return Dot(_vpdpbusd, "uint8", 32)
    if pairs_fit and widest == target.vector_bytes == 32 and target.name in ("znver1", "znver2"):
        return Dot(_in_words, "uint8", 32, 2, _from_words)
    return Dot(_vpmaddubsw, "uint8", widest, 5) if pairs_fit and "ssse3" in has else Dot(_vpmaddwd, "int16", widest)


def viewed(vector: Value, element: str) -> Value:
    lanes = vector.lanes * WIDTHS[vector.type] // WIDTHS[element]
    return emit(element, f"bitcast {vector} to {spelled(element, lanes)}", lanes)


def _called(name: str, element: str, lanes: int, *arguments: Value) -> Value:
    return Value(element, external(f"llvm.{name}", spelled(element, lanes), *arguments).text, lanes)


def _vpdpbusd(total: Value, left: Value, right: Value) -> Value:
    return _called(f"x86.avx512.vpdpbusd.{32 * total.lanes}", I32, total.lanes, total, left, right)


def _vpmaddwd(total: Value, left: Value, right: Value) -> Value:
    return total + _called(f"x86.{_WORDS[4 * total.lanes]}", I32, total.lanes, viewed(left, I16), viewed(right, I16))


def _vpmaddubsw(total: Value, left: Value, right: Value) -> Value:
    pairs = _called(f"x86.{_BYTES[4 * total.lanes]}", I16, 2 * total.lanes, viewed(left, BYTE), viewed(right, BYTE))
    return _vpmaddwd(total, pairs, constant(1, I16, pairs.lanes))


def _in_words(total: Value, left: Value, right: Value) -> Value:
    """Spares the one multiplier: it keeps the low 16 bits of the sum of pairs, and the sum of their high bytes."""
    pairs = _called(f"x86.{_BYTES[32]}", I16, 16, viewed(left, BYTE), viewed(right, BYTE))
    return viewed(viewed(total, I16) + joined([pairs, pairs >> 8]), I32)


def _from_words(total: Value) -> Value:
    wrapped, high = pieces(viewed(total, I16), 16)
    low = viewed(wrapped - (high << 8), I32)
    return _vpmaddwd((low & 0xFFFF) + (low >> 16 & 0xFFFF), high, constant(256, I16, 16))


def _sdot(total: Value, left: Value, right: Value) -> Value:
    return _called("aarch64.neon.sdot.v4i32.v16i8", I32, 4, total, viewed(left, BYTE), viewed(right, BYTE))


def _plain(total: Value, left: Value, right: Value) -> Value:
    products = viewed(left, I16).to(I32) * viewed(right, I16).to(I32)
    every_other = partial(shuffled, products, products)
    return total + every_other(range(0, products.lanes, 2)) + every_other(range(1, products.lanes, 2))
