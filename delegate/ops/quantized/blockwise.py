"""Tensors with a scale and a zero point for each block of their values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, BlockQuantization, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, require, require_types
from delegate.ops.core.primitives import block_matmul, matmul, once
from delegate.ops.core.storage import centred, plain_values
from delegate.ops.quantized.row_quantization import quantize_rows

BLOCK_SHAPE_TYPES = frozenset(TensorType[name] for name in ("INT2", "INT4", "UINT4", "INT8", "UINT8", "INT16"))
"""What a tensor with a block shape may hold."""


def has_block_shape(tensor: Tensor) -> bool:
    return isinstance(tensor.quantization, BlockQuantization) and bool(tensor.quantization.block_shape)


@dataclass(frozen=True, eq=False)
class Runs:
    """Blocks of any shape as runs of `length` consecutive values, with a row of `scales` for each run."""

    length: int
    scales: Array
    zero_points: Array | None
    """Shaped like the scales, or None if all are zero."""

    @classmethod
    def of(cls, tensor: Tensor) -> Runs:
        blocks = tensor.quantization
        if not isinstance(blocks, BlockQuantization) or blocks.axes:
            raise UnsupportedError(f"the multi-axis quantization of {tensor.name!r} is not implemented")
        require_types([blocks.scales], FLOAT_AND_HALF)
        shape, block = _shape_and_block(tensor, blocks)
        grid = [-(-size // step) for size, step in zip(shape, block, strict=True)]
        count = math.prod(grid)
        require(
            blocks.scales.size == count, f"{blocks.scales.size} blocks do not fit {tensor.name!r}, which has {count}"
        )
        # Where the last block of a row is cut short, runs are shorter than blocks so that all have one length.
        length = math.gcd(shape[-1], min(block[-1], shape[-1])) or 1
        starts = [*map(np.arange, shape[:-1]), np.arange(0, shape[-1], length)]
        owners = np.ix_(*(start // step for start, step in zip(starts, block, strict=True)))

        def for_each_run(parameters: Tensor) -> Array:
            require(parameters.size == blocks.scales.size, "its blocks need as many zero points as scales")
            values: Array = plain_values(parameters).reshape(grid)[owners].reshape(-1, 1)
            return values

        zero_points = None if blocks.zero_points is None else for_each_run(blocks.zero_points)
        is_centred = zero_points is None or not zero_points.any()
        return cls(length, for_each_run(blocks.scales).astype(np.float32), None if is_centred else zero_points)

    def centre(self, values: Any) -> Any:
        """The tensor's values less their zero points, with a row for each run."""
        return centred(values.reshape(-1, self.length), 0 if self.zero_points is None else self.zero_points)

    def dequantize(self, values: Any) -> Any:
        return (self.centre(values).astype(np.float32) * self.scales).reshape(values.shape)


def _shape_and_block(tensor: Tensor, blocks: BlockQuantization) -> tuple[Shape, Shape]:
    if block := blocks.block_shape:
        fits = len(block) == tensor.rank and min(block) > 0
        require(fits, f"blocks of {list(block)} do not fit {tensor.name!r} of shape {list(tensor.shape)}")
        return tensor.shape, block
    row, size = math.prod(tensor.shape[1:]), blocks.block_size
    fits = 0 < size <= row and row % size == 0
    require(fits, f"blocks of {size} do not fit {tensor.name!r} of shape {list(tensor.shape)}")
    return (tensor.shape[0], row), (1, size)


def blockwise_product(weights: Tensor, asymmetric: bool) -> Callable[[Any], Any]:
    """`x @ weights.T` for a constant matrix. Each row of `x` is quantized, as for any dynamic-range product."""
    if not weights.is_constant:
        raise UnsupportedError("blockwise weights are implemented only as constants")
    runs, (outputs, inputs) = Runs.of(weights), weights.shape
    values, scales = runs.centre(plain_values(weights)).reshape(outputs, inputs).T, runs.scales.reshape(outputs, -1).T
    if values.dtype != np.int8:
        real = runs.dequantize(plain_values(weights)).T
        return lambda x: matmul((rows := quantize_rows(x, asymmetric)).values.astype(np.float32), real) * rows.scales

    @functools.cache
    def totals() -> Array:
        by_block = values.T.reshape(outputs, -1, runs.length).sum(axis=2, dtype=np.int32)
        return np.asarray((by_block * scales.T).sum(axis=1), np.float32)

    def product(x: Any) -> Any:
        """Zero points are allowed for afterwards, so that both factors are bytes."""
        rows = once(quantize_rows, x, asymmetric)
        sums = block_matmul(rows.steps.astype(np.int8), values, scales)
        return (sums if rows.zero_points is None else sums - rows.zero_points * totals()) * rows.scales

    return product
