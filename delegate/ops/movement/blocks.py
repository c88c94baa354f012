"""Ops that move blocks of an image between its spatial axes and its channels or its batch."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import NATIVE, require
from delegate.ops.core.moving import Moving, read_shape, stored_zero
from delegate.ops.core.primitives import PadWidths, pad, padded_shape
from delegate.ops.movement.padding import read_pad_widths
from delegate.ops.movement.rearranging import Rearranging
from delegate.sizes import is_zero


@dataclass(frozen=True)
class BlockShuffle(Rearranging):
    block_size: int = 1

    def _sizes(self, x: Array) -> Shape:
        require(x.ndim == 4 and self.block_size > 0, "the input must have rank 4, and blocks a positive size")
        return (*x.shape, self.block_size)


class DepthToSpace(BlockShuffle):
    name = "DEPTH_TO_SPACE"
    options_table = "DepthToSpaceOptions"

    def evaluate(self, x: Array) -> Array:
        batch, height, width, channels, block = self._sizes(x)
        require(channels % block**2 == 0, f"{channels} channels do not make whole blocks of {block} by {block}")
        blocks = x.reshape((batch, height, width, block, block, channels // block**2))
        return blocks.transpose((0, 1, 3, 2, 4, 5)).reshape((batch, height * block, width * block, blocks.shape[5]))


class SpaceToDepth(BlockShuffle):
    name = "SPACE_TO_DEPTH"
    options_table = "SpaceToDepthOptions"

    def evaluate(self, x: Array) -> Array:
        batch, height, width, channels, block = self._sizes(x)
        rows, columns = _count_blocks((height, width), (block, block))
        blocks = x.reshape((batch, rows, block, columns, block, channels))
        return blocks.transpose((0, 1, 3, 2, 4, 5)).reshape((batch, rows, columns, channels * block**2))


class SpaceToBatchND(Moving):
    name = "SPACE_TO_BATCH_ND"
    types = NATIVE
    static_inputs = (1, 2)

    def shape(self, x: Tensor, block_shape: Array, paddings: Array) -> Shape:
        block, pad_widths = _read_blocks(x.rank, block_shape, paddings)
        batch, *space, channels = padded_shape(x.shape, pad_widths)
        return (batch * math.prod(block), *_count_blocks(tuple(space), block), channels)

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs)
        zero = stored_zero(node.outputs[0])

        def evaluate(x: Array, block_shape: Array, paddings: Array) -> Array:
            block, pad_widths = _read_blocks(x.ndim, block_shape, paddings)
            x = pad(x, pad_widths, zero) if not all(map(is_zero, paddings.flat)) else x
            counts, channels = _count_blocks(x.shape[1:-1], block), x.shape[-1]
            split = x.reshape((x.shape[0], *itertools.chain(*zip(counts, block, strict=True)), channels))
            return split.transpose(_block_axes_first(block)).reshape((x.shape[0] * math.prod(block), *counts, channels))

        return evaluate


class BatchToSpaceND(Rearranging):
    name = "BATCH_TO_SPACE_ND"
    static_inputs = (1, 2)

    def evaluate(self, x: Array, block_shape: Array, crops: Array) -> Array:
        block, pad_widths = _read_blocks(x.ndim, block_shape, crops)
        batch, rest = divmod(x.shape[0], math.prod(block))
        require(rest == 0, f"a batch of {x.shape[0]} does not make whole blocks of {list(block)}")
        order = _block_axes_first(block)
        split = x.reshape((*block, batch, *x.shape[1:])).transpose([order.index(axis) for axis in sorted(order)])
        shape = (batch, *(count * size for count, size in zip(x.shape[1:-1], block, strict=True)), x.shape[-1])
        kept = [slice(before, size - after) for size, (before, after) in zip(shape, pad_widths, strict=True)]
        require(all(part.start <= part.stop for part in kept), f"the crops are larger than the image {list(shape)}")
        return split.reshape(shape)[tuple(kept)]


def _read_blocks(rank: int, block_shape: Array, paddings: Array) -> tuple[Shape, PadWidths]:
    """The size of a block along each spatial axis, and the pad widths of every axis."""
    block = read_shape(block_shape)
    require(len(block) == rank - 2 and all(block), f"{list(block)} is not a block for an input of rank {rank}")
    return block, [(0, 0), *read_pad_widths(paddings, len(block)), (0, 0)]


def _count_blocks(space: Shape, block: Shape) -> Shape:
    pairs = list(zip(space, block, strict=True))
    require(all(size % part == 0 for size, part in pairs), f"blocks of {list(block)} do not divide {list(space)}")
    return tuple(size // part for size, part in pairs)


def _block_axes_first(block: Shape) -> list[int]:
    """Turns (batch, count, block, count, block, ..., channels) into (*blocks, batch, *counts, channels)."""
    channels = 1 + 2 * len(block)
    return [*range(2, channels, 2), 0, *range(1, channels, 2), channels]
