"""Dynamic-range products: a float input is quantized row by row, multiplied by integer weights, and scaled back."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Tensor
from delegate.graph.tensor import PACKED_BITS
from delegate.ops.core.primitives import block_matmul, matmul
from delegate.ops.core.storage import as_type, channel_scales, plain_values
from delegate.ops.quantized.row_quantization import QuantizedRows


@dataclass(frozen=True, eq=False)
class HybridWeights:
    """A constant matrix of (outputs, inputs) in int8, with one scale in all or one for each output."""

    values: Array
    scales: Array
    is_packed: bool = False
    """Whether the file has several values to a byte."""

    @classmethod
    def of(cls, tensor: Tensor) -> HybridWeights:
        return cls(signed(plain_values(tensor)), channel_scales(tensor, 0), tensor.type in PACKED_BITS)

    def multiply(self, rows: QuantizedRows) -> Any:
        """`rows @ weights.T` in float32. Zero points are allowed for afterwards, so that both factors are bytes."""
        steps, weights = rows.steps.astype(np.int8), self.values.T
        sums = block_matmul(steps, weights, None) if self.is_packed else matmul(steps, weights, 0, np.int32)
        if rows.zero_points is not None:
            sums = sums - rows.zero_points.astype(sums.dtype) * self._totals.astype(sums.dtype)
        return rows.scale_back(sums, self.scales)

    @functools.cached_property
    def _totals(self) -> Any:
        return np.sum(self.values, axis=1, dtype=np.int32)


def signed(weights: Any) -> Any:
    """Early converters labelled int8 weights as uint8. LiteRT reads their bits as int8, and ignores zero points."""
    return as_type(weights, np.int8)
