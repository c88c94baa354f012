"""Dynamic-range products: a float input is quantized row by row, multiplied by integer weights, and scaled back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, BlockQuantization, Tensor
from delegate.ops.base import require
from delegate.ops.primitives import matmul
from delegate.ops.row_quantization import QuantizedRows, quantize_rows
from delegate.ops.storage import as_type, centred, channel_scales, plain_values


@dataclass(frozen=True, eq=False)
class HybridWeights:
    """A constant matrix of (outputs, inputs) in int8, with one scale in all or one for each output."""

    values: Array
    scales: Array

    @classmethod
    def of(cls, tensor: Tensor) -> HybridWeights:
        return cls(signed(plain_values(tensor)), channel_scales(tensor, 0))

    def multiply(self, rows: QuantizedRows) -> Any:
        """`rows @ weights.T` in float32. Zero points are allowed for afterwards, so that both factors are bytes."""
        sums = matmul(rows.steps.astype(np.int8), self.values.T, 0, np.int32)
        if rows.zero_points is not None:
            sums = sums - rows.zero_points.astype(np.int32) * self._totals
        return rows.scale_back(sums, self.scales)

    @functools.cached_property
    def _totals(self) -> Any:
        return np.sum(self.values, axis=1, dtype=np.int32)


def blockwise_product(weights: Tensor, blocks: BlockQuantization) -> Callable[[Any], Any]:
    """`x @ weights.T` for a constant matrix in which each run of inputs has a scale of its own."""
    (outputs, inputs), size = weights.shape, blocks.block_size
    if blocks.axes or not weights.is_constant:
        raise UnsupportedError("blockwise weights are implemented only as constants with blocks along their rows")
    count = inputs // max(size, 1)
    fits = count * size == inputs and blocks.scales.size == outputs * count
    require(fits, f"{blocks.scales.size} blocks of {size} do not fit weights of shape {list(weights.shape)}")
    zero_points: Any = 0
    if blocks.zero_points:
        require(blocks.zero_points.size == blocks.scales.size, "its blocks need as many zero points as scales")
        zero_points = plain_values(blocks.zero_points).reshape(outputs, count, 1)
    values = centred(plain_values(weights).reshape(outputs, count, size), zero_points).transpose(1, 2, 0)
    scales = plain_values(blocks.scales).astype(np.float32).reshape(outputs, 1, count).T

    def product(x: Any) -> Any:
        rows = quantize_rows(x, asymmetric=True)
        if len(x) > size:  # The sums for each block would outgrow the weights as floats.
            return matmul(rows.values.astype(np.float32), (values * scales).reshape(inputs, outputs)) * rows.scales
        sums = matmul(rows.values.reshape(len(x), count, size).swapaxes(0, 1), values, 0, np.int32)
        return (sums.astype(np.float32) * scales).sum(axis=0) * rows.scales

    return product


def signed(weights: Any) -> Any:
    """Early converters labelled int8 weights as uint8. LiteRT reads their bits as int8, and ignores zero points."""
    return as_type(weights, np.int8)
