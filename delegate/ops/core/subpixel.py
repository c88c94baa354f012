"""A transposed convolution, as ordinary ones whose results are interleaved.

Along an axis, tap t takes `x[i]` to position `i * stride + t * dilation` of the uncropped result. So the positions that
leave the same remainder of the stride, a phase, are a convolution of stride 1 with taps of their own. No product is
formed that the definition lacks, and so a NaN reaches no further than it should.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape
from delegate.ops.core.base import require
from delegate.ops.core.primitives import convolve
from delegate.ops.core.sized import spread
from delegate.ops.core.windows import Slide
from delegate.ops.movement.dilation import dilated_size
from delegate.sizes import Span, maximum

MOST_PHASES = 2**16


class _PhaseGroup(NamedTuple):
    """Neighbouring phases whose taps read the same inputs, and which so share a convolution."""

    shifts: range
    """Output s of each phase reads `x[s - shift]` for each of these. In a gap between taps there are none."""
    taps: tuple[range, ...]
    """The filter's taps that belong to each phase."""


@dataclass(frozen=True, eq=False)
class Phases:
    """A filter of (output channels, *taps, input channels), regrouped by phase."""

    channels: int
    groups: list[list[_PhaseGroup]]
    """The groups of phases along each axis."""
    filters: dict[tuple[_PhaseGroup, ...], Any]
    """For a group along each axis, (*phases, channels, *taps, input channels)."""
    reaches: Shape

    @classmethod
    def of(cls, weights: Array, strides: Shape, dilations: Shape) -> Phases:
        taps = weights.shape[1:-1]
        require(0 < min(strides) <= math.prod(strides) <= MOST_PHASES, f"its strides {list(strides)} are out of range")
        groups = list(map(_groups, taps, strides, dilations))
        working = itertools.product(*([group for group in each if group.shifts] for each in groups))
        return cls(len(weights), groups, {each: _filter(weights, each) for each in working}, reaches(taps, dilations))

    def convolve(self, x: Array, slides: Sequence[Slide], zero_point: int, dtype: DTypeLike) -> Any:
        """The transpose of the convolution that has `slides`."""
        rank, strides = len(slides), [slide.stride for slide in slides]
        steps = [_steps(slide) for slide in slides]
        lengths = [span.length for span in steps]

        def sums(chosen: tuple[_PhaseGroup, ...]) -> Any:
            if chosen and not chosen[-1].shifts:
                phases = (*(len(group.taps) for group in chosen), *strides[len(chosen) :])
                return spread(np.zeros((), dtype), (x.shape[0], *lengths, *phases, self.channels))
            if len(chosen) == rank:
                return _convolve_phases(x, self.filters[chosen], chosen, steps, zero_point, dtype)
            parts = [sums((*chosen, group)) for group in self.groups[len(chosen)]]
            return np.concatenate(parts, 1 + rank + len(chosen)) if len(parts) > 1 else parts[0]

        pairs = (position for axis in range(1, 1 + rank) for position in (axis, axis + rank))
        interleaved = sums(()).transpose(0, *pairs, 1 + 2 * rank)
        sizes = (length * stride for length, stride in zip(lengths, strides, strict=True))
        crop = (slice(slide.before % slide.stride, slide.before % slide.stride + slide.size) for slide in slides)
        return interleaved.reshape(x.shape[0], *sizes, self.channels)[:, *crop]


def reaches(taps: Sequence[int], dilations: Sequence[int]) -> Shape:
    return tuple(map(dilated_size, taps, dilations))


def _steps(slide: Slide) -> Span:
    """The outputs of each phase that the cropped result takes."""
    first = slide.before // slide.stride
    return Span(first, -(-(slide.before + slide.size) // slide.stride) - first, 1)


def _groups(taps: int, stride: int, dilation: int) -> list[_PhaseGroup]:
    period = stride // math.gcd(stride, dilation)
    firsts = {tap * dilation % stride: tap for tap in range(min(taps, period))}

    def shifts(own: range) -> range:
        first, gap = own.start * dilation // stride, period * dilation // stride
        return range(first, first + len(own) * gap, gap)

    phases = (range(firsts.get(phase, taps), taps, period) for phase in range(stride))
    return [_PhaseGroup(each, tuple(alike)) for each, alike in itertools.groupby(phases, shifts)]


def _filter(weights: Any, groups: Sequence[_PhaseGroup]) -> Any:
    for done, group in enumerate(groups):
        axis = 2 * done + 1
        phases = [np.flip(weights[*[slice(None)] * axis, own.start :: own.step], axis) for own in group.taps]
        weights = np.stack(phases, done)
    return np.ascontiguousarray(weights) if isinstance(weights, np.ndarray) else weights


def _convolve_phases(
    x: Array, weights: Array, groups: Sequence[_PhaseGroup], steps: Sequence[Span], zero_point: int, dtype: DTypeLike
) -> Any:
    """The result is (batch, *steps, *phases, channels)."""
    channels, filter_shape = weights.shape[: len(steps) + 1], weights.shape[len(steps) + 1 :]
    pads = [shifts[-1] - span.start for (shifts, _), span in zip(groups, steps, strict=True)]
    x = x[:, *(slice(maximum(-pad, 0), None) for pad in pads)]
    axes = zip(x.shape[1:-1], groups, pads, steps, strict=True)
    slides = [Slide(n, len(shifts), 1, shifts.step, maximum(pad, 0), span.length) for n, (shifts, _), pad, span in axes]
    sums = convolve(x, weights.reshape(-1, *filter_shape), slides, zero_point, dtype)
    return sums.reshape(*sums.shape[:-1], *channels)
