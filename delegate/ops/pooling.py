"""Pooling over windows of an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import KnownOp, require_rank
from delegate.ops.options import Activation, Padding
from delegate.ops.primitives import pool
from delegate.ops.windows import Slide, output_shape

LOWEST_FLOAT = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Pool(KnownOp):
    options_table = "Pool2DOptions"
    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1
    filter_width: int = 1
    filter_height: int = 1
    fused_activation_function: Activation = Activation.NONE

    def slides(self, image: Shape) -> tuple[Slide, Slide]:
        return (
            Slide.over(image[1], self.filter_height, self.stride_h, 1, self.padding),
            Slide.over(image[2], self.filter_width, self.stride_w, 1, self.padding),
        )

    def shape(self, image: Tensor) -> Shape:
        require_rank(image, 4, "input")
        return output_shape(image.shape[0], self.slides(image.shape), image.shape[3])


class MaxPool2D(Pool):
    name = "MAX_POOL_2D"

    def evaluate(self, image: Array) -> Any:
        peaks = pool(image, self.slides(image.shape), np.maximum, LOWEST_FLOAT, image.dtype)
        return self.fused_activation_function.clamp(peaks)


class AveragePool2D(Pool):
    name = "AVERAGE_POOL_2D"

    def counts(self, image: Shape) -> Array:
        """The divisor of each output pixel, shaped (height, width, 1). Padding does not count."""
        rows, columns = self.slides(image)
        return np.outer(rows.coverage(), columns.coverage())[..., np.newaxis].astype(np.float32)

    def evaluate(self, image: Array) -> Any:
        sums = pool(image, self.slides(image.shape), np.add, 0, image.dtype)
        return self.fused_activation_function.clamp(sums / self.counts(image.shape))
