"""Launch fusion: light steps that follow one another share a launch, such as the reductions and the map of a softmax.

The steps' outer axes are cut into slices. If no slice reads what another writes, a work-group can take one slice
through all the steps, with a barrier where there would have been a launch. The two products of attention may be a
group's first and last steps. They then run as dot products.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from delegate.compiler.codegen.nest import widest
from delegate.compiler.ir.steps import Contraction, Step, phases_of
from delegate.compiler.ir.transforms import as_dot_products
from delegate.compiler.ir.views import Axes, Buffer, View
from delegate.compiler.kernels.gpu.gemm_schedules import gemm_rounds
from delegate.compiler.kernels.gpu.map_reduce import GpuMapReduce, group_size
from delegate.compiler.program.backend import Group
from delegate.compiler.target import Target

_MOST_ARGUMENT_BYTES = 1024 - 16
"""What OpenCL promises a kernel, less the pointers to the arena and the constants."""
_MOST_STEPS = 12
_LEAST_ITEMS = 32
_ISSUED_PER_PRODUCT = 32
"""A product's factors come from the cache. A unit that issues for this many work-items does one vector in a round."""


class Slicing(NamedTuple):
    axes: Axes
    items: int
    """In each work-group."""


def fits_one_launch(steps: Iterable[Step]) -> bool:
    """Each view takes 8 bytes for its offset, and 8 more if its buffer may be a region. So may a step's scalars."""
    pointers = sum(1 + sum(1 + (x.is_constant or x.buffer.is_mutable) for x in step.views) for step in steps)
    return 8 * pointers <= _MOST_ARGUMENT_BYTES


def launch_groups(steps: Sequence[Step], target: Target) -> Iterator[Group]:
    """The same work in the same order."""
    start = 0
    while start < len(steps):
        yield (group := _longest_group(steps[start : start + _MOST_STEPS], target))
        start += len(group.steps)


def slicings_of(group: Group, target: Target) -> list[Slicing | None]:
    if not group.sliced:
        return [None]
    items = _items(group.steps, math.prod(group.steps[0].shape[axis] for axis in group.sliced[0]), target)
    return [Slicing(axes, items) for axes in group.sliced]


def sliced_kernel(slicing: Slicing, target: Target, step: Step) -> GpuMapReduce:
    return GpuMapReduce(step, replace(target, group_size=slicing.items), slicing.axes)


def crossing_buffers(group: Group) -> set[Buffer]:
    """Those of which one slice may still be reading, at an earlier step, the part that another has finished with."""
    read = {view.buffer for step in group.steps for view in step.reads} if group.sliced else ()
    return {buffer for buffer in read if not _are_apart(group, {buffer})}


def _longest_group(candidates: Sequence[Step], target: Target) -> Group:
    """The first step alone, unless more save a launch."""
    steps, counts, best = list[Step](), set(_cuts(candidates[0])), Group([candidates[0]])
    for step in candidates:
        steps.append(step)
        if not _may_join(steps) or not fits_one_launch(steps):
            break
        passed = {view.buffer for x in steps for view in x.writes} & {view.buffer for x in steps for view in x.reads}
        plain, cuts = list(map(as_dot_products, steps)), list(map(_cuts, steps))
        groups = {count: Group(plain, [each[count] for each in cuts]) for count in counts & cuts[-1].keys()}
        if not (counts := {count for count, group in groups.items() if _are_apart(group, passed)}):
            break
        rounds, fewer = min((_rounds(steps, count, target), -count) for count in counts)
        if (saved := _saved_launches(steps)) and rounds <= _alone(steps, target) + target.launch_rounds * saved:
            best = groups[-fewer]
    return best


def _is_product(step: Step) -> bool:
    return isinstance(step.core, Contraction)


def _may_join(steps: list[Step]) -> bool:
    """Whether the last step can follow the others. Products with weights keep their tiles and their packed form."""
    if steps[-1].stands_alone or any(map(_is_product, steps[1:-1])):
        return False
    core = steps[-1].core
    return not isinstance(core, Contraction) or (_is_product(steps[0]) and not core.right.is_constant)


def _saved_launches(steps: list[Step]) -> int:
    """What lies between two products would have shared a launch anyway."""
    saved = len(phases_of(steps)) - 1
    if not _is_product(steps[0]):
        return saved
    return min(saved, 2) if _is_product(steps[-1]) else 0


def _alone(steps: list[Step], target: Target) -> float:
    """Rounds, if each step has the whole device."""
    return sum(gemm_rounds(x, target) if _is_product(x) else -(-_vectors(x) // target.resident_items) for x in steps)


def _cuts(step: Step) -> dict[int, Axes]:
    """The outer axes that give each possible number of slices. Those of a product are its groups and its rows."""
    order = tuple(range(len(step.shape) - 1)) if _is_product(step) else step.writes[0].order
    counts = itertools.accumulate((step.shape[axis] for axis in order), operator.mul, initial=1)
    return {count: order[:length] for length, count in enumerate(counts)}


def _are_apart(group: Group, shared: set[Buffer]) -> bool:
    """Whether each slice keeps to its own stretch of each of these buffers."""
    stretches: defaultdict[Buffer, list[tuple[int, int, int]]] = defaultdict(list)
    for step, outer in zip(group.steps, group.sliced, strict=True):
        if math.prod(step.shape[axis] for axis in outer) == 1:
            return True
        for view in step.views:
            if view.buffer in shared:
                if view in step.tables or len(view.runs(outer)) > 1:
                    return False
                stretches[view.buffer].append(_stretch(view, outer))
    each = (zip(*found, strict=True) for found in stretches.values())
    return all(len(set(strides)) == 1 and max(lasts) - min(firsts) < strides[0] for strides, firsts, lasts in each)


def _stretch(view: View, outer: Axes) -> tuple[int, int, int]:
    """The distance between slices, and the first and last element of the first slice."""
    reaches = [(size - 1) * stride for axis, (size, stride) in enumerate(view.axes()) if axis not in outer]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return view.runs(outer)[0][1], view.offset + low, view.offset + high


def _vectors(step: Step) -> int:
    return -(-math.prod(step.shape) * max(step.depth, 1) // 4)


def _items(steps: list[Step], slices: int, target: Target) -> int:
    most = max(-(-_vectors(step) // slices) for step in steps)
    return widest(max(2 * most - 1, _LEAST_ITEMS), group_size(target))


def _rounds(steps: list[Step], slices: int, target: Target) -> int:
    items = _items(steps, slices, target)
    waves, products = -(-slices * items // target.resident_items), target.issue_width // _ISSUED_PER_PRODUCT
    per_round = (slices * items * (products if _is_product(step) else 1) for step in steps)
    return waves * sum(-(-_vectors(step) // count) for step, count in zip(steps, per_round, strict=True))
