"""Steps: the unit of fusion, each of which becomes one kernel."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np

from delegate.compiler.ir.expressions import SCATTER, Expr, Literal, Load, Scalar, is_call, rewrite, views_of, walk
from delegate.compiler.ir.views import Buffer, View, size_table
from delegate.compiler.plan import InputPadding
from delegate.graph import Node, Shape
from delegate.sizes import Scope, estimate, is_open, scope_of

BLOCK = KEY_BLOCK = 32
_LEAST_ANCHORED = 3
"""Steps share a kernel only if their anchored views lie as far apart, so a mere pair keeps its own pointers."""
_Work = TypeVar("_Work")


@dataclass(frozen=True)
class Reduction:
    """Combines `operand` over the axes of `extent`, which its views have after the step's own."""

    combine: str
    initial: Literal
    extent: Shape
    operand: Expr

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.initial.dtype


class Blocks(NamedTuple):
    """Marks a right factor of small integers, which are packed `bits` to each and may have a scale for each block.

    The result is float32. A left factor of bytes is multiplied in integers, `BLOCK` values at a time.
    """

    bits: int
    scales: View | None
    """A constant with the axes (group, block, column)."""
    left_sums: View | None
    """For a left factor of bytes, the sum of each `BLOCK` of it, with the axes (group, *rows, block)."""

    @property
    def views(self) -> list[View]:
        return [view for view in (self.scales, self.left_sums) if view]


@dataclass(frozen=True)
class Contraction:
    """A matrix product (GEMM) for each group. The step's axes are (group, *rows, column).

    `left` has the axes (group, *rows, *depth), and `right` has (group, depth, column).
    """

    left: View
    right: View
    dtype: np.dtype[Any]
    prologue: Expr | None = None
    """A formula that gives the left factor. `left` is then one of its views, which all have that shape."""
    has_gaps: bool = False
    """Whether a negative zero in `right` marks a place that adds nothing, even where the left factor is not finite."""
    blocks: Blocks | None = None

    @property
    def lefts(self) -> list[View]:
        return views_of(walk([self.prologue])) if self.prologue else [self.left]

    @property
    def left_type(self) -> np.dtype[Any]:
        return (self.prologue or self.left).dtype

    @property
    def factors(self) -> list[View]:
        return [*self.lefts, self.right, *(self.blocks.views if self.blocks else ())]

    def moved(self, moved: Callable[[View], View]) -> Contraction:
        blocks = self.blocks and Blocks(self.blocks.bits, *(view and moved(view) for view in self.blocks[1:]))
        return replace(self, left=moved(self.left), right=moved(self.right), blocks=blocks)


@dataclass(frozen=True)
class Attention:
    """`softmax(beta * (scale * queries @ keys.T + bias)) @ values`, with a running softmax that stores no scores.

    The step's axes are (*batch, split, row, channel). The splits take turns, with `span` keys each. Their
    channels are sums that are not yet normalised, then the greatest score, and then the sum of the weights.
    """

    queries: View
    keys: View
    values: View
    """All three have the axes (*batch, position, channel)."""
    bias: View | None
    """With the axes (*batch, row, key)."""
    is_visible: View | None
    """With the axes (*batch, row, block of keys). A block that no row of a tile sees is skipped."""
    splits: int
    span: int
    scale: float
    beta: float
    bias_replaces: bool
    """Whether a bias other than zero takes the place of the score, as a selection by a boolean mask does."""
    dtype: ClassVar[np.dtype[Any]] = np.dtype(np.float32)

    @property
    def operands(self) -> tuple[View | None, ...]:
        return self.queries, self.keys, self.values, self.bias, self.is_visible

    @property
    def factors(self) -> list[View]:
        return [view for view in self.operands if view]

    def moved(self, moved: Callable[[View], View]) -> Attention:
        bias, is_visible = (view and moved(view) for view in (self.bias, self.is_visible))
        queries, keys, values = map(moved, (self.queries, self.keys, self.values))
        return replace(self, queries=queries, keys=keys, values=values, bias=bias, is_visible=is_visible)


Core: TypeAlias = Reduction | Contraction | Attention


class Store(NamedTuple):
    view: View
    expr: Expr


