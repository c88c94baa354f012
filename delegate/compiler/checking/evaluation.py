"""A step of the IR, evaluated in NumPy on a grid of its indices.

To teach it a new kind of core, add a function to `_CORES`. A new kind of expression goes in `_Evaluator.formulas`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from delegate.compiler.checking.estimates import Estimate, applied, given, multiplied, reduced, stored
from delegate.compiler.ir.expressions import Accumulator, Call, Expr, Literal, Load, Scalar, walk
from delegate.compiler.ir.steps import KEY_BLOCK, Attention, Contraction, Reduction, Step
from delegate.compiler.ir.views import Buffer, View
from delegate.graph import Array

Grid: TypeAlias = list[Array]
"""Some indices along each axis. It stands for all their combinations."""


class Written(NamedTuple):
    """What a store leaves at some positions of a buffer. All the arrays have the grid's shape."""

    buffer: Buffer
    positions: Array
    estimate: Estimate


def whole_grid(shape: Sequence[int]) -> Grid:
    return [np.arange(size) for size in shape]


def evaluate(step: Step, grid: Grid, memory: Mapping[Buffer, Estimate]) -> list[Written]:
    """`memory` has each buffer that is not constant. Raises NotImplementedError for IR that is not known here."""
    evaluator, accumulator, roots = _Evaluator(memory), None, [store.expr for store in step.stores]
    if step.core is not None:
        if type(step.core) not in _CORES:
            raise NotImplementedError(f"the check of kernels cannot evaluate a {type(step.core).__name__}")
        accumulator = _CORES[type(step.core)](evaluator, step.core, grid)
    if step.scatters:
        value, distance = evaluator.formulas(roots[0].operands, grid, accumulator)
        results, moved = [Estimate(value.value, value.error + distance.error)], distance.value.astype(np.int64)
    else:
        results, moved = evaluator.formulas(roots, grid, accumulator), np.zeros((), np.int64)
    shape = _shape(grid)
    return [
        Written(
            view.buffer,
            np.broadcast_to(_positions(view, grid) + moved, shape),
            stored(result, view.dtype).broadcast_to(shape),
        )
        for view, result in zip(step.writes, results, strict=True)
    ]


class _Evaluator:
    def __init__(self, memory: Mapping[Buffer, Estimate]) -> None:
        self._memory = memory

    def formulas(self, roots: Sequence[Expr], grid: Grid, accumulator: Estimate | None = None) -> list[Estimate]:
        found: dict[Expr, Estimate] = {}
        for expr in walk(roots):
            operands = [found[operand] for operand in expr.operands]
            if isinstance(expr, Call):
                found[expr] = applied(expr.function, expr.dtype, operands)
            elif isinstance(expr, Load) and operands:
                found[expr] = self._gather(expr, grid, operands[0])
            elif isinstance(expr, Load):
                found[expr] = self.load(expr.view, grid)
            elif isinstance(expr, Literal):
                found[expr] = given(np.array(expr.value).astype(expr.dtype))
            elif isinstance(expr, Scalar):
                word = expr.view.array()[expr.position, ...]
                found[expr] = given(word.view(expr.dtype) if expr.dtype.kind == "f" else word.astype(expr.dtype))
            elif isinstance(expr, Accumulator) and accumulator is not None:
                found[expr] = accumulator
            else:
                raise NotImplementedError(f"the check of kernels cannot evaluate a {type(expr).__name__}")
        return [found[root] for root in roots]

    def load(self, view: View, grid: Grid) -> Estimate:
        return self._read(view.buffer, _positions(view, grid))

    def _gather(self, load: Load, grid: Grid, index: Estimate) -> Estimate:
        found = self._read(load.view.buffer, _positions(load.view, grid) + index.value.astype(np.int64) * load.stride)
        return Estimate(found.value, found.error + index.error)

    def _read(self, buffer: Buffer, positions: Array) -> Estimate:
        """A position is out of range only if it comes from an index of which nothing is known."""
        value, error = self._memory[buffer] if buffer.data is None else Estimate(buffer.values())
        picked = np.asarray(value.take(positions, mode="clip"))
        return given(picked, error.take(positions, mode="clip") if error.ndim else error)


