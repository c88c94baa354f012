"""Giving equal steps one kernel, so that scheduling, rendering and building follow the number of distinct layers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from delegate.compiler.codegen.writer import InPlace
from delegate.compiler.ir.expressions import Call, Expr, Literal, Load, LookUp, Scalar, walk
from delegate.compiler.ir.steps import Attention, Contraction, Reduction, Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.kernel import Kernel
from delegate.compiler.target import Target
from delegate.graph import Array
from delegate.sizes import known_factor

_Kernel = TypeVar("_Kernel", bound=Kernel)
_WORD = np.dtype(np.int32)
_WIDEST_ACCESS = 16
"""Elements in a GPU's widest load, whose alignment a kernel may rely on."""
_FOLDED = frozenset({"quotient", "power", "scatter", "place_byte"})
"""Functions that compile to far better code when their second operand is known."""


@dataclass(eq=False)
class Job(Generic[_Kernel]):
    """A step, the kernel that serves it, and the pointers that this takes."""

    step: Step
    kernel: _Kernel
    views: list[View]
    in_place: InPlace | None = None
    narrow: Job[_Kernel] | None = None
    """What does the step's work instead when an open axis is too short for the kernel's tiles."""


def share_kernels(steps: Sequence[Step], target: Target, schedule: Callable[[Step], _Kernel]) -> list[Job[_Kernel]]:
    """A job for each step. `schedule` is called once for each distinct one."""
    alike: defaultdict[Hashable, list[Step]] = defaultdict(list)
    for step in steps:
        alike[structure(step, target)].append(step)
    jobs = {}
    for members in alike.values():
        general = _with_scalars(members)
        kernel = schedule(general[0])
        jobs[members[0]] = Job(general[0], kernel, kernel.views)
        for step, twin in zip(members[1:], general[1:], strict=True):
            jobs[step] = Job(twin, kernel, kernel.views_for(twin))
    return [jobs[step] for step in steps]


def structure(step: Step, target: Target) -> Hashable:
    """Equal for steps that differ only in their buffers, and in literals that can be data."""
    views, exprs = step.views, _all_exprs(step)
    places: dict[object, int] = {thing: place for place, thing in enumerate([*views, *exprs])}
    variable = set(_variable_literals(step))

    def form(expr: Expr) -> Hashable:
        if isinstance(expr, Literal):
            return expr.dtype, None if expr in variable else repr(expr.value)
        detail = (places[expr.view], expr.stride) if isinstance(expr, Load) else getattr(expr, "function", None)
        return expr.dtype, detail, isinstance(expr, LookUp), *[places[operand] for operand in expr.operands]

    alignment = 1 if target.shares_memory else _WIDEST_ACCESS
    layouts = [(x.dtype, x.shape, x.strides, math.gcd(known_factor(x.offset), alignment), x.is_constant) for x in views]
    buffers = [view.buffer for view in views]
    sharing = [(buffers.index(x.buffer), x.offset == 0 and x.size == x.buffer.size) for x in views]
    distances = tuple(
        (places[x], x.offset - first.offset) for x, first in step.anchors.items() if target.family == "cpu"
    )
    stores = [(places[view], places[expr]) for view, expr in step.stores]
    return step.shape, _core_form(step, places), *layouts, *sharing, distances, *stores, *map(form, exprs)


def _core_form(step: Step, places: dict[object, int]) -> Hashable:
    core = step.core
    if isinstance(core, Contraction):
        blocks = core.blocks and (core.blocks.bits, *map(places.get, core.blocks[1:]))
        return core.dtype, core.has_gaps, places[core.left], places[core.right], core.prologue is None, blocks
    if isinstance(core, Attention):
        return core.scale, core.beta, core.bias_replaces, *map(places.get, core.operands)
    if isinstance(core, Reduction):
        return core.combine, core.dtype, repr(core.initial.value), core.extent, places[core.operand]
    return None


def _all_exprs(step: Step) -> list[Expr]:
    prologue = step.core.prologue if isinstance(step.core, Contraction) else None
    return step.exprs + walk([prologue]) if prologue else step.exprs


def _variable_literals(step: Step) -> list[Literal]:
    """The operands of calls that fit 32 bits, and that cost as little loaded as written into the source."""
    calls = [expr for expr in step.exprs if isinstance(expr, Call) and expr.function not in _FOLDED]
    literals = (x for call in calls for x in call.operands if isinstance(x, Literal) and x.value == x.value)
    return list(dict.fromkeys(x for x in literals if x.dtype.itemsize <= _WORD.itemsize and x.dtype.kind != "b"))


def _with_scalars(steps: list[Step]) -> list[Step]:
    """Steps of one structure, in which the literals that are not the same in all are loaded from a constant."""
    if len(steps) == 1:
        return steps
    varying = [
        same for same in zip(*map(_variable_literals, steps), strict=True) if len({repr(x.value) for x in same}) > 1
    ]
    if not varying:
        return steps
    words = np.stack([_words(same) for same in varying], axis=1)
    bounds = [(min(x.value for x in same), max(x.value for x in same)) for same in varying]

    def loading(number: int, step: Step) -> Step:
        view = View.of(words[number])
        scalars: dict[Expr, Expr] = {
            same[number]: Scalar(same[number].dtype, view=view, position=position, least=least, greatest=greatest)
            for position, (same, (least, greatest)) in enumerate(zip(varying, bounds, strict=True))
        }
        return step.rewritten(lambda expr: scalars.get(expr, expr))

    return [loading(number, step) for number, step in enumerate(steps)]


def _words(literals: Sequence[Literal]) -> Array:
    values = [literal.value for literal in literals]
    is_float = literals[0].dtype.kind == "f"
    return np.array(values, np.float32).view(_WORD) if is_float else np.array(values, np.int64).astype(_WORD)