@dataclass(frozen=True, eq=False)
class Step:
    """For each index of `shape`: compute the core if there is one, and then do the stores, which are its epilogue."""

    shape: Shape
    core: Core | None
    stores: list[Store]
    nodes: list[Node]
    """The nodes that it does work for."""
    main_nodes: tuple[Node, ...] = ()
    """Those whose main work it does, and under whose names a profile lists it. Fusion sets them."""

    @functools.cached_property
    def epilogue(self) -> list[Expr]:
        return walk([store.expr for store in self.stores])

    @functools.cached_property
    def exprs(self) -> list[Expr]:
        """Those of the epilogue and of a reduction's operand."""
        return self.epilogue + walk([self.core.operand]) if isinstance(self.core, Reduction) else self.epilogue

    @functools.cached_property
    def reads(self) -> list[View]:
        return self.factors + views_of(self.exprs)

    @property
    def factors(self) -> list[View]:
        """The views that its core reads by rules of its own, and not as loads in a formula."""
        return self.core.factors if isinstance(self.core, Contraction | Attention) else []

    @functools.cached_property
    def writes(self) -> list[View]:
        return [store.view for store in self.stores]

    @functools.cached_property
    def views(self) -> list[View]:
        """Each view that it touches, once."""
        return list(dict.fromkeys(self.writes + self.reads))

    @functools.cached_property
    def anchors(self) -> dict[View, View]:
        """For each of several views at known offsets in one buffer, as Winograd's are, the first of them."""
        alike = defaultdict[object, list[View]](list)
        for view in self.views:
            if not (view.is_constant or is_open([view.offset])):
                alike[view.buffer, view in self.writes].append(view)
        return {view: views[0] for views in alike.values() if len(views) >= _LEAST_ANCHORED for view in views[1:]}

    @property
    def pointers(self) -> list[View]:
        """Its views, and then those of its scalars and its open sizes if it has any."""
        scalars = [expr.view for expr in self.exprs if isinstance(expr, Scalar)][:1]
        return self.views + scalars + ([size_table(self.scope)] if self.scope else [])

    @functools.cached_property
    def scope(self) -> Scope | None:
        """That of the open sizes which its kernel must know, if there are any."""
        strides = [expr.stride for expr in self.exprs if isinstance(expr, Load)]
        extent = self.core.extent if isinstance(self.core, Reduction) else ()
        return scope_of(itertools.chain(strides, extent, *(view.shape + view.strides for view in self.views)))

    @functools.cached_property
    def tables(self) -> list[View]:
        """The views that it gathers from. It reads more of their buffers than they list."""
        return views_of([expr for expr in self.exprs if expr.operands])

    @property
    def scatters(self) -> bool:
        """Whether it is a partial update, whose place is known only at run time."""
        return is_call(self.stores[0].expr, SCATTER)

    @property
    def is_closed(self) -> bool:
        """Whether nothing can be appended to its epilogue."""
        return self.scatters or isinstance(self.core, Attention)

    @property
    def stands_alone(self) -> bool:
        """Whether it needs all earlier steps finished: it overwrites what they read, or reads it by no fixed rule."""
        return isinstance(self.core, Attention) or any(view.buffer.is_mutable for view in self.writes)

    @property
    def depth(self) -> int:
        """How many values the core combines into each result."""
        if isinstance(self.core, Contraction):
            return self.core.right.shape[1]
        if isinstance(self.core, Attention):
            return 2 * self.core.keys.shape[-2] // self.core.splits
        return math.prod(self.core.extent) if self.core else 0

    def can_move(self, moved: Mapping[View, View]) -> bool:
        """Whether `moved` has a replacement for every view. That of a table must lie in the table's own buffer."""
        return all(view in moved for view in self.views) and all(moved[x].buffer is x.buffer for x in self.tables)

    def rewritten(self, replacement: Callable[[Expr], Expr]) -> Step:
        """The same step with each of its expressions replaced."""
        core, exprs = self.core, rewrite([store.expr for store in self.stores], replacement)
        if isinstance(core, Reduction):
            core = replace(core, operand=rewrite([core.operand], replacement)[0])
        elif isinstance(core, Contraction) and core.prologue:
            core = replace(core, prologue=rewrite([core.prologue], replacement)[0])
        return Step(self.shape, core, list(map(Store, self.writes, exprs)), self.nodes, self.main_nodes)

    def moved(self, moved: Callable[[View], View]) -> Step:
        """The same step over other views, which may have another shape."""
        step = self.rewritten(lambda expr: expr.of(moved(expr.view)) if isinstance(expr, Load) else expr)
        core, stores = step.core, [Store(moved(view), expr) for view, expr in step.stores]
        if isinstance(core, Contraction | Attention):
            core = core.moved(moved)
        return Step(stores[0].view.shape, core, stores, self.nodes, self.main_nodes)


@dataclass(frozen=True)
class Computation:
    """A whole partition in the IR."""

    steps: list[Step]
    inputs: list[Buffer]
    outputs: list[Buffer]
    """The graph's, and then the flags of the checks if there are any."""
    checks: int = 0
    states: list[Buffer] = field(default_factory=list)
    """Buffers that keep their values from one run to the next."""
    new_states: list[Buffer] = field(default_factory=list)
    """What each of those is to hold after the run. `mutation` makes the steps write it there, and empties this."""
    input_paddings: list[InputPadding] = field(default_factory=list)
    scope: Scope | None = None
    """That of its open sizes, if it has any."""

    @property
    def results(self) -> list[Buffer]:
        return self.outputs + self.new_states

    @property
    def external(self) -> list[Buffer]:
        """The buffers that exist outside a run too."""
        return self.inputs + self.outputs + self.states


def with_main_nodes(steps: list[Step]) -> list[Step]:
    """The same steps, with each node among the main nodes of the heaviest step that works for it."""

    def weight(step: Step) -> tuple[bool, bool, int]:
        return bool(step.factors), step.core is not None, estimate(math.prod(step.shape)) * max(estimate(step.depth), 1)

    candidates, main = defaultdict[Node, list[Step]](list), defaultdict[Step, list[Node]](list)
    for step in steps:
        for node in step.nodes:
            candidates[node].append(step)
    for node, own in candidates.items():
        main[max(own, key=weight)].append(node)
    return [Step(step.shape, step.core, step.stores, step.nodes, tuple(main[step])) for step in steps]


def phases_of(
    work: Iterable[_Work], steps_of: Callable[[Any], Sequence[Step]] = lambda step: [step]
) -> list[list[_Work]]:
    """Cut steps, or groups of steps, into phases: runs within which none depends on another."""
    phases: list[list[_Work]] = []
    written, read = set[Buffer](), set[Buffer]()
    for item in work:
        reads = {view.buffer for step in steps_of(item) for view in step.reads}
        writes = {view.buffer for step in steps_of(item) for view in step.writes}
        # A scatter keeps the rest of its buffer, and so depends on whatever wrote that.
        reads.update(step.writes[0].buffer for step in steps_of(item) if step.scatters)
        if not phases or not written.isdisjoint(reads) or not read.isdisjoint(writes):
            phases.append([])
            written, read = set(), set()
        phases[-1].append(item)
        written |= writes
        read |= reads
    return phases
