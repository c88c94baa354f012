"""Matrix products, convolutions and pools. Over a padded image a window is only a strided view, so no kernel tests
for an edge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.compiler.instructions import DOT_PAIRS, DOT_SHORTS
from delegate.compiler.ir.expressions import Accumulator, Call, load_as
from delegate.compiler.ir.steps import Contraction, Reduction, Step
from delegate.compiler.ir.transforms import as_dot_products
from delegate.compiler.ir.views import View
from delegate.compiler.lowering import winograd
from delegate.compiler.lowering.fixed_point_products import fixed_point_product
from delegate.compiler.lowering.movement import padded
from delegate.compiler.lowering.pixel_packing import is_narrow, packed_pixels, pixels_to_pack
from delegate.compiler.lowering.reductions import reduction
from delegate.compiler.lowering.tap_packing import packed_products, tap_function
from delegate.compiler.lowering.tracing import Trace, Value, handles
from delegate.graph import Shape
from delegate.ops.core import primitives
from delegate.ops.core.sized import spread
from delegate.ops.core.windows import Slide, output_shape
from delegate.sizes import broadcast_shapes, estimate, is_open

_MOST_WIDENED = 32 * 1024
"""Weights that are worth holding at four times their size, to save an instruction for each."""
_LEAST_ROWS_FOR_PAIRS, _LEAST_DEPTH_FOR_PAIRS = 16, 64
"""With fewer rows a product waits for its weights, which masks make half as large again."""
_LEAST_VECTORS_FOR_EXCESS = 3
"""Vectors of columns from which byte products repay the extra sum that weights beyond int8 need."""


def _windows(trace: Trace, image: Any, slides: Sequence[Slide], fill: Any) -> View:
    """A view with the axes (batch, *outputs, *taps, channels)."""
    if any(slide.is_padded for slide in slides):
        image = padded(trace, image, [(0, 0), *((slide.before, slide.after) for slide in slides), (0, 0)], fill)
    view = trace.view(image)
    batch, *spatial, channels = view.axes()
    across = [(slide.outputs, slide.stride * step) for slide, (_, step) in zip(slides, spatial, strict=True)]
    within = [(slide.taps, slide.dilation * step) for slide, (_, step) in zip(slides, spatial, strict=True)]
    return view.restrided([batch, *across, *within, channels])


def _centred(x: Any, zero_point: Any) -> Any:
    wide = np.int16 if x.itemsize == 1 else np.int32
    return x.astype(wide) - (zero_point.astype(wide) if np.ndim(zero_point) else zero_point)


def _centred_if_needed(x: Any, weights: Any, zero_point: Any) -> tuple[Any, int]:
    """The input, and the zero point still to allow for. With constants, that becomes one offset for each sum."""
    if not _is_zero(zero_point) and (isinstance(weights, Value) or np.ndim(zero_point)):
        return _centred(x, zero_point), 0
    return x, zero_point


def _is_zero(zero_point: Any) -> bool:
    return not np.ndim(zero_point) and zero_point == 0


def _as_factors(trace: Trace, x: Any, weights: Any, zero_point: Any, dtype: Any, sums: Shape) -> tuple[Any, Any, Any]:
    """The same product in the types of the device's dot-product instruction. Converting `x` fuses into its producer."""
    is_integer = dtype == np.int32 and not isinstance(weights, Value) and weights.size
    excess = _excess(weights) if is_integer and x.itemsize == 1 else None
    if excess is not None and (byte_type := _byte_type(trace, weights, excess, sums)):
        x, zero_point = _as_bytes(x, zero_point, byte_type)
        return x, weights.astype(np.int8 if excess == 0 else np.int16, copy=False), zero_point
    x, zero_point = _centred_if_needed(x, weights, zero_point)
    if is_integer and trace.target.has(DOT_SHORTS) and np.can_cast(np.result_type(x.dtype, weights.dtype), np.int16):
        # A GEMM widens bytes as it loads them, so that they take no more memory than in the file.
        return x.astype(np.int16), weights if weights.dtype == np.int8 else weights.astype(np.int16), zero_point
    return x, weights, zero_point


def _as_bytes(x: Any, zero_point: Any, byte_type: Any) -> tuple[Any, Any]:
    """The same values and their zero point, with or without a sign."""
    if x.dtype == byte_type:
        return x, zero_point
    shift = np.iinfo(byte_type).min - np.iinfo(x.dtype).min
    return x.astype(byte_type) ^ shift, zero_point + shift


