"""The geometry of a window that slides over an image, for NumPy and the device alike."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delegate.graph import Shape
from delegate.ops.core.base import require
from delegate.ops.core.options import Padding
from delegate.ops.core.sized import as_scalar, cached_unless_open, positions
from delegate.sizes import is_open, is_zero, maximum

MOST_PADDING = 2**26
_MOST_UNTRIMMED = 256
"""Taps that cost little to keep, where trimming would make their number depend on an open size."""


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
    @cached_unless_open
    def over(cls, size: int, taps: int, stride: int, dilation: int, padding: Padding) -> Slide:
        require(min(taps, stride, dilation) > 0, "window sizes, strides and dilations must be positive")
        reach = (taps - 1) * dilation + 1
        span = size + stride - (1 if padding is Padding.SAME else reach)
        require(span > -stride, f"a window of {reach} does not fit an input of {size}")
        outputs = max(span // stride, 0)
        excess = maximum((outputs - 1) * stride + reach - size, 0)
        return cls(size, taps, stride, dilation, excess // 2 if padding is Padding.SAME else 0, outputs)

    @classmethod
    def identity(cls, size: int) -> Slide:
        return cls(size, 1, 1, 1, 0, size)

    def trimmed(self) -> Slide:
        """An undilated window without the taps that never reach the input. A pool's may be of any size."""
        if is_open((self.size,)) and self.taps <= _MOST_UNTRIMMED:
            return self
        before = min(self.before, max(self.outputs - 1, 0) * self.stride)
        taps = min(self.taps - self.before, self.size) + before
        return replace(self, taps=max(taps, 1), before=before)

    @functools.cached_property
    def after(self) -> int:
        return maximum(self.source(self.outputs - 1, self.taps - 1) + 1 - self.size, 0)

    @property
    def padded_size(self) -> int:
        return self.before + self.size + self.after

    @property
    def is_padded(self) -> bool:
        return not (is_zero(self.before) and is_zero(self.after))

    def source(self, output: int, tap: int) -> int:
        return output * self.stride + tap * self.dilation - self.before

    def coverage(self) -> Any:
        """How many taps of each undilated window lie inside the input."""
        starts = positions(self.outputs) * self.stride - as_scalar(self.before, np.intp)
        return np.minimum(starts + self.taps, as_scalar(self.size, np.intp)) - np.maximum(starts, 0)


def require_modest_padding(shape: Shape, padded: Shape) -> None:
    """Refuse padding so wide that a few bytes of options would exhaust memory."""
    modest = math.prod(padded) <= 9 * math.prod(shape) + MOST_PADDING
    require(modest, f"its filter would pad {list(shape)} to {list(padded)}, past the limit of {MOST_PADDING} values")


def output_shape(batch: int, slides: Sequence[Slide], channels: int) -> Shape:
    return (batch, *(slide.outputs for slide in slides), channels)
