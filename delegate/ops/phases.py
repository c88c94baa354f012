"""A transposed convolution, as ordinary ones whose results are interleaved.

Along an axis, position `step * stride + phase` of the uncropped result is the sum over t of
`x[step - t] * weights[phase + t * stride]`. So each phase is a convolution of stride 1 with its own taps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape
from delegate.ops.base import require
from delegate.ops.primitives import convolve, pad, padded_shape
from delegate.ops.windows import Slide, require_modest_padding

MOST_PHASES = 2**16


@dataclass(frozen=True, eq=False)
class Phases:
    """A filter of (output channels, *taps, input channels), regrouped by phase.

    Phases with equally many taps share one convolution. Where the stride does not divide the taps, an axis has two
    kinds, so `groups` is a tree with a level for each axis. Its leaves are (*phases, channels, *taps, input channels).
    """

    taps: Shape
    groups: Any

    @classmethod
    def of(cls, weights: Array, strides: Shape) -> Phases:
        taps = weights.shape[1:-1]
        require(0 < min(strides) <= math.prod(strides) <= MOST_PHASES, f"its strides {list(strides)} are out of range")
        missing = [(0, max(stride - count, 0)) for count, stride in zip(taps, strides, strict=True)]
        return cls(taps, _split(pad_taps(weights, missing), strides))

    def convolve(self, x: Array, slides: Sequence[Slide], zero_point: int, dtype: DTypeLike) -> Any:
        """The transpose of the convolution that has `slides`."""
        rank = len(slides)
        steps = [
            range(slide.before // slide.stride, -(-(slide.before + slide.size) // slide.stride)) for slide in slides
        ]

        def sums(group: Any, axis: int) -> Any:
            if axis == rank:
                return _convolve_phases(x, group, steps, zero_point, dtype)
            parts = [sums(part, axis + 1) for part in group]
            return np.concatenate(parts, 1 + rank + axis) if len(parts) > 1 else parts[0]

        pairs = (position for axis in range(1, 1 + rank) for position in (axis, axis + rank))
        interleaved = sums(self.groups, 0).transpose(0, *pairs, 1 + 2 * rank)
        sizes = (len(span) * slide.stride for span, slide in zip(steps, slides, strict=True))
        crop = (slice(slide.before % slide.stride, slide.before % slide.stride + slide.size) for slide in slides)
        return interleaved.reshape(len(x), *sizes, interleaved.shape[-1])[:, *crop]


def pad_taps(weights: Array, margins: Sequence[tuple[int, int]]) -> Any:
    margins = [(0, 0), *margins, (0, 0)]
    require_modest_padding(weights.shape, padded_shape(weights.shape, margins), "strides and dilations")
    return pad(weights, margins, 0) if np.any(margins) else weights


def _split(weights: Any, strides: Shape, done: int = 0) -> Any:
    """`weights` has the phases of the first `done` axes in front."""
    if done == len(strides):
        return np.ascontiguousarray(weights) if isinstance(weights, np.ndarray) else weights
    axis, stride = 2 * done + 1, strides[done]
    longer = weights.shape[axis] % stride
    kinds = [kind for kind in (range(longer), range(longer, stride)) if kind]
    phases = [np.flip(weights[*[slice(None)] * axis, phase::stride], axis) for phase in range(stride)]
    return [_split(np.stack([phases[phase] for phase in kind], done), strides, done + 1) for kind in kinds]


def _convolve_phases(x: Array, weights: Array, steps: Sequence[range], zero_point: int, dtype: DTypeLike) -> Any:
    """The result is (batch, *steps, *phases, channels)."""
    channels, filter_shape = weights.shape[: len(steps) + 1], weights.shape[len(steps) + 1 :]
    axes = zip(x.shape[1:-1], filter_shape[:-1], steps, strict=True)
    slides = [Slide(size, taps, 1, 1, taps - 1 - span.start, len(span)) for size, taps, span in axes]
    sums = convolve(x, weights.reshape(-1, *filter_shape), slides, zero_point, dtype)
    return sums.reshape(*sums.shape[:-1], *channels)
