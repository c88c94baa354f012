"""The geometry of a window that slides over an image, for NumPy and the device alike."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from delegate.graph import Array, Shape
from delegate.ops.core.base import require
from delegate.ops.core.options import Padding

MOST_PADDING = 2**26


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
    @functools.lru_cache(maxsize=1024)  # NumPy asks at every invoke.
    def over(cls, size: int, taps: int, stride: int, dilation: int, padding: Padding) -> Slide:
        require(min(taps, stride, dilation) > 0, "window sizes, strides and dilations must be positive")
        reach = (taps - 1) * dilation + 1
        span = size + stride - (1 if padding is Padding.SAME else reach)
        require(span > -stride, f"a window of {reach} does not fit an input of {size}")
        outputs = max(span // stride, 0)
        excess = max((outputs - 1) * stride + reach - size, 0)
        return cls(size, taps, stride, dilation, excess // 2 if padding is Padding.SAME else 0, outputs)

    @classmethod
    def identity(cls, size: int) -> Slide:
        return cls(size, 1, 1, 1, 0, size)

    def trimmed(self) -> Slide:
        """An undilated window without the taps that never reach the input. A pool's may be of any size."""
        before = min(self.before, max(self.outputs - 1, 0) * self.stride)
        taps = min(self.taps - self.before, self.size) + before
        return replace(self, taps=max(taps, 1), before=before)

    @functools.cached_property
    def after(self) -> int:
        return max(self.source(self.outputs - 1, self.taps - 1) + 1 - self.size, 0)

    @property
    def padded_size(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_padded(self) -> bool:
        return self.before > 0 or self.after > 0

    def source(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.before

    def coverage(self) -> Array:
        """How many taps of each undilated window lie inside the input."""
        starts = np.arange(self.outputs) * self.stride - self.before
        return np.asarray(np.minimum(starts + self.taps, self.size) - np.maximum(starts, 0))


def require_modest_padding(shape: Shape, padded: Shape) -> None:
    """Refuse padding so wide that a few bytes of options would exhaust memory."""
    modest = math.prod(padded) <= 9 * math.prod(shape) + MOST_PADDING
    require(modest, f"its filter would pad {list(shape)} to {list(padded)}, past the limit of {MOST_PADDING} values")


def output_shape(batch: int, slides: Sequence[Slide], channels: int) -> Shape:
    return (batch, *(slide.outputs for slide in slides), channels)
