"""Filling the lanes of a map or a reduction that has few channels, by taking several pixels as one."""

from __future__ import annotations

from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.sizes import is_open, known_factor

_MOST_PIXELS = 512
_FULL_VECTORS = 8
"""With this many vectors in a row, the overlap of a ragged last one matters little."""


def packed_channels(step: Step, lanes: int) -> Step | None:
    """The same step with several pixels as one, for which its constants are repeated. None if that cannot help."""
    order = [axis for axis in step.stores[0].view.order if step.shape[axis] != 1]
    if len(order) < 2 or is_open([channels := step.shape[order[-1]]]):
        return None
    if channels % lanes == 0 or 2 * channels > _FULL_VECTORS * lanes:
        return None
    width = step.shape[order[-2]]
    if (factor := known_factor(width)) == 1:
        return None
    counts = [count for count in range(2, min(factor, _MOST_PIXELS) + 1) if factor % count == 0]
    count = next((n for n in counts if n * channels % lanes == 0 or n * channels >= _FULL_VECTORS * lanes), factor)
    shape = (*(step.shape[axis] for axis in order[:-2]), width // count, count * channels)
    ones = [axis for axis in range(len(step.shape)) if axis not in order]

    def regrouped(view: View) -> View | None:
        """The reduced axes go first, so that a constant is written out with its channels innermost."""
        extra, rank = range(len(step.shape), len(view.shape)), len(shape)
        found = view.transpose([*extra, *ones, *order]).regroup((*view.shape[len(step.shape) :], *shape))
        return found and found.transpose([*range(len(extra), len(extra) + rank), *range(len(extra))])

    moved = {view: found for view in step.views if (found := regrouped(view))}
    return step.moved(moved.__getitem__) if step.can_move(moved) else None
