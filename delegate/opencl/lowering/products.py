"""Matrix products, convolutions and pools. Over a padded image a window is only a strided view, so no kernel tests
for an edge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.opencl.instructions import DOT_BYTES, DOT_SHORTS
from delegate.opencl.lowering.movement import padded
from delegate.opencl.lowering.reductions import reduction
from delegate.opencl.lowering.values import Trace, Value, handles
from delegate.opencl.steps import Apply, Contraction, Read, Result, Term
from delegate.opencl.views import View
from delegate.ops import primitives
from delegate.ops.windows import Slide


def _windows(trace: Trace, image: Any, slides: Sequence[Slide], fill: Any) -> View:
    """A view with the axes (batch, *outputs, *taps, channels)."""
    if any(slide.is_padded for slide in slides):
        image = padded(trace, image, [(0, 0), *((slide.before, slide.after) for slide in slides), (0, 0)], fill)
    view = trace.view(image)
    batch, *spatial, channels = view.axes()
    across = [(slide.outputs, slide.stride * step) for slide, (_, step) in zip(slides, spatial, strict=True)]
    within = [(slide.taps, slide.dilation * step) for slide, (_, step) in zip(slides, spatial, strict=True)]
    return view.restrided([batch, *across, *within, channels])


def _centred(x: Any, weights: Any, zero_point: int) -> tuple[Any, int]:
    """The input, and the zero point still to allow for. With constant weights it becomes one offset for each sum."""
    if zero_point and isinstance(weights, Value):
        return x.astype(np.int16 if x.itemsize == 1 else np.int32) - zero_point, 0
    return x, zero_point


def _as_factors(trace: Trace, x: Any, weights: Any, zero_point: int, dtype: Any) -> tuple[Any, Any, int]:
    """The same product in the types of the device's dot-product instruction. Converting `x` fuses into its producer."""
    x, zero_point = _centred(x, weights, zero_point)
    if dtype != np.int32 or isinstance(weights, Value) or not weights.size:
        return x, weights, zero_point
    if trace.target.has(DOT_BYTES) and x.itemsize == 1 and -128 <= weights.min() <= weights.max() <= 127:
        if x.dtype == np.int8:
            x, zero_point = x.astype(np.uint8) ^ 128, zero_point + 128
        return x, weights.astype(np.int8, copy=False), zero_point
    if trace.target.has(DOT_SHORTS) and np.can_cast(np.result_type(x.dtype, weights.dtype), np.int16):
        return x.astype(np.int16), weights.astype(np.int16, copy=False), zero_point
    return x, weights, zero_point


def _offset(sums: Any, weights: Any, axes: Any, zero_point: int) -> Any:
    return sums - (weights.sum(axes, np.int64) * zero_point).astype(sums.dtype) if zero_point else sums


@handles(primitives.matmul, np.matmul)
def _matmul(trace: Trace, x: Any, weights: Any, zero_point: int = 0, dtype: Any = np.float32) -> Any:
    x, weights, zero_point = _as_factors(trace, x, weights, zero_point, dtype)
    batch = np.broadcast_shapes(x.shape[:-2], weights.shape[:-2])
    (rows, depth), columns = x.shape[-2:], weights.shape[-1]
    left, right = np.broadcast_to(x, (*batch, rows, depth)), np.broadcast_to(weights, (*batch, depth, columns))
    if math.prod(weights.shape[:-2]) == 1:
        left, right = left[np.newaxis], weights.reshape(1, depth, columns)
    else:
        left, right = (factor.reshape(math.prod(batch), *factor.shape[-2:]) for factor in (left, right))
    into = trace.allocate(dtype, (*left.shape[:-1], columns))
    sums = _contract(trace, into, trace.view(left), right).reshape(*batch, rows, columns)
    return _offset(sums, weights[..., np.newaxis, :, :], -2, zero_point)


