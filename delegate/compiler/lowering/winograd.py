"""Winograd's F(2,3) for 3x3 float convolutions: maps around a batch of matrix products.

A tile of 2x2 outputs takes 16 multiplications for each pair of channels, rather than 36. Both transforms are separable,
and run as a pass down the columns and a pass along the rows.

Larger tiles would save more, but they mix in values from outside an output's window and rely on those to cancel, which
in floats they do not. F(2,3) only adds, subtracts and halves values from within the window. So an outlier or a NaN
stays in its own windows, a window of zeros gives exactly zero, and sums of small integers are exact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.compiler.ir.expressions import Accumulator, Call, Expr
from delegate.compiler.ir.steps import Contraction, Step, Store
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.movement import padded
from delegate.compiler.lowering.reductions import reduction
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Array, Shape
from delegate.ops.core.windows import Slide
from delegate.sizes import estimate, is_open

_FLOAT = np.dtype(np.float32)
_OUTPUTS, _POINTS = 2, 4
"""Along each side of a tile: its results, and the products that they are made from."""
_FILTER_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_OUTPUT_SIGNS = np.array([[1, 1, 1], [1, -1, -1]], _FLOAT)
"""Output `n` is the sum of products `n` to `n + 2` with these signs. The fourth product is not read at all."""

# The cost model, fitted to the layers of ResNet-50 and Inception on Zen 3 and Zen 5.
_DIRECT_RATE, _TRANSFORMED_RATE = 2.0, 1.8
"""Vector multiply-adds in a cycle."""
_WEIGHT_CYCLES = 0.3
"""To bring one weight from main memory."""
_MOST_UNBLOCKED_BYTES, _BLOCK_BYTES = 4 * 2**20, 3 * 2**19
"""If the transformed sums take more than the first, a CPU goes through the image in blocks of rows of the second."""
_MOST_BLOCKS = 32
"""Each block is a run of steps of its own, so this bounds the time to compile. Fusion follows as many pieces."""


def pays(target: Target, image: Shape, weights: Any, slides: Sequence[Slide]) -> bool:
    """Whether the convolution can be computed this way, and is estimated to be quicker so."""
    is_plain = [(slide.taps, slide.stride, slide.dilation) for slide in slides] == [(3, 1, 1)] * 2
    if not is_plain or isinstance(weights, Value) or weights.dtype != _FLOAT or weights.shape[-1] != image[-1]:
        return False
    pixels, outputs, inputs = image[0] * slides[0].outputs * slides[1].outputs, len(weights), image[-1]
    pixels = estimate(pixels)
    if pixels * weights.size < target.least_winograd_work or min(inputs, outputs) < target.lanes:
        return False
    tiles = estimate(image[0] * math.prod(-(-slide.outputs // _OUTPUTS) for slide in slides))
    direct = (pixels / (_DIRECT_RATE * target.lanes) + _WEIGHT_CYCLES) * weights.size
    products = (tiles / (_TRANSFORMED_RATE * target.lanes) + _WEIGHT_CYCLES) * inputs * outputs
    transforms = target.traits.winograd_transform_cycles * tiles * (inputs + outputs) / target.lanes
    return _POINTS**2 * (products + transforms) < direct and bool(np.isfinite(weights).all())


def convolve(trace: Trace, image: Any, weights: Array, slides: Sequence[Slide]) -> Any:
    (batch, _, _, inputs), outputs = image.shape, len(weights)
    down, across = tiles = [-(-slide.outputs // _OUTPUTS) for slide in slides]
    margins = [
        (slide.before, count * _OUTPUTS + 2 - slide.before - size)
        for slide, count, size in zip(slides, tiles, image.shape[1:3], strict=True)
    ]
    whole = padded(trace, image, [(0, 0), *margins, (0, 0)], 0)
    transform = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM)
    filters = (transform @ weights.transpose(1, 2, 0, 3).reshape(9, -1)).astype(_FLOAT)
    right = trace.view(filters.reshape(-1, outputs, inputs).swapaxes(1, 2))
    row_bytes = batch * across * _POINTS * (_POINTS + _OUTPUTS) * outputs * _FLOAT.itemsize
    height, width = (slide.outputs for slide in slides)
    if (
        is_open([down])
        or not trace.target.traits.blocks_winograd
        or down * estimate(row_bytes) <= _MOST_UNBLOCKED_BYTES
    ):
        return _row_block(trace, whole, right, height)[:, :, :width]
    # Each block reads all the filters again, so it must not be small beside them.
    rows = _OUTPUTS * max(max(_BLOCK_BYTES, filters.nbytes * 3 // 2) // estimate(row_bytes), -(-down // _MOST_BLOCKS))
    blocks = [
        _row_block(trace, whole[:, top : top + rows + 2], right, height - top)[:, :, :width]
        for top in range(0, height, rows)
    ]
    return np.concatenate(blocks, axis=1) if len(blocks) > 1 else blocks[0]


def _row_block(trace: Trace, image: Any, right: View, most_rows: int) -> Any:
    """The results for a padded image of whole tiles."""
    (batch, height, width, inputs), outputs = image.shape, right.shape[-1]
    down, across = (height - 2) // _OUTPUTS, (width - 2) // _OUTPUTS
    columns = _new(trace, batch, down, _POINTS, width, inputs)
    rows = [image[:, row : row + height - 3 : _OUTPUTS] for row in range(_POINTS)]
    _transform_inputs(trace, rows, list(np.moveaxis(columns, 2, 0)))
    tiles = _new(trace, _POINTS, _POINTS, batch, down, across, inputs)
    pieces = [columns[:, :, :, column : column + width - 3 : _OUTPUTS] for column in range(_POINTS)]
    _transform_inputs(trace, pieces, list(tiles.transpose(1, 2, 3, 0, 4, 5)))

    sums = _new(trace, _POINTS**2, batch * down * across, outputs)
    trace.store(sums.view, Accumulator(_FLOAT), Contraction(tiles.reshape(_POINTS**2, -1, inputs).view, right, _FLOAT))

    halves = _new(trace, batch, down, _OUTPUTS, across, _POINTS, outputs)
    by_row = sums.reshape(_POINTS, _POINTS, batch, down, across, outputs).transpose(0, 2, 3, 4, 1, 5)
    _transform_sums(trace, list(by_row), list(np.moveaxis(halves, 2, 0)))
    return _along_rows(trace, halves.reshape(batch, down * _OUTPUTS, across, _POINTS, outputs)[:, :most_rows])


def _transform_inputs(trace: Trace, sources: list[Value], results: list[Value]) -> None:
    first, second, third, fourth = (trace.expr(source, source.shape) for source in sources)
    formulas = [_minus(first, third), _plus(second, third), _minus(third, second), _minus(second, fourth)]
    _store_all(trace, results, formulas)


def _transform_sums(trace: Trace, sources: list[Value], results: list[Value]) -> None:
    first, second, third, fourth = (trace.expr(source, source.shape) for source in sources)
    _store_all(trace, results, [_plus(_plus(first, second), third), _minus(_minus(second, third), fourth)])


def _along_rows(trace: Trace, halves: Any) -> Any:
    """The last pass is a reduction with one result, so that the bias and the activation can fuse into it."""
    *outer, (_, step), channels = halves.view.axes()
    windows = halves.view.restrided([*outer, (_OUTPUTS, step), channels, (3, step)])
    factors = Value(trace, windows), _OUTPUT_SIGNS[:, np.newaxis]
    product = Call(_FLOAT, tuple(trace.expr(factor, windows.shape) for factor in factors), function="multiply")
    sums = reduction(trace, trace.allocate(_FLOAT, windows.shape[:-1]), np.add, 0, (3,), product)
    return sums.reshape(*halves.shape[:2], -1, halves.shape[-1])


def _new(trace: Trace, *shape: int) -> Any:
    return Value(trace, trace.allocate(_FLOAT, shape))


def _store_all(trace: Trace, results: list[Value], formulas: list[Expr]) -> None:
    """In one step, so that each source is loaded once."""
    stores = [Store(result.view, formula) for result, formula in zip(results, formulas, strict=True)]
    trace.steps.append(Step(results[0].shape, None, stores, trace.nodes))


def _plus(x: Expr, y: Expr) -> Expr:
    return Call(_FLOAT, (x, y), function="add")


def _minus(x: Expr, y: Expr) -> Expr:
    return Call(_FLOAT, (x, y), function="subtract")
