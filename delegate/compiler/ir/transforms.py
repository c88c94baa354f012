"""Other ways to state a step's core, which give the same sums in another order."""

from __future__ import annotations

import math
from dataclasses import replace

from delegate.compiler.ir.expressions import Accumulator, Call, Literal, Load, cast, load_as, move_loads
from delegate.compiler.ir.steps import Contraction, Reduction, Step, Store
from delegate.compiler.ir.views import View


def as_dot_products(step: Step) -> Step:
    """A contraction as a reduction, with a dot product for each result. Any other step stays as it is."""
    core, kept = step.core, len(step.shape) - 1
    if not isinstance(core, Contraction):
        return step
    (group, (_, stride), column), extent = core.right.axes(), core.left.shape[kept:]
    depth = [(size, stride * math.prod(extent[axis + 1 :])) for axis, size in enumerate(extent)]
    right = core.right.restrided([group, *((size, 0) for size in step.shape[1:-1]), column, *depth])

    def for_each_column(view: View) -> View:
        return view.restrided([*view.axes()[:kept], (step.shape[-1], 0), *view.axes()[kept:]])

    left = move_loads(core.prologue or Load(core.left.dtype, view=core.left), for_each_column)
    product = Call(core.dtype, (cast(left, core.dtype), load_as(right, core.dtype)), function="multiply")
    return replace(step, core=Reduction("add", Literal(core.dtype, value=0), extent, product))


def depth_runs(step: Step) -> list[int]:
    """The sizes of the axes that a core sums over, merged wherever all its views allow. `split_sums` cuts the first."""
    views, first = _summed_views(step)
    sizes, previous = list[int](), None
    for axis in range(first, len(views[0].shape)):
        if (size := views[0].shape[axis]) != 1:
            continues = previous is not None and all(x.strides[previous] == size * x.strides[axis] for x in views)
            sizes.append(size * sizes.pop() if continues else size)
            previous = axis
    return sizes


def split_sums(step: Step, parts: int) -> list[Step]:
    """Split-K: one step that sums equal parts of the depth, and one that adds the parts in a fixed order.

    A contraction must have one group, since its parts become groups.
    """
    core, (outermost, *inner) = step.core, depth_runs(step)
    extent, first = (outermost // parts, *inner), _summed_views(step)[1]

    def split(view: View) -> View:
        found = view.reshape((*view.shape[:first], parts, *extent))
        assert found is not None
        return found

    if isinstance(core, Reduction):
        # The partial sums lie in the order of the values that they sum, so that one axis can fill the lanes of both.
        order = split(_summed_views(step)[0][0]).order
        partial = by_part = View.new(core.dtype, (*step.shape, parts), tuple(x for x in order if x <= first))
        summing: Reduction | Contraction = replace(core, extent=extent, operand=move_loads(core.operand, split))
        adding = replace(core, extent=(parts,), operand=Load(core.dtype, view=by_part))
    else:
        assert isinstance(core, Contraction)
        left, right = split(core.left), core.right.reshape((parts, step.depth // parts, step.shape[-1]))
        assert right is not None
        axes = left.axes()
        summing = replace(core, left=left.restrided([axes[first], *axes[1:first], *axes[first + 1 :]]), right=right)
        partial = View.new(core.dtype, (parts, *step.shape[1:]))
        by_part = partial.restrided([(1, 0), *partial.axes()[1:], partial.axes()[0]])
        adding = Reduction("add", Literal(core.dtype, value=0), (parts,), Load(core.dtype, view=by_part))
    return [
        Step(partial.shape, summing, [Store(partial, Accumulator(core.dtype))], step.nodes),
        replace(step, core=adding),
    ]


def _summed_views(step: Step) -> tuple[list[View], int]:
    """The views that have the summed axes, and the first of those axes."""
    if isinstance(step.core, Contraction):
        return [step.core.left], len(step.shape) - 1
    return [view for view in step.reads if len(view.shape) > len(step.shape)], len(step.shape)
