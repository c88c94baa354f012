"""Winograd's 3x3 convolution, as maps around a batch of matrix products.

A tile of m x m outputs takes (m + 2) ** 2 multiplications for each pair of channels, rather than 9 m ** 2. Both
transforms are separable, and run as a pass down the columns and a pass along the rows.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.compiler.ir.steps import Accumulator, Call, Contraction, Expr, Literal, Step, Store
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.movement import padded
from delegate.compiler.lowering.pixel_packing import LEAST_REARRANGED
from delegate.compiler.lowering.reductions import reduction
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Array, Shape
from delegate.ops.windows import Slide

_FLOAT = np.dtype(np.float32)
_ROOT = math.sqrt(2)
_POINTS = {2: (0, 1, -1), 4: (0, _ROOT / 2, -_ROOT / 2, _ROOT, -_ROOT)}
"""Where polynomials are evaluated, besides infinity. Points near 1 in size keep the rounding error small."""
_WEIGHT_CYCLES = 0.3
"""To bring one weight from main memory."""
_TRANSFORM_CYCLES = {"cpu": 9, "gpu": 96}
"""For both passes over one vector of a tile. On a GPU they go through main memory, at 15 multiplications a byte."""
_MOST_WHOLE, _SLAB = 4 * 2**20, 3 * 2**19
"""If the transformed sums take more bytes than the first, a CPU goes through the image in slabs of the second."""
_LEAST_PER_UNIT = 2**23
"""Multiplications for each compute unit of a GPU that repay four more launches."""


def best_tile(target: Target, image: Shape, weights: Any, slides: Sequence[Slide]) -> int | None:
    """The side of the tile, or None if the direct way is better or the only one."""
    is_plain = [(slide.taps, slide.stride, slide.dilation) for slide in slides] == [(3, 1, 1)] * 2
    if not is_plain or isinstance(weights, Value) or weights.dtype != _FLOAT or weights.shape[-1] != image[-1]:
        return None
    pixels, outputs, inputs = image[0] * slides[0].outputs * slides[1].outputs, len(weights), image[-1]
    least = LEAST_REARRANGED if target.family == "cpu" else _LEAST_PER_UNIT * target.workers
    if pixels * weights.size < least or min(inputs, outputs) < target.lanes or not np.isfinite(weights).all():
        return None

    def cycles(side: int | None) -> float:
        if side is None:
            return (pixels / (2 * target.lanes) + _WEIGHT_CYCLES) * int(weights.size)
        points, tiles = (side + 2) ** 2, image[0] * math.prod(-(-slide.outputs // side) for slide in slides)
        products = (tiles / (1.8 * target.lanes) + _WEIGHT_CYCLES) * points * inputs * outputs
        return products + _TRANSFORM_CYCLES[target.family] * points * tiles * (inputs + outputs) / target.lanes

    return min([None, *_POINTS], key=cycles)


def convolve(trace: Trace, image: Any, weights: Array, slides: Sequence[Slide], side: int) -> Any:
    (batch, height, width, inputs), outputs, on_weights = image.shape, len(weights), _matrices(side)[1]
    down, across = (-(-slide.outputs // side) for slide in slides)
    margins = [
        (s.before, n * side + 2 - s.before - had)
        for s, n, had in zip(slides, (down, across), (height, width), strict=True)
    ]
    whole = padded(trace, image, [(0, 0), *margins, (0, 0)], 0)
    filters = (np.kron(on_weights, on_weights) @ weights.transpose(1, 2, 0, 3).reshape(9, -1)).astype(_FLOAT)
    right = trace.view(filters.reshape(-1, outputs, inputs).swapaxes(1, 2))
    row_bytes = batch * across * (side + 2) * (2 * side + 2) * outputs * _FLOAT.itemsize
    is_whole = trace.target.family == "gpu" or down * row_bytes <= _MOST_WHOLE
    # Each slab reads all the filters again, so it must not be small beside them.
    rows = side * (down if is_whole else max(max(_SLAB, filters.nbytes * 3 // 2) // row_bytes, 1))
    tops, (height, width) = range(0, slides[0].outputs, rows), (slide.outputs for slide in slides)
    slabs = [_slab(trace, whole[:, top : top + rows + 2], right, side, height - top)[:, :, :width] for top in tops]
    return np.concatenate(slabs, axis=1) if len(slabs) > 1 else slabs[0]


def _slab(trace: Trace, whole: Any, right: View, side: int, most_rows: int) -> Any:
    """The results for a padded image of whole tiles."""
    on_inputs, _, on_sums = _matrices(side)
    size, (batch, height, width, inputs), outputs = side + 2, whole.shape, right.shape[-1]
    down, across = (height - 2) // side, (width - 2) // side
    rows = [whole[:, row : row + down * side - side + 1 : side] for row in range(size)]
    columns = _new(trace, batch, down, size, *whole.shape[2:])
    _transform(trace, on_inputs, rows, [columns[:, :, row] for row in range(size)])
    tiles = _new(trace, size, size, batch, down, across, inputs)
    pieces = [columns[:, :, :, column : column + across * side - side + 1 : side] for column in range(size)]
    _transform(trace, on_inputs, pieces, [part.transpose(1, 2, 0, 3, 4) for part in tiles.swapaxes(0, 1)])

    sums = _new(trace, size**2, batch * down * across, outputs)
    trace.store(sums.view, Accumulator(_FLOAT), Contraction(tiles.reshape(size**2, -1, inputs).view, right, _FLOAT))

    halves = _new(trace, batch, down, side, across, size, outputs)
    by_row = sums.reshape(size, size, batch, down, across, outputs).transpose(0, 2, 3, 4, 1, 5)
    _transform(trace, on_sums, list(by_row), [halves[:, :, row] for row in range(side)])
    return _along_rows(trace, on_sums, halves.reshape(batch, down * side, across, size, outputs)[:, :most_rows])


def _along_rows(trace: Trace, matrix: Array, halves: Any) -> Any:
    """The last pass is a reduction with one result, so that the bias and the activation can fuse into it."""
    *outer, size, channels = halves.shape
    shape = (*outer, len(matrix), channels, size)
    factors = halves.swapaxes(-1, -2)[..., np.newaxis, :, :], matrix.astype(_FLOAT)[:, np.newaxis]
    product = Call(_FLOAT, tuple(trace.expr(factor, shape) for factor in factors), function="multiply")
    return reduction(trace, trace.allocate(_FLOAT, shape[:-1]), np.add, 0, (size,), product).reshape(
        *outer[:2], -1, channels
    )


def _new(trace: Trace, *shape: int) -> Any:
    return Value(trace, trace.allocate(_FLOAT, shape))


def _transform(trace: Trace, matrix: Array, sources: list[Value], results: list[Value]) -> None:
    """One step that fills each result with a combination of the sources."""
    reads = [trace.expr(source, source.shape) for source in sources]
    stores = [Store(result.view, _combination(row, reads)) for row, result in zip(matrix, results, strict=True)]
    trace.steps.append(Step(sources[0].shape, None, stores, trace.nodes))


def _combination(factors: Array, exprs: list[Expr]) -> Expr:
    (first, total), *rest = sorted(
        (pair for pair in zip(factors, exprs, strict=True) if pair[0]), key=lambda pair: pair[0] != 1
    )
    total = total if first == 1 else Call(_FLOAT, (total, Literal(_FLOAT, value=first)), function="multiply")
    for factor, expr in rest:
        total = Call(_FLOAT, (expr, Literal(_FLOAT, value=factor), total), function="multiply_add")
    return total


@functools.cache
def _matrices(side: int) -> tuple[Array, Array, Array]:
    """The transforms of inputs, weights and sums, by the Toom-Cook construction."""

    def evaluation(exprs: int) -> Array:
        return np.vstack([np.vander(_POINTS[side], exprs, increasing=True), np.eye(exprs)[-1]])

    on_inputs = np.linalg.inv(evaluation(side + 2)).T.round(12)
    # Each row gets a factor of 1, which costs no multiplication. The weights make up for it.
    scales = np.array([row[row.nonzero()][-1] for row in on_inputs])[:, np.newaxis]
    return on_inputs / scales, evaluation(3) * scales, evaluation(side).T
