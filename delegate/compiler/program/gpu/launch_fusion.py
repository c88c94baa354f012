"""Launch fusion: light steps that follow one another share a launch, such as the reductions and the map of a softmax.

The steps' outer axes are cut into slices. If no slice reads what another writes, a work-group can take one slice
through all the steps, with a barrier where there would have been a launch. The two products of attention may be a
group's first and last steps. They then run as dot products.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from delegate.compiler.codegen.nest import widest
from delegate.compiler.ir.steps import Contraction, Step, phases_of
from delegate.compiler.ir.transforms import as_dot_products
from delegate.compiler.ir.views import Axes
from delegate.compiler.kernels.gpu.gemm import GpuGemm
from delegate.compiler.kernels.gpu.gemm_schedules import RowBlock, gemm_rounds
from delegate.compiler.kernels.gpu.kernel import GpuKernel
from delegate.compiler.kernels.gpu.map_reduce import GpuMapReduce, group_size
from delegate.compiler.program.backend import Group
from delegate.compiler.program.gpu.product_chains import best_block, longest_chain
from delegate.compiler.program.gpu.slices import are_apart, fits_one_launch, passed_buffers
from delegate.compiler.target import Target

_MOST_STEPS = 12
_LEAST_ITEMS = 32
_ISSUED_PER_PRODUCT = 32
"""A product's factors come from the cache. A unit that issues for this many work-items does one vector in a round."""


class Slicing(NamedTuple):
    axes: Axes
    items: int
    """In each work-group."""


def launch_groups(steps: Sequence[Step], target: Target) -> Iterator[Group]:
    """The same work, in an order that gives the same results."""
    start = 0
    while start < len(steps):
        candidates = steps[start : start + _MOST_STEPS]
        groups = [_longest_group(candidates, target)]
        if not groups[0].sliced:
            groups = longest_chain(candidates, target) or groups
        yield from groups
        start += sum(len(group.steps) for group in groups)


def slicings_of(group: Group, target: Target) -> list[Slicing | RowBlock | None]:
    if not group.sliced:
        return [None]
    if _is_product(group.steps[0]):
        return [best_block(group.steps, target)[1]] * len(group.steps)
    items = _items(group.steps, math.prod(group.steps[0].shape[axis] for axis in group.sliced[0]), target)
    return [Slicing(axes, items) for axes in group.sliced]


def sliced_kernel(slicing: Slicing | RowBlock, target: Target, step: Step) -> GpuKernel:
    if isinstance(slicing, RowBlock):
        return GpuGemm(step, target, slicing)
    return GpuMapReduce(step, replace(target, group_size=slicing.items), slicing.axes)


def _longest_group(candidates: Sequence[Step], target: Target) -> Group:
    """The first step alone, unless more save a launch."""
    steps, counts, best = list[Step](), set(_cuts(candidates[0])), Group([candidates[0]])
    for step in candidates:
        steps.append(step)
        if not _may_join(steps) or not fits_one_launch(steps):
            break
        passed = passed_buffers(steps)
        plain, cuts = list(map(as_dot_products, steps)), list(map(_cuts, steps))
        groups = {count: Group(plain, [each[count] for each in cuts]) for count in counts & cuts[-1].keys()}
        if not (counts := {count for count, group in groups.items() if are_apart(group, passed)}):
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
