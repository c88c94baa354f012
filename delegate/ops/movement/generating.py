"""Ops that make a large tensor out of a small one or out of a few numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import NUMBERS, KnownOp, normalize_axis, require, require_types
from delegate.ops.core.moving import Moving, read_count, read_shape, require_scalar
from delegate.ops.core.sized import as_scalar, positions, spread


class Fill(Moving):
    name = "FILL"
    static_inputs = (0,)

    def shape(self, sizes: Array, value: Tensor) -> Shape:
        require_scalar(value, "value")
        return read_shape(sizes)

    def evaluate(self, sizes: Array, value: Array) -> Any:
        return spread(value.reshape(()), read_shape(sizes))


class ZerosLike(Moving):
    name = "ZEROS_LIKE"
    types = NUMBERS

    def shape(self, x: Tensor) -> Shape:
        return x.shape

    def evaluate(self, x: Array) -> Any:
        return spread(np.zeros((), x.dtype), x.shape)


class BroadcastTo(Moving):
    name = "BROADCAST_TO"
    static_inputs = (1,)

    def shape(self, x: Tensor, sizes: Array) -> Shape:
        shape = read_shape(sizes)
        pairs = zip(reversed(x.shape), reversed(shape), strict=False)
        fits = x.rank <= len(shape) and all(own is size or own in (1, size) for own, size in pairs)
        require(fits, f"shape {list(x.shape)} does not broadcast to {list(shape)}")
        return shape

    def evaluate(self, x: Array, sizes: Array) -> Any:
        return spread(x, read_shape(sizes))


class Tile(Moving):
    name = "TILE"
    static_inputs = (1,)

    def shape(self, x: Tensor, multiples: Array) -> Shape:
        require(multiples.size == x.rank, f"there are {multiples.size} multiples for {x.rank} axes")
        return tuple(size * count for size, count in zip(x.shape, read_shape(multiples), strict=True))

    def evaluate(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, read_shape(multiples))


class Range(KnownOp):
    name = "RANGE"
    static_inputs = (0, 1, 2)

    def shape(self, start: Array, limit: Array, delta: Array) -> Shape:
        require(start.size == limit.size == delta.size == 1, "start, limit and delta must be single numbers")
        first, last, step = start.item(), limit.item(), delta.item()
        reaches = first <= last if step > 0 else step < 0 and first >= last
        require(reaches, f"steps of {step} do not lead from {first} to {last}")
        if start.dtype.kind != "f":
            return (-((first - last) // step),)
        with np.errstate(all="ignore"):
            steps = ((limit - start) / delta).item()
        require(math.isfinite(steps), f"steps of {step} from {first} to {last} are too many")
        return (math.ceil(steps),)

    def prepare(self, node: Node) -> Evaluator:
        require_types([*node.operands, *node.outputs], NUMBERS)
        return self.evaluate

    def evaluate(self, start: Array, limit: Array, delta: Array) -> Any:
        if start.dtype.kind != "f":
            (count,), dtype = self.shape(start, limit, delta), np.int64
            return as_scalar(start.item(), dtype) + positions(count, dtype) * as_scalar(delta.item(), dtype)
        # LiteRT adds one step at a time, so that floats gather its rounding errors.
        steps = np.full(self.shape(start, limit, delta), delta.item(), start.dtype)
        steps[:1] = start.item()
        return steps.cumsum(dtype=start.dtype)


@dataclass(frozen=True)
class OneHot(Moving):
    """An index outside the depth is no error: it turns nothing on."""

    name = "ONE_HOT"
    options_table = "OneHotOptions"
    index_inputs = (0,)
    static_inputs = (1,)
    axis: int = -1

    def shape(self, indices: Tensor, depth: Array, on: Tensor, off: Tensor) -> Shape:
        require_scalar(on, "on value")
        require_scalar(off, "off value")
        axis, size = normalize_axis(self.axis, indices.rank + 1), read_count(depth, "depth")
        return (*indices.shape[:axis], size, *indices.shape[axis:])

    def evaluate(self, indices: Array, depth: Array, on: Array, off: Array) -> Any:
        axis = normalize_axis(self.axis, indices.ndim + 1)
        classes = np.arange(depth.item(), dtype=np.int32).reshape((depth.item(), *[1] * (indices.ndim - axis)))
        return np.where(np.expand_dims(indices, axis) == classes, on.reshape(()), off.reshape(()))