def _byte_type(trace: Trace, weights: Any, excess: int, sums: Shape) -> Any:
    """The type of the inputs, if bytes are the best way to multiply by these weights for sums of this shape."""
    target, columns = trace.target, sums[-1]
    if target.has(DOT_PAIRS):
        # A decoder's weights serve single tokens too, and must not be held twice.
        is_reused = estimate(math.prod(sums[:-1])) >= _LEAST_ROWS_FOR_PAIRS and not trace.has_state
        is_large = columns >= target.lanes and weights.size >= _LEAST_DEPTH_FOR_PAIRS * columns
        return np.uint8 if is_reused and is_large else None
    return target.byte_input_type if excess == 0 or columns >= _LEAST_VECTORS_FOR_EXCESS * target.lanes else None


def _excess(weights: Any) -> int | None:
    """What must be taken off integer weights for them to fit int8, if anything will do."""
    low, high = int(weights.min()), int(weights.max())
    return None if high - low > 255 else max(high - 127, 0) + min(low + 128, 0)


def _zero_point_term(weights: Any, axes: Any, zero_point: Any, dtype: Any) -> Any:
    """What the zero point adds to each sum, or None. It is made before the sums, so that its use can fuse into them."""
    if _is_zero(zero_point):
        return None
    if isinstance(zero_point, Value):
        return weights.sum(axes, dtype) * zero_point
    return (weights.sum(axes, np.int64) * zero_point).astype(dtype)


def _less(sums: Any, term: Any) -> Any:
    return sums if term is None else sums - term


@handles(primitives.matmul, np.matmul)
def _matmul(trace: Trace, x: Any, weights: Any, zero_point: int = 0, dtype: Any = np.float32) -> Any:
    x, weights, zero_point = _as_factors(trace, x, weights, zero_point, dtype, (*x.shape[:-1], weights.shape[-1]))
    batch = broadcast_shapes(x.shape[:-2], weights.shape[:-2])
    (rows, depth), columns = x.shape[-2:], weights.shape[-1]
    left, right = spread(x, (*batch, rows, depth)), spread(weights, (*batch, depth, columns))
    if math.prod(weights.shape[:-2]) == 1:
        left, right = left[np.newaxis], weights.reshape(1, depth, columns)
    else:
        left, right = (factor.reshape(math.prod(batch), *factor.shape[-2:]) for factor in (left, right))
    into = trace.allocate(dtype, (*left.shape[:-1], columns))
    sums = _contract(trace, into, trace.view(left), right).reshape(*batch, rows, columns)
    return _less(sums, _zero_point_term(weights[..., np.newaxis, :, :], -2, zero_point, dtype))


