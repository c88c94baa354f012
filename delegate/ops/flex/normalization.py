"""Batch normalization, with which Keras 2 also computes layer normalization."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import require
from delegate.ops.core.sized import as_scalar
from delegate.ops.flex.base import FlexOp
from delegate.sizes import maximum


@dataclass(frozen=True)
class FlexFusedBatchNormV3(FlexOp):
    """After the result come the means and variances of the channels, and three outputs that only gradients read."""

    name = "FlexFusedBatchNormV3"
    assumed: ClassVar = {"exponential_avg_factor": 1.0}
    epsilon: float = 1e-4
    data_format: str = "NHWC"
    is_training: bool = True

    def _channel_axis(self, rank: int) -> int:
        fits = self.data_format in ("NHWC", "NCHW", "NDHWC", "NCDHW") and len(self.data_format) == rank
        require(fits, f"an input of rank {rank} cannot have the data format {self.data_format!r}")
        return self.data_format.index("C")

    def shape(self, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor) -> list[Shape]:
        channels = (x.shape[self._channel_axis(x.rank)],)
        for tensor in (scale, offset) if self.is_training else (scale, offset, mean, variance):
            require(tensor.shape == channels, f"{tensor.name!r} must have one value for each of {channels[0]} channels")
        return [x.shape, channels, channels, channels, channels, ()]

    def evaluate(self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> list[Any]:
        axis = self._channel_axis(x.ndim)
        others = tuple(other for other in range(x.ndim) if other != axis)
        count = math.prod(x.shape[other] for other in others)

        def spread(values: Any) -> Any:
            return values.reshape((values.size, *[1] * (x.ndim - 1 - axis)))

        reported = variance
        if self.is_training:
            mean = x.sum(axis=others) / count
            variance = np.square(x - spread(mean)).sum(axis=others) / count
            reported = variance * (as_scalar(count, np.float32) / maximum(count - 1, 1))
        result = (x - spread(mean)) * spread(scale / np.sqrt(variance + self.epsilon)) + spread(offset)
        return [result, mean, reported, mean, variance, np.zeros((), np.float32)]
