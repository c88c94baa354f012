"""Winograd's F(2,3) for 3x3 convolutions: two maps around a batch of matrix products.

A tile of 2x2 outputs takes 16 multiplications for each pair of channels, rather than 36.

Larger tiles would save more, but they mix in values from outside an output's window and rely on those to cancel, which
in floats they do not. F(2,3) only adds, subtracts and halves values from within the window. So an outlier or a NaN
stays in its own windows, and a window of zeros gives exactly zero. Bytes grow to at most 13 bits, so a quantized layer
takes 16-bit products and is exact.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from delegate.alignment import ALIGNMENT
from delegate.compiler.instructions import DOT_SHORTS
from delegate.compiler.ir.expressions import Accumulator, Call, Expr
from delegate.compiler.ir.steps import Contraction, Step, Store
from delegate.compiler.lowering.movement import padded
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Array, Shape
from delegate.ops.core.windows import Slide
from delegate.sizes import estimate

_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int32)
_OUTPUTS, _POINTS = 2, 4
"""Along each side of a tile: its results, and the products that they are made from."""
_FILTER_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_FRACTION_BITS = 2
"""Integer filters are scaled by this many, which makes them whole."""
_MIDDLE_SIGNS = np.array([1, -1])
"""Output `n` is the sum of products `n` to `n + 2`, the middle one with this sign. The fourth is not read at all."""


class _Cycles(NamedTuple):
    """A cost model of one way to convolve, fitted to layers of 16 to 512 channels on Zen 3."""

    multiply_add: float
    """Of one vector."""
    weight: float
    """To bring one from main memory."""

    def of(self, target: Target, rows: int, weights: int) -> float:
        return (rows * self.multiply_add / target.lanes + self.weight) * weights


_DIRECT = {_FLOAT: _Cycles(0.5, 0.3), _INT: _Cycles(0.31, 0.11)}
_TRANSFORMED = {_FLOAT: _Cycles(0.56, 0.3), _INT: _Cycles(0.37, 0.15)}
_TRANSFORM_SHARE = {_FLOAT: 1.0, _INT: 0.6}


def pays(target: Target, image: Any, weights: Any, slides: Sequence[Slide], dtype: np.dtype[Any]) -> bool:
    """Whether sums of this type can be computed this way, and are estimated to be quicker so."""
    is_plain = [(slide.taps, slide.stride, slide.dilation) for slide in slides] == [(3, 1, 1)] * 2
    if not is_plain or isinstance(weights, Value) or weights.shape[-1] != image.shape[-1]:
        return False
    # Dot products of four bytes do more at once than this saves.
    takes_shorts = image.itemsize == 1 and target.has(DOT_SHORTS) and target.byte_input_type is None
    is_supported = weights.dtype == _FLOAT if dtype == _FLOAT else dtype == _INT and takes_shorts
    return is_supported and _is_quicker(target, image.shape[0], weights, slides, dtype) and _is_in_range(weights)


def _is_quicker(target: Target, batch: int, weights: Array, slides: Sequence[Slide], dtype: np.dtype[Any]) -> bool:
    pixels, outputs, inputs = estimate(batch * slides[0].outputs * slides[1].outputs), len(weights), weights.shape[-1]
    if pixels * weights.size < target.least_winograd_work or min(inputs, outputs) < target.lanes:
        return False
    tiles = estimate(batch * math.prod(-(-slide.outputs // _OUTPUTS) for slide in slides))
    vectors = tiles * (inputs + outputs) / target.lanes
    transforms = target.traits.winograd_transform_cycles * _TRANSFORM_SHARE[dtype] * vectors
    products = _TRANSFORMED[dtype].of(target, tiles, inputs * outputs)
    return _POINTS**2 * (products + transforms) < _DIRECT[dtype].of(target, pixels, weights.size)


def _is_in_range(weights: Array) -> bool:
    """Sums of integers may wrap round on the way, if the scaled result fits."""
    if weights.dtype == _FLOAT:
        return bool(np.isfinite(weights).all())
    largest = max(-int(weights.min()), int(weights.max()))
    return largest <= 255 and weights.size // len(weights) * 255 * largest << _FRACTION_BITS < 2**31


def convolve(trace: Trace, image: Any, weights: Array, slides: Sequence[Slide]) -> Any:
    """`image` is float32, or int16 with its zero point taken off."""
    tiles = [-(-slide.outputs // _OUTPUTS) for slide in slides]
    margins = [
        (slide.before, count * _OUTPUTS + 2 - slide.before - size)
        for slide, count, size in zip(slides, tiles, image.shape[1:3], strict=True)
    ]
    filters, grid, outputs = _transform_filters(weights, image.dtype), (image.shape[0], *tiles), len(weights)
    by_tile = filters.nbytes <= trace.target.most_swept_bytes and estimate(math.prod(grid)) >= outputs // 2
    points = _new_points(trace, image.dtype, grid, image.shape[-1], by_tile)
    _transform_inputs(trace, padded(trace, image, [(0, 0), *margins, (0, 0)], 0), points)
    sums = _new_points(trace, _FLOAT if image.dtype == _FLOAT else _INT, grid, outputs, by_tile)
    left, into = (x.reshape(_POINTS**2, math.prod(grid), x.shape[-1]).view for x in (points, sums))
    trace.store(into, Accumulator(into.dtype), Contraction(left, trace.view(filters), into.dtype))
    result = _transform_sums(sums).reshape(grid[0], *(count * _OUTPUTS for count in tiles), outputs)
    return result[:, : slides[0].outputs, : slides[1].outputs]


def _new_points(trace: Trace, dtype: np.dtype[Any], grid: Shape, channels: int, by_tile: bool) -> Any:
    """With the axes (point, batch, tile row, tile column, channel).

    If each tile has its points together, all three steps go down the image. A worker then keeps its own data, and
    depth-first tiling applies, but it sweeps over all the filters for every few tiles.
    """
    if by_tile:
        return np.moveaxis(_spaced(trace, dtype, grid, (_POINTS**2, channels)), -2, 0)
    return _spaced(trace, dtype, (_POINTS**2,), (*grid, channels))


def _spaced(trace: Trace, dtype: np.dtype[Any], outer: Shape, inner: Shape) -> Any:
    """A gap after each inner block keeps the blocks in different sets of the cache."""
    length = math.prod(inner)
    whole: Any = Value(trace, trace.allocate(dtype, (*outer, length + ALIGNMENT // dtype.itemsize)))
    return whole[..., :length].reshape(*outer, *inner)


def _transform_filters(weights: Array, dtype: np.dtype[Any]) -> Array:
    """With the axes (point, input channel, output channel)."""
    transform = np.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM) * (1 if dtype == _FLOAT else 2**_FRACTION_BITS)
    filters: Array = (transform @ weights.transpose(1, 2, 0, 3).reshape(9, -1)).astype(dtype)
    return filters.reshape(_POINTS**2, len(weights), -1).swapaxes(1, 2)


def _transform_inputs(trace: Trace, image: Any, points: Any) -> None:
    """In one step, so that each value is loaded once."""
    _, down, across, _ = shape = points.shape[1:]

    def of_each_tile(start: int, count: int) -> slice:
        return slice(start, start + (count - 1) * _OUTPUTS + 1, _OUTPUTS)

    def load(row: int, column: int) -> Expr:
        return trace.expr(image[:, of_each_tile(row, down), of_each_tile(column, across)], shape)

    by_column = [_differences(*(load(row, column) for row in range(_POINTS))) for column in range(_POINTS)]
    formulas = [formula for row in zip(*by_column, strict=True) for formula in _differences(*row)]
    stores = [Store(result.view, formula) for result, formula in zip(points, formulas, strict=True)]
    trace.steps.append(Step(shape, None, stores, trace.nodes))


def _differences(first: Expr, second: Expr, third: Expr, fourth: Expr) -> list[Expr]:
    """The input transform along one side."""

    def call(function: str, x: Expr, y: Expr) -> Expr:
        return Call(x.dtype, (x, y), function=function)

    return [
        call("subtract", first, third),
        call("add", second, third),
        call("subtract", third, second),
        call("subtract", fourth, second),
    ]


def _transform_sums(sums: Any) -> Any:
    """With the axes (batch, tile row, row, tile column, column, channel). One formula gives all four results of a tile,
    so that the bias and the activation can fuse into it."""
    square = sums.reshape(_POINTS, _POINTS, *sums.shape[1:]).transpose(2, 3, 0, 4, 1, 5)
    signs = _MIDDLE_SIGNS.astype(sums.dtype)

    def along_row(row: int) -> Any:
        first, middle, last = (square[:, :, row : row + _OUTPUTS, :, x : x + _OUTPUTS] for x in range(3))
        return first + middle * signs.reshape(-1, 1) + last

    result = along_row(0) + along_row(1) * signs.reshape(-1, 1, 1, 1) + along_row(2)
    return result if sums.dtype == _FLOAT else result >> _FRACTION_BITS
