"""Filling the lanes when a step has few channels."""

from __future__ import annotations

from dataclasses import replace

from delegate.compiler.ir.steps import Step, Store
from delegate.compiler.ir.views import View


def widened(step: Step, lanes: int) -> Step | None:
    """The same step with several pixels as one, for which its constants are repeated. None if that cannot help."""
    order = [axis for axis in step.stores[0].view.order if step.shape[axis] > 1]
    if len(order) < 2 or (channels := step.shape[order[-1]]) % lanes == 0 or channels > 4 * lanes:
        return None
    width = step.shape[order[-2]]
    counts = [count for count in range(2, min(width, 512) + 1) if width % count == 0]
    count = next((n for n in counts if n * channels % lanes == 0 or n * channels >= 8 * lanes), width)
    shape = (*(step.shape[axis] for axis in order[:-2]), width // count, count * channels)
    ones = [axis for axis in range(len(step.shape)) if axis not in order]

    def regrouped(view: View) -> View | None:
        """The reduced axes go first, so that a constant is written out with its channels innermost."""
        extra, rank = range(len(step.shape), len(view.shape)), len(shape)
        found = view.transpose([*extra, *ones, *order]).regroup((*view.shape[len(step.shape) :], *shape))
        return found and found.transpose([*range(len(extra), len(extra) + rank), *range(len(extra))])

    views = [*(store.view for store in step.stores), *step.reads()]
    moved = {view: found for view in views if (found := regrouped(view))}
    if not step.can_move(moved):
        return None
    twin = replace(step, shape=shape, stores=[Store(moved[view], expr) for view, expr in step.stores])
    twin.substitute(lambda read: replace(read, view=moved[read.view]))
    return twin
