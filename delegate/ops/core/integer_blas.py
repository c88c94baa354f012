"""Exact integer products on BLAS, which has only floats."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array

_SHORTEST_RUN = 128
"""If float32 can sum fewer products than this exactly, computing in float64 is quicker."""


class FloatAccumulator(NamedTuple):
    """A float type to compute in, and how many products it can sum before the sum has to move to integers."""

    dtype: np.dtype[Any]
    run: int

    @classmethod
    def of(
        cls, x: Array, zero_point: int, weights: Array, depth: int, dtype: DTypeLike, divisible: bool = True
    ) -> FloatAccumulator:
        """For sums in `dtype` of `depth` products. `divisible` says that `multiply` may split a sum into runs."""
        if np.dtype(dtype).kind == "f":
            return cls(np.dtype(dtype), depth)
        largest = max(_magnitude(x, zero_point) * _magnitude(weights, 0), 1)
        if 2**24 // largest >= (min(depth, _SHORTEST_RUN) if divisible else depth):
            return cls(np.dtype(np.float32), 2**24 // largest)
        return cls(np.dtype(np.float64), 2**53 // largest)

    def load(self, x: Array, zero_point: int = 0) -> Array:
        return np.subtract(x, zero_point, dtype=self.dtype) if zero_point else x.astype(self.dtype, copy=False)

    def multiply(self, left: Array, right: Array, out: Array) -> Array:
        """The matrix product of operands that `load` has converted."""
        if out.dtype == self.dtype:
            return np.asarray(np.matmul(left, right, out=out))
        out[...] = left[..., : self.run] @ right[..., : self.run, :]
        for start in range(self.run, left.shape[-1], self.run):
            run = slice(start, start + self.run)
            out += (left[..., run] @ right[..., run, :]).astype(out.dtype)
        return out


def _magnitude(x: Array, zero_point: int) -> int:
    """A bound on `abs(x - zero_point)`. Wide types often hold only bytes less a zero point, which is worth a look."""
    if x.itemsize > 1:
        low, high = int(x.min(initial=0)), int(x.max(initial=0))
    else:
        low, high = (0, 255) if x.dtype.kind == "u" else (-128, 127)
    return max(zero_point - low, high - zero_point)
