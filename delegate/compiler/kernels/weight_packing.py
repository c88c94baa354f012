"""Weight packing: the constant factor of a GEMM, rearranged in the order in which the kernel reads it.

A layout depends on the device, but not on the number of rows or on the tile. So the plans for all the input shapes of
a model name the same packed weights, and the device holds them once.
"""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from delegate.compiler.ir.views import Buffer, View
from delegate.graph import Array

_PACKED: weakref.WeakKeyDictionary[Buffer, dict[object, View]] = weakref.WeakKeyDictionary()
"""An unrolled loop multiplies by the same weights many times."""


class Layout(NamedTuple):
    """The columns are cut into vectors, of which the last moves back to end where they do."""

    lanes: int
    words: int
    """Along the depth, with room for zeros after the last."""
    per_word: int
    """How many values of the depth are held together, as a dot-product instruction takes them."""
    run: int
    """The depth is made of runs of this many values, and no word spans two."""
    in_panels: bool
    """Whether the words of one vector follow one another, as a CPU streams them, or else the vectors of one word."""
    is_coded: bool = False
    """Whether a word holds `per_word` unsigned codes: value `n` is in byte `n % 4`, and counts from the least."""


def packed(weights: View, layout: Layout) -> View:
    """A view with the axes (group, vector, word, lane). Its values are made only when they are stored."""

    def pack() -> View:
        groups, _, columns = weights.shape
        shape = groups, -(-columns // layout.lanes), layout.words, layout.lanes
        dtype = np.dtype(
            np.int32 if layout.is_coded else f"{weights.dtype.kind}{layout.per_word * weights.dtype.itemsize}"
        )
        order = (0, 1, 2, 3) if layout.in_panels else (0, 2, 1, 3)
        make = functools.partial(_pack, weights.array(), layout, shape, order)
        return View.dense(Buffer(dtype, math.prod(shape), make), shape, order)

    return remembered(weights, layout, pack)


def remembered(weights: View, layout: Hashable, pack: Callable[[], View]) -> View:
    known, key = _PACKED.setdefault(weights.buffer, {}), (weights[1:], layout)
    if key not in known:
        known[key] = pack()
    return known[key]


def in_words(columns: Array, layout: Layout) -> Array:
    """Weights whose last axis is the depth, with each run filled up to whole words.

    Where the last word of a run moves back over values that are counted already, their weights are zero.
    """
    runs = columns.reshape(*columns.shape[:-1], -1, layout.run)
    if spare := -layout.run % layout.per_word:
        runs = np.insert(runs, [layout.run + spare - layout.per_word] * spare, 0, axis=-1)
    return np.ascontiguousarray(runs).reshape(*columns.shape[:-1], -1)


def _pack(weights: Array, layout: Layout, shape: tuple[int, ...], order: tuple[int, ...]) -> Array:
    words = _as_codes(weights, layout) if layout.is_coded else _as_words(weights, layout)
    (groups, depth, columns), lanes = words.shape, layout.lanes
    memory = np.zeros([shape[axis] for axis in order], words.dtype)
    vectors, whole = memory.transpose(order)[:, :, :depth], columns // lanes
    vectors[:, :whole] = words[..., : whole * lanes].reshape(groups, depth, whole, lanes).swapaxes(1, 2)
    vectors[:, whole:] = words[:, np.newaxis, :, columns - lanes :]
    return memory.ravel()


def _as_words(weights: Array, layout: Layout) -> Array:
    if layout.per_word == 1:
        return weights
    return in_words(weights.swapaxes(1, 2), layout).view(f"i{layout.per_word * weights.itemsize}").swapaxes(1, 2)


def _as_codes(weights: Array, layout: Layout) -> Array:
    bits, fields = 32 // layout.per_word, layout.per_word // 4
    codes = np.ascontiguousarray(weights.swapaxes(1, 2)).view(np.uint8) + np.uint8(1 << bits - 1)
    quads = codes.view(np.int32).reshape(*codes.shape[:2], -1, fields)
    words: Array = functools.reduce(np.bitwise_or, (quads[..., field] << bits * field for field in range(fields)))
    return words.swapaxes(1, 2)
