"""Ops on text."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.ops.core.base import DataDependentShape, KnownOp, require

_MAX_GRAMS = 2**22


@dataclass(frozen=True)
class SkipGram(KnownOp):
    """The runs of `ngram_size` words of the first string, with up to `max_skip_size` words skipped at each step."""

    name = "SKIP_GRAM"
    options_table = "SkipGramOptions"
    types = frozenset({TensorType.STRING})
    ngram_size: int = 1
    max_skip_size: int = 0
    include_all_ngrams: bool = False

    def shape(self, text: Tensor) -> Shape:
        require(text.size, "its input holds no string")
        require(self.ngram_size >= 1, f"ngram_size is {self.ngram_size}")
        raise DataDependentShape

    def evaluate(self, text: Array) -> Array:
        words = _words(text.flat[0])
        grams = self._positions(len(words)) if len(words) >= self.ngram_size else []
        # LiteRT lists a run after all those that extend it.
        grams.sort(key=lambda gram: (*gram, math.inf))
        return np.array([b" ".join(words[position] for position in gram) for gram in grams], object)

    def _positions(self, count: int) -> list[tuple[int, ...]]:
        reach = min(self.max_skip_size + 1, count)
        shorter: list[tuple[int, ...]] = []
        grams: list[tuple[int, ...]] = [(position,) for position in range(count)]
        for _ in range(self.ngram_size - 1):
            shorter += grams if self.include_all_ngrams else []
            require(len(shorter) + len(grams) * reach <= _MAX_GRAMS, f"it would give over {_MAX_GRAMS} strings")
            grams = [(*gram, gram[-1] + step) for gram in grams for step in range(1, min(reach + 1, count - gram[-1]))]
        return shorter + grams


def _words(text: bytes) -> list[bytes]:
    """LiteRT never splits at the first byte, so it drops the word after a leading space unless that is the last."""
    *pieces, last = re.split(rb"(?!^)\s", text)
    return [piece for piece in pieces if piece[:1].strip()] + ([last] if last else [])