@handles(primitives.convolve)
def _convolve(
    trace: Trace, image: Any, weights: Any, slides: Sequence[Slide], zero_point: int = 0, dtype: Any = np.float32
) -> Any:
    image, weights, zero_point = _as_factors(trace, image, weights, zero_point, dtype)
    patches = _windows(trace, image, slides, zero_point)
    *outer, (channels, step) = patches.axes()
    pixels, width = patches.shape[: 1 + len(slides)], weights.shape[-1]
    groups = channels // width
    left = patches.restrided([(groups, width * step), *outer, (width, step)])
    right = weights.reshape(groups, len(weights) // groups, math.prod(weights.shape[1:])).swapaxes(1, 2)
    sums = Value(trace, trace.allocate(dtype, (*pixels, len(weights))))
    by_group = sums.reshape(*pixels, groups, len(weights) // groups).transpose(len(pixels), *range(len(pixels)), -1)
    _contract(trace, by_group.view, left, right)
    return _offset(sums, weights, tuple(range(1, weights.ndim)), zero_point)


def _contract(trace: Trace, into: View, left: View, right: Any) -> Value:
    """The axes are those of a Contraction."""
    if _prefers_dot_products(trace, into, left):
        return _dot_products(trace, into, left, right)
    if isinstance(right, Value) and right.view.strides[-1] not in (0, 1):
        right = trace.copy(right, trace.allocate(right.dtype, right.shape))
    return trace.store(into, Result(into.dtype), Contraction(left, trace.view(right), into.dtype))


def _prefers_dot_products(trace: Trace, into: View, left: View) -> bool:
    """Whether there are too few columns to fill a vector, or too few rows to fill a GPU."""
    run, step = [(1, 0), *left.runs(range(len(into.shape) - 1, len(left.shape)))][-1]
    narrow = 4 * into.shape[-1] <= min(run, trace.target.lanes) and step == 1
    flat = trace.target.family == "gpu" and math.prod(into.shape[1:-1]) < 4
    return narrow or flat or left.size == 0


def _dot_products(trace: Trace, into: View, left: View, right: Any) -> Value:
    kept, (groups, _, columns) = len(into.shape) - 1, right.shape
    extent = left.shape[kept:]
    filters = right.swapaxes(1, 2)
    filters = filters if isinstance(filters, Value) else np.ascontiguousarray(filters)
    factor = trace.view(filters.reshape(groups, *[1] * (kept - 1), columns, *extent))
    spread = left.restrided([*left.axes()[:kept], (columns, 0), *left.axes()[kept:]])
    return reduction(trace, into, np.add, 0, extent, _product(spread, factor, into.dtype))


def _product(left: View, right: View, dtype: np.dtype[Any]) -> Term:
    return Apply(dtype, (_read(left, dtype), _read(right.broadcast_to(left.shape), dtype)), function="multiply")


def _read(view: View, dtype: np.dtype[Any]) -> Term:
    term = Read(view.dtype, view=view)
    return term if view.dtype == dtype else Apply(dtype, (term,), function="cast")


def _by_channel(trace: Trace, image: Any, slides: Sequence[Slide], fill: Any, dtype: Any) -> tuple[View, View]:
    """Windows with the axes (batch, *outputs, channels, *taps), and a place for one result from each."""
    patches, kept = _windows(trace, image, slides, fill), 1 + len(slides)
    patches = patches.transpose([*range(kept), -1, *range(kept, kept + len(slides))])
    return patches, trace.allocate(dtype, patches.shape[: kept + 1])


@handles(primitives.convolve_channels)
def _convolve_channels(
    trace: Trace, image: Any, weights: Any, slides: Sequence[Slide], zero_point: int = 0, dtype: Any = np.float32
) -> Any:
    image, zero_point = _centred(image, weights, zero_point)
    patches, into = _by_channel(trace, image, slides, zero_point, dtype)
    products = _product(patches, trace.view(np.moveaxis(weights, -1, 0)), into.dtype)
    return _offset(reduction(trace, into, np.add, 0, weights.shape[:-1], products), weights, (0, 1), zero_point)


@handles(primitives.pool)
def _pool(trace: Trace, image: Any, slides: Sequence[Slide], combine: np.ufunc, initial: float, dtype: Any) -> Any:
    patches, into = _by_channel(trace, image, slides, initial, dtype)
    return reduction(trace, into, combine, None, patches.shape[len(into.shape) :], _read(patches, into.dtype))
