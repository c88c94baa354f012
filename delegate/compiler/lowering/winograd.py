"""Winograd's algorithm for 3x3 convolutions: two maps around a batch of matrix products.

For each pair of channels, a tile of 2x2 outputs takes 16 multiplications rather than 36, and one of 4x4 takes 36 rather
than 144. A quantized layer takes 16-bit products, and is exact: its sums may wrap round on the way.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from delegate.alignment import ALIGNMENT
from delegate.compiler.instructions import DOT_SHORTS
from delegate.compiler.ir.expressions import Accumulator, Call, Expr, Literal
from delegate.compiler.ir.steps import Contraction, Step, Store
from delegate.compiler.lowering.fixed_point_products import fixed_point_product
from delegate.compiler.lowering.movement import padded
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.lowering.winograd_transforms import F2, F4, Transforms
from delegate.compiler.target import Target
from delegate.graph import Array, Shape
from delegate.ops.core.windows import Slide
from delegate.sizes import estimate

_FLOAT, _INT = np.dtype(np.float32), np.dtype(np.int32)
_LARGEST_INPUT = 255
"""Of a byte less its zero point."""
_LEAST_PIXELS_FOR_F4 = 128
"""Its filters take eight times the memory of the weights. With fewer pixels, a layer only waits for them."""


class _Cycles(NamedTuple):
    """What one way to convolve takes."""

    multiply_add: float
    """Of one vector."""
    weight: float
    """To bring one from main memory."""

    def of(self, target: Target, rows: int, weights: int) -> float:
        return (rows * self.multiply_add / target.lanes + self.weight) * weights


class _CostModel(NamedTuple):
    direct: _Cycles
    transformed: _Cycles
    transform_share: float
    """Of the time that the device's transforms of floats take."""


# Fitted to layers of 16 to 512 channels: the first two on Zen 3, and the last on Zen 5.
_FOR_FLOATS = _CostModel(_Cycles(0.5, 0.3), _Cycles(0.56, 0.3), 1.0)
_FOR_BYTE_PAIRS = _CostModel(_Cycles(0.31, 0.11), _Cycles(0.37, 0.15), 0.6)
_FOR_DOT_PRODUCTS = _CostModel(_Cycles(0.135, 0.05), _Cycles(0.27, 0.15), 0.9)
_LONE_VECTOR = 1.2
"""A tile with one vector of columns waits for its inputs, and so takes this much longer."""


def chosen(target: Target, image: Any, weights: Any, slides: Sequence[Slide], dtype: Any) -> Transforms | None:
    """Those that are estimated to give sums of this type soonest, if any beat the direct way."""
    is_plain = [(slide.taps, slide.stride, slide.dilation) for slide in slides] == [(3, 1, 1)] * 2
    if not is_plain or isinstance(weights, Value) or weights.shape[-1] != image.shape[-1]:
        return None
    pixels = estimate(image.shape[0] * slides[0].outputs * slides[1].outputs)
    if pixels * weights.size < target.least_winograd_work or min(len(weights), weights.shape[-1]) < target.lanes:
        return None
    dtype = np.dtype(dtype)
    model = _FOR_FLOATS if dtype == _FLOAT else _FOR_DOT_PRODUCTS if target.byte_input_type else _FOR_BYTE_PAIRS
    cycles = functools.partial(_cycles, target, image.shape[0], weights.shape, slides, model)
    direct = model.direct.of(target, pixels, weights.size) * (_LONE_VECTOR if len(weights) < 2 * target.lanes else 1)
    for each in sorted(_usable(target, image.dtype, dtype, pixels), key=cycles):
        if cycles(each) < direct and _is_in_range(weights, each):
            return each
    return None


def _usable(target: Target, image: np.dtype[Any], sums: np.dtype[Any], pixels: int) -> list[Transforms]:
    if sums == _FLOAT:
        return [F2]
    if sums != _INT or image.itemsize != 1 or not target.has(DOT_SHORTS):
        return []
    return [F2, F4] if pixels >= _LEAST_PIXELS_FOR_F4 else [F2]


def _cycles(
    target: Target, batch: int, weights: Shape, slides: Sequence[Slide], model: _CostModel, transforms: Transforms
) -> float:
    tiles, outputs, inputs = estimate(batch * math.prod(_tiles(slides, transforms))), weights[0], weights[-1]
    vectors = tiles * (inputs + outputs) / target.lanes
    mapping = target.traits.winograd_transform_cycles * model.transform_share * vectors
    return transforms.points**2 * (model.transformed.of(target, tiles, inputs * outputs) + mapping)


