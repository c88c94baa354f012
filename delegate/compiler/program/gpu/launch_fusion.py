"""Light steps that follow one another in one GPU launch, such as the reductions and the map of a softmax or a norm.

The steps' outer axes are cut into slabs. If no slab reads what another writes, a work-group can take one slab through
all the steps, with a barrier where there would have been a launch. The two products of attention may be a chain's
first and last steps. They then run as dot products.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from delegate.compiler.codegen.nest import widest
from delegate.compiler.codegen.writer import Job
from delegate.compiler.fusion.reindexing import as_dot_products
from delegate.compiler.ir.steps import Contraction, Step, phases_of
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.kernels import map_reduce as pointwise
from delegate.compiler.kernels import map_reduce_schedules as pointwise_schedules
from delegate.compiler.kernels.gpu import gemm as group_tiles
from delegate.compiler.kernels.gpu.gemm_schedules import issue_width
from delegate.compiler.target import ITEMS_PER_UNIT, LAUNCH_ROUNDS, Target

MOST_VIEWS = 96
"""Of one launch. Each takes two kernel arguments of 4 bytes, and OpenCL promises room for 1024 bytes."""
_MOST_STEPS = 12
_LEAST_ITEMS = 32
_ISSUED_PER_PRODUCT = 32
"""A product's factors come from the cache. A unit that issues for this many work-items does one vector in a round."""


def chains(jobs: Sequence[Job], target: Target) -> Iterator[list[Job]]:
    """The same work in the same order. The jobs of a chain have equal groups, and each group runs them in turn."""
    start = 0
    while start < len(jobs):
        steps, slabs = _longest_chain(jobs[start : start + _MOST_STEPS], target)
        yield _generate(steps, slabs, target) if steps else [jobs[start]]
        start += len(steps) or 1


def _longest_chain(jobs: Sequence[Job], target: Target) -> tuple[list[Step], int]:
    """No steps, unless they save a launch."""
    steps, counts = list[Step](), set(_cuts(jobs[0].step))
    best: tuple[list[Step], int] = [], 1
    for step, _ in jobs:
        steps.append(step)
        if not _may_join(steps) or sum(len(x.reads()) + len(x.stores) for x in steps) > MOST_VIEWS:
            break
        passed = {view.buffer for x in steps for view, _ in x.stores} & {y.buffer for x in steps for y in x.reads()}
        if not (counts := {count for count in counts & set(_cuts(step)) if _are_apart(steps, count, passed)}):
            break
        rounds, slabs = min((_rounds(steps, count, target), -count) for count in counts)
        if (saved := _saved_launches(steps)) and rounds <= _alone(steps, target) + LAUNCH_ROUNDS * saved:
            best = steps.copy(), -slabs
    return best


def _is_product(step: Step) -> bool:
    return isinstance(step.core, Contraction)


def _may_join(steps: list[Step]) -> bool:
    """Whether the last step can follow the others. Products with weights keep their tiles and their packed form."""
    if any(map(_is_product, steps[1:-1])):
        return False
    core = steps[-1].core
    return not isinstance(core, Contraction) or (_is_product(steps[0]) and not core.right.is_constant)


def _saved_launches(steps: list[Step]) -> int:
    """What lies between two products would have shared a launch anyway."""
    saved = len(phases_of(steps)) - 1
    return min(saved, 2) * _is_product(steps[-1]) if _is_product(steps[0]) else saved


def _alone(steps: list[Step], target: Target) -> float:
    """Rounds, if each step has the whole device."""
    items = target.workers * ITEMS_PER_UNIT
    return sum(group_tiles.rounds(x, target) if _is_product(x) else -(-_vectors(x) // items) for x in steps)


def _generate(steps: list[Step], slabs: int, target: Target) -> list[Job]:
    target, jobs = replace(target, group_size=_items(steps, slabs, target)), []
    for step in steps:
        plain = as_dot_products(step)
        schedule = pointwise_schedules.choose(plain, target, _cuts(step)[slabs])
        routine = pointwise.generate(plain, schedule, target)
        # Another work-group may still be at an earlier step, and reading.
        safe = tuple(each for each in routine.overwrites if _are_apart(steps, slabs, {each.read}))
        jobs.append(Job(plain, replace(routine, overwrites=safe)))
    return jobs


def _cuts(step: Step) -> dict[int, tuple[int, ...]]:
    """The outer axes that give each possible number of slabs. Those of a product are its groups and its rows."""
    order = tuple(range(len(step.shape) - 1)) if _is_product(step) else step.stores[0].view.order
    counts = itertools.accumulate((step.shape[axis] for axis in order), operator.mul, initial=1)
    return {count: order[:length] for length, count in enumerate(counts)}


def _are_apart(steps: list[Step], slabs: int, shared: set[Buffer]) -> bool:
    """Whether each slab keeps to its own stretch of each of these buffers."""
    stretches: defaultdict[Buffer, list[tuple[int, int, int]]] = defaultdict(list)
    for step in steps if slabs > 1 else []:
        gathered, outer = step.tables(), _cuts(step)[slabs]
        for view in (*as_dot_products(step).reads(), *(store.view for store in step.stores)):
            if view.buffer in shared:
                if view in gathered or len(view.runs(outer)) > 1:
                    return False
                stretches[view.buffer].append(_stretch(view, outer))
    each = (zip(*found, strict=True) for found in stretches.values())
    return all(len(set(strides)) == 1 and max(lasts) - min(firsts) < strides[0] for strides, firsts, lasts in each)


def _stretch(view: View, outer: tuple[int, ...]) -> tuple[int, int, int]:
    """The distance between slabs, and the first and last element of the first slab."""
    reaches = [(size - 1) * stride for axis, (size, stride) in enumerate(view.axes()) if axis not in outer]
    low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
    return view.runs(outer)[0][1], view.offset + low, view.offset + high


def _vectors(step: Step) -> int:
    return -(-math.prod(step.shape) * max(step.depth, 1) // 4)


def _items(steps: list[Step], slabs: int, target: Target) -> int:
    most = max(-(-_vectors(step) // slabs) for step in steps)
    return widest(max(2 * most - 1, _LEAST_ITEMS), pointwise_schedules.group_size(target))


def _rounds(steps: list[Step], slabs: int, target: Target) -> int:
    items = _items(steps, slabs, target)
    waves = -(-slabs * items // (target.workers * ITEMS_PER_UNIT))
    products = issue_width(target) // _ISSUED_PER_PRODUCT
    per_round = (slabs * items * (products if _is_product(step) else 1) for step in steps)
    return waves * sum(-(-_vectors(step) // count) for step, count in zip(steps, per_round, strict=True))
