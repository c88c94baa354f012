"""Ops that surround a tensor with one value or with its mirror image."""

from __future__ import annotations

import enum
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import NATIVE, require
from delegate.ops.core.moving import Moving, along, require_scalar, stored_zero
from delegate.ops.core.primitives import PadWidths, pad, padded_shape


def read_pad_widths(paddings: Array, rank: int) -> PadWidths:
    require(paddings.shape == (rank, 2), f"the paddings must have shape {[rank, 2]}, not {list(paddings.shape)}")
    pad_widths = [(before, after) for before, after in paddings.tolist()]
    require(all(width >= 0 for widths in pad_widths for width in widths), "the paddings must not be negative")
    return pad_widths


class Pad(Moving):
    name = "PAD"
    types = NATIVE
    static_inputs = (1,)

    def shape(self, x: Tensor, paddings: Array, fill: Tensor | None = None) -> Shape:
        if fill is not None:
            require_scalar(fill, "padding value")
        return padded_shape(x.shape, read_pad_widths(paddings, x.rank))

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs)
        zero = stored_zero(node.outputs[0])

        def evaluate(x: Array, paddings: Array, fill: Array | None = None) -> Array:
            return pad(x, read_pad_widths(paddings, x.ndim), zero if fill is None else fill.reshape(()))

        return evaluate


class PadV2(Pad):
    name = "PADV2"


class MirrorMode(enum.IntEnum):
    REFLECT = 0
    SYMMETRIC = 1


@dataclass(frozen=True)
class MirrorPad(Moving):
    name = "MIRROR_PAD"
    options_table = "MirrorPadOptions"
    static_inputs = (1,)
    mode: MirrorMode = MirrorMode.REFLECT

    @property
    def _edge(self) -> int:
        """How many values at each end stay out of the mirror image."""
        return int(self.mode is MirrorMode.REFLECT)

    def shape(self, x: Tensor, paddings: Array) -> Shape:
        pad_widths = read_pad_widths(paddings, x.rank)
        for size, widest in zip(x.shape, map(max, pad_widths), strict=True):
            require(
                not widest or widest <= size - self._edge, f"an axis of {size} is too short to mirror {widest} values"
            )
        return padded_shape(x.shape, pad_widths)

    def evaluate(self, x: Array, paddings: Array) -> Array:
        for axis, (before, after) in reversed(list(enumerate(read_pad_widths(paddings, x.ndim)))):
            if before or after:
                end = x.shape[axis] - self._edge
                head = along(x, axis, slice(self._edge, self._edge + before))
                tail = along(x, axis, slice(end - after, end))
                x = np.concatenate([np.flip(head, axis), x, np.flip(tail, axis)], axis)
        return x
