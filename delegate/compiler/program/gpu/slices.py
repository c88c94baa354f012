"""Whether steps can share a launch, in which each work-group takes its own slice through all of them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.ir.views import Axes, Buffer, View
from delegate.compiler.program.backend import Group

_MOST_ARGUMENT_BYTES = 1024 - 16
"""What OpenCL promises a kernel, less the pointers to the arena and the constants."""


def fits_one_launch(steps: Iterable[Step]) -> bool:
    """Each view takes 8 bytes for its offset, and 8 more if its buffer may be a region. So may a step's scalars."""
    pointers = sum(1 + sum(1 + (x.is_constant or x.buffer.is_mutable) for x in step.views) for step in steps)
    return 8 * pointers <= _MOST_ARGUMENT_BYTES


def passed_buffers(steps: Sequence[Step]) -> set[Buffer]:
    """Those that the steps both write and read."""
    return {view.buffer for x in steps for view in x.writes} & {view.buffer for x in steps for view in x.reads}


def crossing_buffers(group: Group) -> set[Buffer]:
    """Those of which one slice may still be reading, at an earlier step, the part that another has finished with."""
    read = {view.buffer for step in group.steps for view in step.reads} if group.sliced else ()
    return {buffer for buffer in read if not are_apart(group, {buffer})}


def are_apart(group: Group, shared: set[Buffer]) -> bool:
    """Whether each slice keeps to its own stretch of each of these buffers."""
    stretches: defaultdict[Buffer, list[tuple[int, int, int]]] = defaultdict(list)
    for step, outer in zip(group.steps, group.sliced, strict=True):
        if math.prod(step.shape[axis] for axis in outer) == 1:
            return True
        read_whole = [*step.tables, step.core.right] if isinstance(step.core, Contraction) else step.tables
        for view in step.views:
            if view.buffer in shared:
                if view in read_whole or len(view.runs(outer)) > 1:
                    return False
                stretches[view.buffer].append(_stretch(view, outer))
    each = (zip(*found, strict=True) for found in stretches.values())
    return all(len(set(strides)) == 1 and max(lasts) - min(firsts) < strides[0] for strides, firsts, lasts in each)


def _stretch(view: View, outer: Axes) -> tuple[int, int, int]:
    """The distance between slices, and the first and last element of the first slice."""
    reaches = [(size - 1) * stride for axis, (size, stride) in enumerate(view.axes()) if axis not in outer]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return view.runs(outer)[0][1], view.offset + low, view.offset + high