def _reduction(evaluator: _Evaluator, core: Reduction, grid: Grid) -> Estimate:
    inner = grid + whole_grid(core.extent)
    (terms,) = evaluator.formulas([core.operand], inner)
    return reduced(core.combine, core.dtype, terms.broadcast_to(_shape(inner)), tuple(range(len(grid), len(inner))))


def _contraction(evaluator: _Evaluator, core: Contraction, grid: Grid) -> Estimate:
    groups, *rows, columns = grid
    depth = core.right.shape[1]
    left_grid = [groups, *rows, *whole_grid(core.left.shape[len(grid) - 1 :])]
    right_grid = [groups, np.arange(depth), columns]
    left = evaluator.formulas([core.prologue], left_grid)[0] if core.prologue else evaluator.load(core.left, left_grid)
    right = evaluator.load(core.right, right_grid)
    if core.blocks and (scales := core.blocks.scales):
        blocks = np.arange(depth) * scales.shape[1] // depth
        right = applied("multiply", core.dtype, [right, evaluator.load(scales, [groups, blocks, columns])])
    right = right.broadcast_to(_shape(right_grid))
    matrices = len(groups), math.prod(_shape(rows))
    left = Estimate(*(x.reshape(*matrices, depth) for x in left.broadcast_to(_shape(left_grid))))
    sums = multiplied(left, right, core.dtype).broadcast_to((*matrices, len(columns)))
    return Estimate(*(x.reshape(_shape(grid)) for x in sums))


def _attention(evaluator: _Evaluator, core: Attention, grid: Grid) -> Estimate:
    *batch, splits, rows, channels = grid
    keys = np.arange(core.keys.shape[-2])
    parts = [_split(evaluator, core, batch, rows, keys[keys // core.span % core.splits == split]) for split in splits]
    return Estimate(*(np.stack(x, axis=-3)[..., channels] for x in zip(*parts, strict=True)))


def _split(evaluator: _Evaluator, core: Attention, batch: Grid, rows: Array, keys: Array) -> Estimate:
    """All the channels of one split of attention."""

    def load(view: View, outer: Array, inner: Array | None = None) -> Estimate:
        grid = [*batch, outer, np.arange(view.shape[-1]) if inner is None else inner]
        return evaluator.load(view, grid).broadcast_to(_shape(grid))

    def apply(function: str, *operands: Estimate | float) -> Estimate:
        estimates = [x if isinstance(x, Estimate) else given(np.array(x, core.dtype)) for x in operands]
        return applied(function, core.dtype, estimates).broadcast_to(_shape([*batch, rows, keys]))

    def over_keys(combine: str, terms: Estimate) -> Estimate:
        return Estimate(*(x[..., np.newaxis] for x in reduced(combine, core.dtype, terms, (-1,))))

    transposed = Estimate(*(x.swapaxes(-1, -2) for x in load(core.keys, keys)))
    scores = apply("multiply", multiplied(load(core.queries, rows), transposed, core.dtype), core.scale)
    if core.bias:
        bias = load(core.bias, rows, keys)
        is_kept = Estimate(bias.value == 0)
        scores = apply("where", is_kept, scores, bias) if core.bias_replaces else apply("add", scores, bias)
    peaks = over_keys("maximum", scores)
    weights = apply("exp", apply("multiply", apply("subtract", scores, peaks), core.beta))
    parts = multiplied(weights, load(core.values, keys), core.dtype), peaks, over_keys("add", weights)
    value, error = (np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))
    if core.is_visible:
        # Whether a row goes through hidden blocks depends on the other rows of its tile.
        sees_any = load(core.is_visible, rows, np.unique(keys // KEY_BLOCK)).value.any(axis=-1, keepdims=True)
        error = np.where(sees_any, error, np.inf)
    return Estimate(value, error)


_CORES: dict[type, Callable[[_Evaluator, Any, Grid], Estimate]] = {
    Reduction: _reduction,
    Contraction: _contraction,
    Attention: _attention,
}


def _shape(grid: Grid) -> tuple[int, ...]:
    return tuple(map(len, grid))


def _positions(view: View, grid: Grid) -> Array:
    """In the view's buffer. An axis along which the view is broadcast has a size of one."""
    distances = (indices * stride for indices, stride in zip(np.ix_(*grid), view.strides, strict=True) if stride)
    return sum(distances, np.full((1,) * len(grid), view.offset))
