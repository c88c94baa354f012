"""Spreading the values of a tensor out, along every axis alike."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import NATIVE, integers, require
from delegate.ops.core.moving import Moving, along, require_scalar, with_axis
from delegate.ops.core.primitives import pad


def dilated_size(size: int, factor: int) -> int:
    return max((size - 1) * factor + 1, 0)


def dilated(x: Array, factors: Sequence[int], fill: Array) -> Array:
    """Each value gets an axis of its own, which is padded and merged back."""
    for axis, factor in enumerate(factors):
        if factor > 1 and (size := x.shape[axis]) > 1:
            pad_widths = [(0, factor - 1 if other == axis + 1 else 0) for other in range(x.ndim + 1)]
            spread = pad(np.expand_dims(x, axis + 1), pad_widths, fill).reshape(with_axis(x.shape, axis, size * factor))
            x = along(spread, axis, slice(dilated_size(size, factor)))
    return x


def require_positive(values: Sequence[int], rank: int, role: str) -> None:
    require(len(values) == rank and min(values, default=1) > 0, f"the {role} must be {rank} positive numbers")


class Dilate(Moving):
    name = "DILATE"
    types = NATIVE
    static_inputs = (1,)

    def shape(self, x: Tensor, factors: Array, fill: Tensor) -> Shape:
        require_positive(integers(factors), x.rank, "dilations")
        require_scalar(fill, "padding value")
        return tuple(map(dilated_size, x.shape, integers(factors)))

    def evaluate(self, x: Array, factors: Array, fill: Array) -> Array:
        return dilated(x, integers(factors), fill.reshape(()))
