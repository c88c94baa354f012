"""The compiler's form of a partition: steps that each fill some views with formulas."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from delegate.graph import Node, Shape
from delegate.opencl.forms.views import Buffer, View


@dataclass(frozen=True, eq=False)
class Term:
    """A formula for one element. Terms form a DAG, and all the views in one have the same shape."""

    dtype: np.dtype[Any]
    operands: tuple[Term, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Literal(Term):
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Read(Term):
    """An element of `view`. If it has an operand, the one that many times `stride` further on: a gather."""

    view: View
    stride: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Apply(Term):
    function: str
    """The name of a NumPy ufunc, or "cast", "where", "quotient", "multiply_add" or "dot_shorts".

    The last multiplies a value that fits 16 bits by one in the lower half of an int whose upper half is zero.
    """


class Result(Term):
    """What the step's core computed."""


@dataclass(frozen=True)
class Reduction:
    """Combines `operand` over the axes of `extent`, which its views have after the step's own."""

    combine: str
    initial: Literal
    extent: Shape
    operand: Term


@dataclass(frozen=True)
class Contraction:
    """A matrix product for each group. The step's axes are (group, *rows, column).

    `left` has the axes (group, *rows, *depth), and `right` has (group, depth, column).
    """

    left: View
    right: View
    dtype: np.dtype[Any]
    prologue: Term | None = None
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
    term: Term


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

    def epilogue(self) -> list[Term]:
        return walk(store.term for store in self.stores)

    def terms(self) -> list[Term]:
        return self.epilogue() + (walk([self.core.operand]) if isinstance(self.core, Reduction) else [])

    def reads(self) -> list[View]:
        factors = self.core.factors if isinstance(self.core, Contraction) else []
        return factors + views_of(self.terms())

    def tables(self) -> list[View]:
        """The views that it gathers from. It reads more of their buffers than they list."""
        return views_of(term for term in self.terms() if term.operands)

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

    def substitute(self, replacement: Callable[[Read], Term]) -> None:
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


def read_as(view: View, dtype: np.dtype[Any]) -> Term:
    term = Read(view.dtype, view=view)
    return term if view.dtype == dtype else Apply(dtype, (term,), function="cast")


def walk(roots: Iterable[Term]) -> list[Term]:
    """Each term once, after its operands."""
    found: dict[Term, None] = {}

    def visit(term: Term) -> None:
        if term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    for root in roots:
        visit(root)
    return list(found)


def views_of(terms: Iterable[Term]) -> list[View]:
    return list(dict.fromkeys(term.view for term in terms if isinstance(term, Read)))


def rewrite(roots: list[Term], replacement: Callable[[Read], Term], result: Term | None = None) -> list[Term]:
    """The same formulas with their reads replaced, and their core's result if one is given. Sharing is kept."""
    new: dict[Term, Term] = {}
    for term in walk(roots):
        operands = tuple(new[operand] for operand in term.operands)
        twin = term if operands == term.operands else replace(term, operands=operands)
        twin = result if result and isinstance(twin, Result) else twin
        new[term] = replacement(twin) if isinstance(twin, Read) else twin
    return [new[root] for root in roots]


def rewrite_stores(stores: list[Store], replacement: Callable[[Read], Term]) -> list[Store]:
    terms = rewrite([store.term for store in stores], replacement)
    return [Store(store.view, term) for store, term in zip(stores, terms, strict=True)]