def _tiles(slides: Sequence[Slide], transforms: Transforms) -> list[int]:
    return [-(-slide.outputs // transforms.outputs) for slide in slides]


def _is_in_range(weights: Array, transforms: Transforms) -> bool:
    if weights.dtype.kind == "f":
        return weights.dtype == _FLOAT and bool(np.isfinite(weights).all())
    sizes = np.abs(weights, dtype=np.int32)
    largest_sum = int(sizes.sum(axis=(1, 2, 3)).max()) * _LARGEST_INPUT
    return int(sizes.max()) * transforms.filter_growth < 2**15 and largest_sum << _scale_bits(transforms) < 2**31


def _scale_bits(transforms: Transforms) -> int:
    """The power of two in the results' scale."""
    return 2 * (transforms.scale & -transforms.scale).bit_length() - 2


def convolve(trace: Trace, image: Any, weights: Array, slides: Sequence[Slide], transforms: Transforms) -> Any:
    """`image` is float32, or int16 with its zero point taken off."""
    tiles, side, dtype = _tiles(slides, transforms), transforms.outputs, _FLOAT if image.dtype == _FLOAT else _INT
    margins = [
        (slide.before, count * side + 2 - slide.before - size)
        for slide, count, size in zip(slides, tiles, image.shape[1:3], strict=True)
    ]
    filters, grid, outputs = _filters(weights, image.dtype, transforms), (image.shape[0], *tiles), len(weights)
    by_tile = filters.nbytes <= trace.target.most_swept_bytes and estimate(math.prod(grid)) >= outputs // 2
    points = _new_points(trace, image.dtype, (len(filters), *grid, image.shape[-1]), by_tile)
    whole = padded(trace, image, [(0, 0), *margins, (0, 0)], 0)
    _transform(trace, transforms.of_inputs, _pixels(whole, transforms.points, side, tiles), list(points))

    sums = _new_points(trace, dtype, (len(filters), *grid, outputs), by_tile)
    left, into = (x.reshape(len(filters), math.prod(grid), x.shape[-1]).view for x in (points, sums))
    if fixed_point_product(trace, into, left, filters) is None:
        trace.store(into, Accumulator(dtype), Contraction(left, trace.view(filters), dtype))

    result: Any = Value(trace, trace.allocate(dtype, (grid[0], *(count * side for count in tiles), outputs)))
    _transform(trace, transforms.of_sums, list(sums), _pixels(result, side, side, tiles))
    result = result[:, : slides[0].outputs, : slides[1].outputs]
    return result if dtype == _FLOAT else _unscaled(result, transforms)


def _filters(weights: Array, dtype: np.dtype[Any], transforms: Transforms) -> Array:
    """With the axes (point, input channel, output channel)."""
    matrix = np.kron(transforms.of_filters, transforms.of_filters) / (transforms.scale**2 if dtype == _FLOAT else 1)
    filters: Array = (matrix @ weights.transpose(1, 2, 0, 3).reshape(9, -1)).astype(dtype)
    return filters.reshape(len(matrix), len(weights), -1).swapaxes(1, 2)


def _unscaled(sums: Any, transforms: Transforms) -> Any:
    """An odd factor has an inverse among 32-bit integers, so only the power of two needs room."""
    bits = _scale_bits(transforms)
    inverse = np.uint32(pow(transforms.scale**2 >> bits, -1, 2**32)).astype(_INT)
    return (sums if inverse == 1 else sums * inverse) >> bits


def _new_points(trace: Trace, dtype: np.dtype[Any], shape: Shape, by_tile: bool) -> Any:
    """With the axes (point, batch, tile row, tile column, channel).

    If each tile has its points together, all the steps go down the image. A worker then keeps its own data, and
    depth-first tiling applies, but it sweeps over all the filters for every few tiles.
    """
    if by_tile:
        return np.moveaxis(_spaced(trace, dtype, shape[1:-1], (shape[0], shape[-1])), -2, 0)
    return _spaced(trace, dtype, shape[:1], shape[1:])


def _spaced(trace: Trace, dtype: np.dtype[Any], outer: Shape, inner: Shape) -> Any:
    """A gap after each inner block keeps the blocks in different sets of the cache."""
    length = math.prod(inner)
    whole: Any = Value(trace, trace.allocate(dtype, (*outer, length + ALIGNMENT // dtype.itemsize)))
    return whole[..., :length].reshape(*outer, *inner)


def _pixels(image: Any, side: int, step: int, tiles: Sequence[int]) -> list[Value]:
    """For each place in a square, row by row, that pixel of every tile."""
    down, across = ([slice(x, x + (count - 1) * step + 1, step) for x in range(side)] for count in tiles)
    return [image[:, rows, columns] for rows, columns in itertools.product(down, across)]


def _transform(trace: Trace, along_side: Callable[..., list[Any]], sources: list[Value], results: list[Value]) -> None:
    """Down the columns of a square and then along its rows. It is one step, so that each value is loaded once."""
    shape, side = results[0].shape, math.isqrt(len(sources))
    terms = [_Term(trace.expr(source, shape)) for source in sources]
    columns = [along_side(*terms[column::side]) for column in range(side)]
    formulas = [term.expr for row in zip(*columns, strict=True) for term in along_side(*row)]
    stores = [Store(result.view, formula) for result, formula in zip(results, formulas, strict=True)]
    trace.steps.append(Step(shape, None, stores, trace.nodes))


@dataclass(frozen=True)
class _Term:
    """Lets a transform be written as arithmetic."""

    expr: Expr

    def __add__(self, other: _Term) -> _Term:
        return self._call("add", other.expr)

    def __sub__(self, other: _Term) -> _Term:
        return self._call("subtract", other.expr)

    def __mul__(self, factor: int) -> _Term:
        return self._call("multiply", Literal(self.expr.dtype, value=factor))

    def _call(self, function: str, other: Expr) -> _Term:
        return _Term(Call(self.expr.dtype, (self.expr, other), function=function))
