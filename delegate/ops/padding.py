"""Ops that surround a tensor with one value."""

from __future__ import annotations

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import NUMBERS, KnownOp, require
from delegate.ops.primitives import Margins, pad, padded_shape


def read_margins(paddings: Array, rank: int) -> Margins:
    require(paddings.shape == (rank, 2), f"the paddings must have shape {[rank, 2]}, not {list(paddings.shape)}")
    require((paddings >= 0).all(), "the paddings must not be negative")
    return [(before, after) for before, after in paddings.tolist()]


class Pad(KnownOp):
    name = "PAD"
    types = NUMBERS
    static_inputs = (1,)

    def shape(self, x: Tensor, paddings: Array, fill: Tensor | None = None) -> Shape:
        require(fill is None or fill.size == 1, "the padding value must be a single number")
        return padded_shape(x.shape, read_margins(paddings, x.rank))

    def evaluate(self, x: Array, paddings: Array, fill: Array | None = None) -> Array:
        return pad(x, read_margins(paddings, x.ndim), 0 if fill is None else fill.reshape(()))


class PadV2(Pad):
    name = "PADV2"
