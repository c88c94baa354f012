"""Ops that surround a tensor with one value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import NUMBERS, KnownOp, require

Margins: TypeAlias = Sequence[tuple[int, int]]
"""How many values come before and after the input along each axis."""


def read_margins(paddings: Array, rank: int) -> Margins:
    require(paddings.shape == (rank, 2), f"the paddings must have shape {[rank, 2]}, not {list(paddings.shape)}")
    require((paddings >= 0).all(), "the paddings must not be negative")
    return [(before, after) for before, after in paddings.tolist()]


def padded_shape(shape: Shape, margins: Margins) -> Shape:
    return tuple(before + size + after for size, (before, after) in zip(shape, margins, strict=True))


def pad(x: Array, margins: Margins, fill: Any) -> Array:
    """Like `np.pad`, whose own overhead exceeds the work on most layers."""
    padded = np.full(padded_shape(x.shape, margins), fill, x.dtype)
    padded[tuple(slice(before, before + size) for size, (before, _) in zip(x.shape, margins, strict=True))] = x
    return padded


class Pad(KnownOp):
    name = "PAD"
    types = NUMBERS
    static_inputs = (1,)

    def shape(self, x: Tensor, paddings: Array, fill: Tensor | None = None) -> Shape:
        require(fill is None or fill.size == 1, "the padding value must be a single number")
        return padded_shape(x.shape, read_margins(paddings, x.rank))

    def evaluate(self, x: Array, paddings: Array, fill: Array | None = None) -> Array:
        return pad(x, read_margins(paddings, x.ndim), 0 if fill is None else fill.item())


class PadV2(Pad):
    name = "PADV2"
