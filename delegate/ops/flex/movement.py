"""Flex ops that move values about. A converter falls back on them for a rank or a type that LiteRT's kernels lack."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import MOVABLE, NATIVE, DataDependentShape, integers, normalize_axis, require, require_types
from delegate.ops.core.moving import INTEGERS, Moving, along, read_integer, read_shape
from delegate.ops.core.sized import positions
from delegate.ops.flex.base import REALS, FlexOp, define
from delegate.ops.movement.blocks import BatchToSpaceND, DepthToSpace, SpaceToBatchND, SpaceToDepth
from delegate.ops.movement.gathering import Gather, GatherND, ReverseSequence, flat_positions
from delegate.ops.movement.generating import BroadcastTo, Fill, OneHot, Range, Tile, ZerosLike
from delegate.ops.movement.joining import Concatenation, Pack
from delegate.ops.movement.padding import MirrorPad, Pad
from delegate.ops.movement.rearranging import (
    ExpandDims,
    Rearranging,
    Reshape,
    ReverseV2,
    Slice,
    Split,
    SplitV,
    Squeeze,
    StridedSlice,
    Transpose,
    Unpack,
)
from delegate.ops.movement.scattering import ScatterND
from delegate.ops.movement.shapes import BroadcastArgs, ShapeOf, ShapeReader

define("Transpose", Transpose)
define("Reshape", Reshape, attribute_names={"new_shape": None})
define("Squeeze", Squeeze)
define("ExpandDims", ExpandDims)
define("Slice", Slice)
define("Split", Split, attribute_names={"num_splits": "num_split"})
define("SplitV", SplitV, attribute_names={"num_splits": "num_split"})
define("Pack", Pack, attribute_names={"values_count": "N"})
define("Unpack", Unpack)
define("ReverseV2", ReverseV2)
define("ReverseSequence", ReverseSequence)
define("Tile", Tile)
define("Fill", Fill)
define("ZerosLike", ZerosLike, types=NATIVE)
define("BroadcastTo", BroadcastTo)
define("BroadcastArgs", BroadcastArgs)
define("Pad", Pad)
define("PadV2", Pad)
define("MirrorPad", MirrorPad)
define("GatherNd", GatherND, assumed={"bad_indices_policy": ""})
define("ScatterNd", ScatterND, assumed={"bad_indices_policy": ""})
define("OneHot", OneHot)
define("Shape", ShapeOf, attribute_names={"out_type": None})
define("DepthToSpace", DepthToSpace, assumed={"data_format": "NHWC"})
define("SpaceToDepth", SpaceToDepth, assumed={"data_format": "NHWC"})


class FlexIdentity(FlexOp, Rearranging):
    name = "FlexIdentity"
    types = MOVABLE | {TensorType.VARIANT}

    def evaluate(self, x: Array) -> Array:
        return x


define("StopGradient", FlexIdentity)


class FlexSize(FlexOp, ShapeReader):
    name = "FlexSize"

    def shape(self, x: Tensor) -> Shape:
        return ()

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.outputs, INTEGERS)
        return lambda x: np.array(x.size)


class FlexRange(FlexOp, Range):
    name = "FlexRange"

    def prepare(self, node: Node) -> Evaluator:
        require_types([*node.operands, *node.outputs], REALS)
        return self.evaluate

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Array:
        """TensorFlow multiplies where LiteRT adds up steps."""
        steps = np.arange(*self.shape(start, limit, delta)).astype(start.dtype)
        return np.asarray(start.reshape(()) + steps * delta.reshape(()))


@dataclass(frozen=True)
class FlexStridedSlice(FlexOp, Rearranging):
    name = "FlexStridedSlice"
    static_inputs = (1, 2, 3)
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def evaluate(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        """Unlike LiteRT, TensorFlow ignores `begin_mask` on an axis that shrinks, and new axes past the entries."""
        begin_mask, new_axis_mask = self.begin_mask & ~self.shrink_axis_mask, self.new_axis_mask % 2**begin.size
        builtin = StridedSlice(begin_mask, self.end_mask, self.ellipsis_mask, new_axis_mask, self.shrink_axis_mask)
        return builtin.evaluate(x, begin, end, strides)


@dataclass(frozen=True)
class FlexConcatV2(FlexOp, Moving):
    """The axis follows the `N` parts."""

    name = "FlexConcatV2"
    N: int = 2

    @property
    def static_inputs(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.N,)

    def shape(self, first: Tensor, *others: Any) -> Shape:
        require(len(others) == self.N > 0, f"it must have {self.N} parts and an axis")
        return Concatenation(read_integer(others[-1], "axis")).shape(first, *others[:-1])

    def evaluate(self, *inputs: Array) -> Array:
        return Concatenation(read_integer(inputs[-1], "axis")).evaluate(*inputs[:-1])


@dataclass(frozen=True)
class FlexGatherV2(FlexOp, Moving):
    name = "FlexGatherV2"
    index_inputs = (1,)
    static_inputs = (2,)
    batch_dims: int = 0

    def shape(self, x: Tensor, indices: Tensor, axis: Array) -> Shape:
        return Gather(read_integer(axis, "axis"), self.batch_dims).shape(x, indices)

    def evaluate(self, x: Array, indices: Array, axis: Array) -> Array:
        return Gather(read_integer(axis, "axis"), self.batch_dims).evaluate(x, indices)


class _BatchBlocks(FlexOp, Moving):
    """The builtin ops want exactly one axis after the spatial ones, so any number of them count as one."""

    types = NATIVE
    static_inputs = (1, 2)
    builtin: ClassVar[SpaceToBatchND | BatchToSpaceND]

    def shape(self, x: Tensor, block_shape: Array, margins: Array) -> Shape:
        merged, rest = _with_one_last_axis(x.shape, block_shape)
        return (*self.builtin.shape(dataclasses.replace(x, shape=merged), block_shape, margins)[:-1], *rest)

    def prepare(self, node: Node) -> Evaluator:
        move = self.builtin.prepare(node)

        def evaluate(x: Array, block_shape: Array, margins: Array) -> Any:
            merged, rest = _with_one_last_axis(x.shape, block_shape)
            moved = move(x.reshape(merged), block_shape, margins)
            return moved.reshape((*moved.shape[:-1], *rest))

        return evaluate


def _with_one_last_axis(shape: Shape, block_shape: Array) -> tuple[Shape, Shape]:
    """The new shape, and the axes that its last one stands for."""
    kept = 1 + block_shape.size
    require(len(shape) >= kept, f"blocks of {block_shape.size} axes do not fit an input of shape {list(shape)}")
    return (*shape[:kept], math.prod(shape[kept:])), shape[kept:]


define("SpaceToBatchND", _BatchBlocks, builtin=SpaceToBatchND())
define("BatchToSpaceND", _BatchBlocks, builtin=BatchToSpaceND())


class FlexRoll(FlexOp, Moving):
    name = "FlexRoll"
    static_inputs = (1, 2)

    def shape(self, x: Tensor, shifts: Array, axes: Array) -> Shape:
        require(shifts.shape == axes.shape, "it needs one shift for each axis that it names")
        return x.shape

    def evaluate(self, x: Array, shifts: Array, axes: Array) -> Array:
        for shift, listed in zip(integers(shifts), integers(axes), strict=True):
            axis = normalize_axis(listed, x.ndim)
            if cut := -shift % max(x.shape[axis], 1):
                x = np.concatenate([along(x, axis, slice(cut, None)), along(x, axis, slice(cut))], axis)
        return x


class FlexMatrixBandPart(FlexOp, Moving):
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""

    name = "FlexMatrixBandPart"
    types = NATIVE
    static_inputs = (1, 2)

    def shape(self, x: Tensor, below: Array, above: Array) -> Shape:
        require(x.rank >= 2, f"an input of shape {list(x.shape)} holds no matrix")
        return x.shape

    def evaluate(self, x: Array, below: Array, above: Array) -> Any:
        lower, upper = (read_integer(count, "number of diagonals") for count in (below, above))
        diagonals = positions(x.shape[-1]) - positions(x.shape[-2])[:, None]
        is_kept = ((lower < 0) | (-diagonals <= lower)) & ((upper < 0) | (diagonals <= upper))
        return np.where(is_kept, x, x.dtype.type(0))


class FlexTensorScatterUpdate(FlexOp, Moving):
    name = "FlexTensorScatterUpdate"
    assumed: ClassVar = {"bad_indices_policy": ""}
    index_inputs = (1,)

    def shape(self, x: Tensor, indices: Tensor, updates: Tensor) -> Shape:
        return ScatterND().shape(indices, updates, np.array(x.shape, np.int64))

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        indexed = indices.shape[-1]
        rows = np.array(x).reshape((math.prod(x.shape[:indexed]), *x.shape[indexed:]))
        self.combine(rows, np.asarray(flat_positions(indices, x.shape)), np.asarray(updates))
        return rows.reshape(x.shape)

    @staticmethod
    def combine(rows: Array, positions: Array, updates: Array) -> None:
        rows[positions] = updates


define("TensorScatterAdd", FlexTensorScatterUpdate, types=NATIVE, combine=np.add.at)


class FlexBroadcastGradientArgs(FlexOp):
    """For each of two shapes, the axes along which its gradient must be summed."""

    name = "FlexBroadcastGradientArgs"
    types = BroadcastArgs.types

    def shape(self, first: Tensor, second: Tensor) -> Shape:
        raise DataDependentShape(2)

    def evaluate(self, first: Array, second: Array) -> list[Array]:
        rank, shapes = len(BroadcastArgs().evaluate(first, second)), [read_shape(first), read_shape(second)]
        if shapes[0] == shapes[1]:
            return [first[:0], second[:0]]
        return [np.flatnonzero(np.array((1,) * (rank - len(shape)) + shape) == 1) for shape in shapes]
