"""Weights for x86's `pmaddubsw`, which multiplies twice as many values as `pmaddwd` but saturates each sum of two.

Inputs lie in 0 to 255, so a sum can saturate only if both weights have one sign and together exceed 128. Complementing
one of the two inputs turns the sign of its weight, since `x * w == 255 * w + (255 - x) * -w`. A mask says where to do
that. The vectors of a tile share one mask, which makes it cheap, but leaves about one word in a hundred in which they
need it both ways. What does not fit there goes into an extra word, and so every sum is exact.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.weight_packing import Layout, in_words, remembered
from delegate.graph import Array

_WORD_BYTES = 4
_MOST_IN_A_PAIR = 128
"""255 times this still fits 16 bits."""
_CHUNK = 2**18
"""Weights that are worked on at a time, so that they stay in cache."""


class PairLayout(NamedTuple):
    """A panel holds the columns of one tile, as records of `vectors` vectors of weights and then one more vector.

    Its first record has the sums to start from, and then the numbers of its first extra record and of the one past its
    last. Each further record is a word with its mask. The extra words follow all the panels, and take two records each:
    the second holds the number of the word whose inputs they multiply.
    """

    words: Layout
    vectors: int

    @property
    def record(self) -> int:
        """In ints."""
        return (self.vectors + 1) * self.words.lanes


def packed_pairs(weights: View, layout: PairLayout) -> View:
    """A view with the axes (group, panel, record, int). The extra words lie beyond it."""

    def pack() -> View:
        groups, _, columns = weights.shape
        shape = groups, -(-columns // (layout.vectors * layout.words.lanes)), 1 + layout.words.words, layout.record
        make = functools.partial(_pack, weights.array(), layout, shape)
        return View.dense(Buffer(np.dtype(np.int32), math.prod(shape), make), shape)

    return remembered(weights, layout, pack)


def _pack(weights: Array, layout: PairLayout, shape: tuple[int, ...]) -> Array:
    panels = np.zeros((shape[0] * shape[1], shape[2], layout.vectors + 1, layout.words.lanes), np.int32)
    extras, count, start = [], len(panels) * shape[2], 0
    for chunk in _panels(weights, layout, shape[1]):
        own = panels[start : (start := start + len(chunk))]
        own[:, 1:], constants, rest = _fitted(chunk)
        own[:, 0, :-1] = constants.sum(axis=1)
        owners, records = _extra_words(rest, own)
        edges = count + 2 * np.searchsorted(owners, np.arange(len(own) + 1))
        own[:, 0, -1, 0], own[:, 0, -1, 1], count = edges[:-1], edges[1:], edges[-1]
        extras.append(records.ravel())
    return np.concatenate([panels.ravel(), *extras])


def _panels(weights: Array, layout: PairLayout, count: int) -> Iterator[Array]:
    """Some at a time, as int16 with the axes (panel, word, vector, lane, value). The last vector moves back."""
    lanes, (_, depth, columns) = layout.words.lanes, weights.shape
    starts = np.minimum(np.arange(count * layout.vectors) * lanes, columns - lanes)
    picks = (starts[:, np.newaxis] + np.arange(lanes)).reshape(count, -1)
    step = max(_CHUNK // (depth * picks.shape[1]), 1)
    for group in weights:
        for first in range(0, count, step):
            values = in_words(group.T[picks[first : first + step]].astype(np.int16), layout.words)
            yield values.reshape(len(values), layout.vectors, lanes, -1, _WORD_BYTES).transpose(0, 3, 1, 2, 4)


def _fitted(words: Array) -> tuple[Array, Array, Array]:
    """For weights with the axes (..., vector, lane, value): their records, what those leave out of each sum because of
    the complement, and the weights that did not fit."""
    first, second = words[..., ::2].copy(), words[..., 1::2].copy()
    plain, turned = (np.abs(first + sign * second).max(axis=-3, keepdims=True) for sign in (1, -1))
    is_turned = turned < plain
    signs = 1 - 2 * is_turned.astype(np.int16)
    kept_first = np.clip(first, -128, 127)
    least, most = -_MOST_IN_A_PAIR - np.minimum(kept_first, 0), _MOST_IN_A_PAIR - np.maximum(kept_first, 1)
    kept_second = np.clip(second * signs, least, most)
    pairs = [kept_first & 0xFF | kept_second << 8, is_turned * np.int16(-256)]
    records = np.ascontiguousarray(np.concatenate(pairs, axis=-3)).view(np.int32)[..., 0]
    constants = -255 * (kept_second * is_turned).sum(axis=-1, dtype=np.int32)
    rest = np.stack([first - kept_first, second - kept_second * signs], axis=-1).reshape(words.shape)
    return records, constants, rest


def _extra_words(rest: Array, panels: Array) -> tuple[Array, Array]:
    """Their panels, in order, and their records. Their constants are added to the first records of `panels`."""
    places = np.argwhere(rest.any(axis=(2, 3, 4)))
    rest, owners, found = rest[*places.T], [places[:0, 0]], [np.zeros((0, 2, *panels.shape[2:]), np.int32)]
    while len(places):
        records, constants, rest = _fitted(rest)
        np.add.at(panels[:, 0, :-1], places[:, 0], constants)
        owners.append(places[:, 0])
        found.append(np.stack([records, np.broadcast_to(places[:, 1, None, None], records.shape)], 1, dtype=np.int32))
        is_left = rest.any(axis=(1, 2, 3))
        places, rest = places[is_left], rest[is_left]
    order = np.argsort(every := np.concatenate(owners), kind="stable")
    return every[order], np.concatenate(found)[order]
