"""The geometry of a window that slides over an image, for both engines."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Shape
from delegate.ops.base import require
from delegate.ops.options import Padding


@dataclass(frozen=True)
class Slide:
    """Along one axis, tap t of output o reads input `o * stride + t * dilation - before`, if that lies in `size`."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    outputs: int

    @classmethod
    def over(cls, size: int, taps: int, stride: int, dilation: int, padding: Padding) -> Slide:
        require(min(taps, stride, dilation) > 0, "window sizes, strides and dilations must be positive")
        reach = (taps - 1) * dilation + 1
        outputs = (size + stride - (1 if padding is Padding.SAME else reach)) // stride
        require(outputs >= 0, f"a window of {reach} does not fit an input of {size}")
        excess = max((outputs - 1) * stride + reach - size, 0)
        return cls(size, taps, stride, dilation, excess // 2 if padding is Padding.SAME else 0, outputs)

    @property
    def after(self) -> int:
        return max(self.source(self.outputs - 1, self.taps - 1) + 1 - self.size, 0)

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.after > 0

    def source(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.before

    def coverage(self) -> Array:
        """How many taps of each output lie inside the input."""
        sources = np.add.outer(np.arange(self.outputs) * self.stride, np.arange(self.taps) * self.dilation)
        return np.asarray(((sources >= self.before) & (sources < self.before + self.size)).sum(axis=1))


def output_shape(batch: int, slides: Sequence[Slide], channels: int) -> Shape:
    return (batch, *(slide.outputs for slide in slides), channels)
