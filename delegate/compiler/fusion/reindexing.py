"""Restating one step's formulas in the indices of another, which is what merging the two takes."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace

from delegate.compiler.ir.expressions import (
    Accumulator,
    Call,
    Expr,
    Load,
    is_call,
    move_loads,
    replace_loads,
    rewrite,
    views_of,
    walk,
)
from delegate.compiler.ir.steps import Contraction, Reduction, Step, Store
from delegate.compiler.ir.views import Buffer, View
from delegate.sizes import always_at_least, estimate, exact_quotient, is_open

_CHEAP = {"add", "subtract", "multiply", "minimum", "maximum"}
_MOST_CHEAP_EXPRS = 8
_MOST_TAPS = 9


def is_cheap(step: Step) -> bool:
    """Whether a step only scales or shifts one tensor of floats, so that doing it again costs less than storing it."""
    exprs = step.exprs
    if len(exprs) > _MOST_CHEAP_EXPRS or sum(not view.is_broadcast for view in step.reads) != 1:
        return False
    return all(expr.dtype.kind == "f" and (not isinstance(expr, Call) or expr.function in _CHEAP) for expr in exprs)


def as_operand(producer: Step, consumer: Step, read: View) -> Expr | None:
    """The producer's one formula, indexed like the consumer's view of its result."""
    moved = _follow(producer, producer.stores[0].view, read) if _reads_directly(consumer, read.buffer) else None
    return _formula(producer, moved) if moved and _suits(consumer, moved.values()) else None


def as_prologue(producer: Step, consumer: Step, read: View) -> Contraction | None:
    """The consumer's product, with the producer's one formula as its left factor. Each tile of columns repeats it."""
    core = consumer.core
    if not isinstance(core, Contraction) or core.prologue or core.blocks or read != core.left or read == core.right:
        return None
    if producer.tables or (moved := _follow(producer, producer.stores[0].view, read)) is None:
        return None
    formula = _formula(producer, moved)
    whole = (view for view in views_of(walk([formula])) if not view.is_broadcast)
    left = next((view for view in whole if view.strides[-1] == read.strides[-1]), None)
    return replace(core, left=left, prologue=formula) if left else None


def unrolled(step: Step) -> Step | None:
    """A short reduction, such as a depthwise convolution, as a step with no core: one term for each of its taps."""
    core = step.core
    if not isinstance(core, Reduction) or is_open(core.extent) or step.depth > _MOST_TAPS:
        return None

    def operand(tap: tuple[int, ...]) -> Expr:
        index: list[slice | int] = [*[slice(None)] * len(step.shape), *tap]
        return move_loads(core.operand, lambda view: view.select(index))

    total: Expr = core.initial
    for tap in itertools.product(*map(range, core.extent)):
        if is_call(term := operand(tap), "multiply") and core.combine == "add" and total.dtype.kind == "f":
            total = Call(total.dtype, (*term.operands, total), function="multiply_add")
        else:
            total = Call(total.dtype, (total, term), function=core.combine)
    exprs = rewrite([store.expr for store in step.stores], lambda x: total if isinstance(x, Accumulator) else x)
    return replace(step, core=None, stores=list(map(Store, step.writes, exprs)))


def as_epilogue(consumer: Step, producer: Step) -> list[Store] | None:
    """The consumer's stores, indexed like the producer, if each element needs only the producer's matching one."""
    written = {store.view.buffer for store in producer.stores}
    shared = [view for view in consumer.reads if view.buffer in written]
    if not all(_reads_directly(consumer, view.buffer) for view in shared):
        return None
    known = dict(producer.stores)
    for stored in known:
        moved = _follow(consumer, shared[0], stored)
        if moved and all(moved[view] in known for view in shared) and _suits(producer, moved.values()):
            break
    else:
        return None

    def replacement(read: Load) -> Expr:
        return known[moved[read.view]] if read.view in shared else read.of(moved[read.view])

    exprs = replace_loads([store.expr for store in consumer.stores], replacement)
    return [Store(moved[store.view], expr) for store, expr in zip(consumer.stores, exprs, strict=True)]


def pieces(step: Step, read: View, parts: Sequence[View]) -> list[Step] | None:
    """A step with no core, cut along one axis at the places where these parts of what it reads begin."""
    for axis, (size, stride) in enumerate(read.axes()):
        if estimate(stride) > 0 and (cuts := _cuts(read, parts, size, stride)):
            return [step.moved(functools.partial(View.part, axis=axis, start=x, length=y)) for x, y in cuts]
    return None


def _cuts(read: View, parts: Sequence[View], size: int, stride: int) -> list[tuple[int, int]]:
    """The start and the length of each part along an axis, if together they fill it."""
    cuts = []
    for part in parts:
        start, length = exact_quotient(part.offset - read.offset, stride), exact_quotient(part.size * size, read.size)
        if start is None or length is None or not always_at_least(length, 1):
            return []
        cuts.append((start, length))
    starts, lengths = zip(*sorted(cuts, key=lambda cut: estimate(cut[0])), strict=True)
    return cuts if [*starts, size] == [0, *itertools.accumulate(lengths)] else []


def _formula(step: Step, moved: dict[View, View]) -> Expr:
    return move_loads(step.stores[0].expr, moved.__getitem__)


def _follow(step: Step, source: View, target: View) -> dict[View, View] | None:
    """The step's views, indexed like `target` rather than like `source`, which is one of them."""
    moved = {view: found for view in step.views if (found := view.follow(source, target))}
    return moved if step.can_move(moved) else None


def _reads_directly(step: Step, buffer: Buffer) -> bool:
    """Whether every read of `buffer` is a load from a known position."""
    views = step.tables + step.factors
    return all(view.buffer is not buffer for view in views)


def _suits(step: Step, views: Collection[View]) -> bool:
    """A contraction holds vectors of columns, and must not have to take them apart."""
    return not isinstance(step.core, Contraction) or all(view.strides[-1] in (0, 1) for view in views)
