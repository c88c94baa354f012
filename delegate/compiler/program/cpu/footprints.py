"""Which bytes of each buffer a range of a job's parts touches.

Ranges begin and end only at a bounded number of cuts, so the work here does not grow with the size of a tensor.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from delegate.compiler.codegen.nest import Axis
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.sharing import Job
from delegate.graph import Array

FAR = 2**62
MOST_CUTS = 2048
CpuJob: TypeAlias = Job[CpuKernel]


class Footprint(NamedTuple):
    """Both lists have an entry for each cut."""

    buffer: Buffer
    lowest_after: list[int]
    """The first byte that any part from the cut on touches."""
    highest_before: list[int]
    """The end of the bytes that any part before the cut touches."""


class CutJob:
    """A job with its cuts, and the footprints of the views that it writes and of the computed ones that it reads."""

    def __init__(self, job: CpuJob) -> None:
        self.job, self.last_cut = job, min(job.kernel.parts, MOST_CUTS)

    def part_at(self, cut: int) -> int:
        return cut * self.job.kernel.parts // self.last_cut

    @functools.cached_property
    def writes(self) -> list[Footprint]:
        return self._footprints(written=True)

    @functools.cached_property
    def reads(self) -> list[Footprint]:
        return self._footprints(written=False)

    def _footprints(self, written: bool) -> list[Footprint]:
        kernel = self.job.kernel
        pairs = zip(kernel.views, self.job.views, strict=True)
        return [self._footprint(x, y) for x, y in pairs if (x in kernel.step.writes) == written and not x.is_constant]

    def _footprint(self, kernel_view: View, view: View) -> Footprint:
        """The kernel's axes know the strides of its own view, which has the layout of the job's."""
        kernel, size = self.job.kernel, view.dtype.itemsize
        if kernel_view in kernel.step.tables:
            return Footprint(view.buffer, [0] * self.last_cut + [FAR], [0] + [view.buffer.nbytes] * self.last_cut)
        spans = [(length - 1) * stride for length, stride in view.axes()]
        low, high = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans) + 1
        parts, axes = np.arange(self.last_cut + 1) * kernel.parts // self.last_cut, kernel.outer_axes
        below = _least_from(parts[:-1], axes, lambda axis, tile: _skipped(axis, tile, axis.stride(kernel_view)))
        # Seen from the end, the parts before a cut are those from it on, and every stride has the other sign.
        above = _least_from(
            kernel.parts - parts[1:],
            axes,
            lambda axis, tile: _skipped(axis, axis.tiles - 1 - tile, -axis.stride(kernel_view)),
        )
        lowest, highest = (view.offset + low + below) * size, (view.offset + high - above) * size
        return Footprint(view.buffer, [*lowest.tolist(), FAR], [0, *highest.tolist()])


def _skipped(axis: Axis, tile: Array, stride: int) -> Array:
    """The elements of memory between the low end of an axis and a tile of it."""
    width = axis.block * axis.lanes
    before = np.minimum(tile * width, axis.size - (axis.lanes if axis.lanes > 1 else width))
    skipped: Array = before * stride if stride > 0 else np.maximum(axis.size - before - width, 0) * -stride
    return skipped


def _least_from(parts: Array, axes: Sequence[Axis], amount: Callable[[Axis, Array], Array]) -> Array:
    """For each of `parts`, the least sum of `amount` over the axes that it or any later part has.

    `amount` only rises or only falls along an axis, and is zero at one end.
    """
    least = np.zeros_like(parts)
    for axis in reversed(axes):
        parts, tile = np.divmod(parts, axis.tiles)
        last = np.array(axis.tiles - 1)
        later = np.minimum(amount(axis, np.minimum(tile + 1, last)), amount(axis, last))
        least = np.minimum(amount(axis, tile) + least, np.where(tile < last, later, FAR))
    return least
