"""The compiler's form of a partition: steps that each fill some views with formulas."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.ir.views import Buffer, View
from delegate.graph import Node, Shape


@dataclass(frozen=True, eq=False)
class Expr:
    """A formula for one element. Terms form a DAG, and all the views in one have the same shape."""

    dtype: np.dtype[Any]
    operands: tuple[Expr, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Literal(Expr):
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Expr):
    """An element of `view`. If it has an operand, the one that many times `stride` further on: a gather."""

    view: View
    stride: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Call(Expr):
    function: str
    """The name of a NumPy ufunc, or "cast", "where", "quotient", "multiply_add" or "dot_shorts".

    The last multiplies a value that fits 16 bits by one in the lower half of an int whose upper half is zero.
    """


class Accumulator(Expr):
    """What the step's core computed."""


@dataclass(frozen=True)
class Reduction:
    """Combines `operand` over the axes of `extent`, which its views have after the step's own."""

    combine: str
    initial: Literal
    extent: Shape
    operand: Expr


@dataclass(frozen=True)
class Contraction:
    """A matrix product for each group. The step's axes are (group, *rows, column).

    `left` has the axes (group, *rows, *depth), and `right` has (group, depth, column).
    """

    left: View
    right: View
    dtype: np.dtype[Any]
    prologue: Expr | None = None
    """A formula that gives the left factor. `left` is then one of its views, which all have that shape."""

    @property
    def lefts(self) -> list[View]:
        return views_of(walk([self.prologue])) if self.prologue else [self.left]

    @property
    def left_type(self) -> np.dtype[Any]:
        return (self.prologue or self.left).dtype

    @property
    def factors(self) -> list[View]:
        return [*self.lefts, self.right]


class Store(NamedTuple):
    view: View
    expr: Expr


@dataclass(eq=False)
class Step:
    """One kernel's work: for each index of `shape`, the core if there is one, and then the stores."""

    shape: Shape
    core: Reduction | Contraction | None
    stores: list[Store]
    nodes: list[Node]
    """Those that it does work for."""
    leads: tuple[Node, ...] = ()
    """Those whose main work it does. Fusion sets them."""

    def epilogue(self) -> list[Expr]:
        return walk(store.expr for store in self.stores)

    def exprs(self) -> list[Expr]:
        return self.epilogue() + (walk([self.core.operand]) if isinstance(self.core, Reduction) else [])

    def reads(self) -> list[View]:
        factors = self.core.factors if isinstance(self.core, Contraction) else []
        return factors + views_of(self.exprs())

    def tables(self) -> list[View]:
        """The views that it gathers from. It reads more of their buffers than they list."""
        return views_of(expr for expr in self.exprs() if expr.operands)

    def alike_views(self) -> list[tuple[View, View]]:
        """Each operand and result that are whole buffers in one layout, if no other index reads that element."""
        stored, reads = [view for view, _ in self.stores if view.size == view.buffer.size], self.reads()
        direct = (view for view in views_of(self.epilogue()) if not view.is_constant)
        pairs = [(x, y) for x in direct for y in stored if x.layout == y.layout and x not in self.tables()]
        return [(x, y) for x, y in pairs if sum(view.buffer is x.buffer for view in reads) == 1]

    def can_move(self, moved: Mapping[View, View]) -> bool:
        """Whether each of its views has a twin to take its place. A table's twin must not be a copy."""
        views = [*self.reads(), *(store.view for store in self.stores)]
        return all(view in moved for view in views) and all(moved[x].buffer is x.buffer for x in self.tables())

    def substitute(self, replacement: Callable[[Load], Expr]) -> None:
        """Replace the reads in its formulas."""
        self.stores = rewrite_stores(self.stores, replacement)
        if isinstance(self.core, Reduction):
            self.core = replace(self.core, operand=rewrite([self.core.operand], replacement)[0])
        elif self.core and self.core.prologue:
            self.core = replace(self.core, prologue=rewrite([self.core.prologue], replacement)[0])

    @property
    def depth(self) -> int:
        """How many values the core combines into each result."""
        if isinstance(self.core, Contraction):
            return self.core.right.shape[1]
        return math.prod(self.core.extent) if self.core else 0


def with_leads(steps: list[Step]) -> list[Step]:
    """The same steps, with each node among the leads of the heaviest that works for it."""

    def weight(step: Step) -> tuple[bool, bool, int]:
        return isinstance(step.core, Contraction), step.core is not None, math.prod(step.shape) * max(step.depth, 1)

    candidates: defaultdict[Node, list[Step]] = defaultdict(list)
    for step in steps:
        step.leads = ()
        for node in step.nodes:
            candidates[node].append(step)
    for node, own in candidates.items():
        max(own, key=weight).leads += (node,)
    return steps


def phases_of(steps: Sequence[Step]) -> list[list[Step]]:
    """Runs of steps of which none reads what another writes."""
    phases: list[list[Step]] = []
    written: set[Buffer] = set()
    for step in steps:
        if not phases or any(view.buffer in written for view in step.reads()):
            phases.append([])
            written.clear()
        phases[-1].append(step)
        written.update(store.view.buffer for store in step.stores)
    return phases


def read_as(view: View, dtype: np.dtype[Any]) -> Expr:
    expr = Load(view.dtype, view=view)
    return expr if view.dtype == dtype else Call(dtype, (expr,), function="cast")


def walk(roots: Iterable[Expr]) -> list[Expr]:
    """Each expr once, after its operands."""
    found: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in found:
            for operand in expr.operands:
                visit(operand)
            found[expr] = None

    for root in roots:
        visit(root)
    return list(found)


def views_of(exprs: Iterable[Expr]) -> list[View]:
    return list(dict.fromkeys(expr.view for expr in exprs if isinstance(expr, Load)))


def rewrite(roots: list[Expr], replacement: Callable[[Load], Expr], result: Expr | None = None) -> list[Expr]:
    """The same formulas with their reads replaced, and their core's result if one is given. Sharing is kept."""
    new: dict[Expr, Expr] = {}
    for expr in walk(roots):
        operands = tuple(new[operand] for operand in expr.operands)
        twin = expr if operands == expr.operands else replace(expr, operands=operands)
        twin = result if result and isinstance(twin, Accumulator) else twin
        new[expr] = replacement(twin) if isinstance(twin, Load) else twin
    return [new[root] for root in roots]


def rewrite_stores(stores: list[Store], replacement: Callable[[Load], Expr]) -> list[Store]:
    exprs = rewrite([store.expr for store in stores], replacement)
    return [Store(store.view, expr) for store, expr in zip(stores, exprs, strict=True)]
