"""SLICE for the device, when its start is known only at run time."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array, Shape
from delegate.ops.core.base import require
from delegate.ops.core.moving import read_shape
from delegate.ops.core.primitives import checked, take
from delegate.ops.movement.rearranging import Slice


class DynamicSlice(Slice):
    """No size is -1, so the shape of the result does not depend on where it begins."""

    static_inputs = (2,)  # type: ignore[assignment]
    index_inputs = (1,)

    def shape(self, *inputs: Any) -> Shape:
        x, begin, size = inputs
        shape = read_shape(size)
        require(begin.size == len(shape) == x.rank, "begin and size must have one value for each axis")
        require(all(map(int.__le__, shape, x.shape)), f"a slice of {list(shape)} does not fit into {list(x.shape)}")
        return shape

    def evaluate(self, x: Array, begin: Array, size: Array) -> Array:
        for axis, (length, limit) in enumerate(zip(read_shape(size), x.shape, strict=True)):
            start = checked(begin.reshape(-1)[axis : axis + 1], limit - length + 1)
            if length < limit:
                x = take(x, start.astype(np.int32) + np.arange(length, dtype=np.int32), axis)
        return x