@handles(primitives.convolve)
def _convolve(
    trace: Trace, image: Any, weights: Any, slides: Sequence[Slide], zero_point: Any = 0, dtype: Any = np.float32
) -> Any:
    if transforms := winograd.chosen(trace.target, image, weights, slides, dtype):
        centred = image if dtype == np.float32 else _centred(image, zero_point)
        return winograd.convolve(trace, centred, weights, slides, transforms)
    shape = output_shape(image.shape[0], slides, len(weights))
    if (count := pixels_to_pack(trace.target, image.shape, weights, slides)) > 1:
        weights, slides = packed_pixels(weights, slides, count)
    has_gaps = count > 1 and weights.dtype.kind == "f"
    image, weights, zero_point = _as_factors(
        trace, image, weights, zero_point, dtype, output_shape(image.shape[0], slides, len(weights))
    )
    if dtype == np.int32 and trace.view(image).strides[-1] not in (0, 1) and not any(x.is_padded for x in slides):
        # A dot product takes neighbouring channels.
        image = trace.copy(image, trace.allocate(image.dtype, image.shape))
    patches = _windows(trace, image, slides, zero_point)
    term = _zero_point_term(weights, tuple(range(1, weights.ndim)), zero_point, dtype)
    *outer, (channels, step) = patches.axes()
    pixels, width = patches.shape[: 1 + len(slides)], weights.shape[-1]
    groups = channels // width
    left = patches.restrided([(groups, width * step), *outer, (width, step)])
    right = weights.reshape(groups, len(weights) // groups, math.prod(weights.shape[1:])).swapaxes(1, 2)
    sums: Any = Value(trace, trace.allocate(dtype, (*pixels, len(weights))))
    by_group = sums.reshape(*pixels, groups, len(weights) // groups).transpose(len(pixels), *range(len(pixels)), -1)
    sums = np.moveaxis(_contract(trace, by_group.view, left, right, has_gaps), 0, -2).reshape(sums.shape)
    return _less(sums, term).reshape(shape)


def _contract(trace: Trace, into: View, left: View, right: Any, has_gaps: bool = False) -> Any:
    """The axes are those of a Contraction."""
    if not has_gaps and _prefers_dot_products(trace, into, left):
        return _dot_products(trace, into, left, right)
    if not has_gaps and (product := fixed_point_product(trace, into, left, right)) is not None:
        return product
    is_wide = not isinstance(right, Value) and right.dtype.kind == "i" and right.size
    if is_wide and left.dtype.type is trace.target.byte_input_type and (excess := _excess(right)):
        ones = np.full((*right.shape[:2], 1), excess, np.int16)
        extra = _dot_products(trace, trace.allocate(into.dtype, (*into.shape[:-1], 1)), left, ones)
        return _contract(trace, into, left, (right - excess).astype(np.int8)) + extra
    # A kernel tells its factors apart by their views, so a square of a matrix needs a copy too.
    if isinstance(right, Value) and (
        right.view.strides[-1] not in (0, 1) or right.view == left or _is_open_constant(right)
    ):
        right = trace.copy(right, trace.allocate(right.dtype, right.shape))
    core = Contraction(left, trace.view(right), into.dtype, has_gaps=has_gaps)
    return trace.store(into, Accumulator(into.dtype), core)


def _is_open_constant(x: Value) -> bool:
    """Such as the first rows of a table. It cannot be packed, since its size is not known."""
    return x.view.is_constant and is_open((*x.shape, x.view.offset))


def _prefers_dot_products(trace: Trace, into: View, left: View) -> bool:
    """Whether there are too few columns to fill a vector, or too few rows to fill a GPU."""
    run, step = [(1, 0), *left.runs(range(len(into.shape) - 1, len(left.shape)))][-1]
    narrow = step == 1 and is_narrow(trace.target, estimate(into.shape[-1]), estimate(run))
    return narrow or estimate(math.prod(into.shape[1:-1])) < trace.target.traits.least_gemm_rows or left.size == 0


def _dot_products(trace: Trace, into: View, left: View, right: Any) -> Value:
    function, right = _multiplier(trace, left, right, into.dtype)
    if not isinstance(right, Value):
        right = np.ascontiguousarray(right.swapaxes(1, 2)).swapaxes(1, 2)
    core = as_dot_products(Step(into.shape, Contraction(left, trace.view(right), into.dtype), [], [])).core
    assert isinstance(core, Reduction)
    return reduction(trace, into, np.add, 0, core.extent, Call(into.dtype, core.operand.operands, function=function))


def _multiplier(trace: Trace, left: View, right: Any, dtype: np.dtype[Any]) -> tuple[str, Any]:
    """The function that multiplies the factors of a reduction, and the right factor as that function takes it."""
    are_shorts = dtype == np.int32 and np.can_cast(np.result_type(left.dtype, right.dtype), np.int16)
    if are_shorts and trace.target.has(DOT_SHORTS) and not isinstance(right, Value) and right.size <= _MOST_WIDENED:
        return DOT_SHORTS, right.astype(np.uint16).astype(np.int32)
    return "multiply", right


def _by_channel(trace: Trace, image: Any, slides: Sequence[Slide], fill: Any, dtype: Any) -> tuple[View, View]:
    """Windows with the axes (batch, *outputs, channels, *taps), and a place for one result from each."""
    patches, kept = _windows(trace, image, slides, fill), 1 + len(slides)
    patches = patches.transpose([*range(kept), -1, *range(kept, kept + len(slides))])
    return patches, trace.allocate(dtype, patches.shape[: kept + 1])


@handles(primitives.convolve_channels)
def _convolve_channels(
    trace: Trace, image: Any, weights: Any, slides: Sequence[Slide], zero_point: Any = 0, dtype: Any = np.float32
) -> Any:
    if function := tap_function(trace.target, image, weights, dtype):
        image, zero_point = _as_bytes(image, zero_point, np.uint8)
    else:
        image, zero_point = _centred_if_needed(image, weights, zero_point)
    term = _zero_point_term(weights, (0, 1), zero_point, dtype)
    patches, into = _by_channel(trace, image, slides, zero_point, dtype)
    if function:
        extent, products = packed_products(trace, function, patches, weights)
    else:
        extent, products = weights.shape[:-1], _products_by_tap(trace, patches, weights, into.dtype)
    return _less(reduction(trace, into, np.add, 0, extent, products), term)


def _products_by_tap(trace: Trace, patches: View, weights: Any, dtype: np.dtype[Any]) -> Call:
    function, factor = _multiplier(trace, patches, np.moveaxis(weights, -1, 0), dtype)
    operands = load_as(patches, dtype), load_as(trace.view(factor).broadcast_to(patches.shape), dtype)
    return Call(dtype, operands, function=function)


@handles(primitives.pool)
def _pool(trace: Trace, image: Any, slides: Sequence[Slide], combine: np.ufunc, initial: float, dtype: Any) -> Any:
    patches, into = _by_channel(trace, image, slides, initial, dtype)
    return reduction(trace, into, combine, None, patches.shape[len(into.shape) :], load_as(patches, into.dtype))
