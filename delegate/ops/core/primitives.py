"""The primitives of ops. Each computes on NumPy arrays, and is traced by the compiler when given a symbolic one.

An op's evaluation is also its lowering, as long as it keeps to these functions and to the part of NumPy that
docs/architecture.md lists.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape
from delegate.ops.core import sliding
from delegate.ops.core.integer_blas import FloatAccumulator
from delegate.ops.core.windows import Slide
from delegate.sizes import estimate

PadWidths: TypeAlias = Sequence[tuple[int, int]]
"""How many values come before and after the input along each axis."""

_BLOCK_VALUES = 2**15
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Symbolic:
    """An array whose values exist only on a device. It takes over NumPy's functions and ours by NumPy's protocol."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        raise NotImplementedError


def primitive(function: _Function) -> _Function:
    @functools.wraps(function)
    def dispatch(*arguments: Any, **keywords: Any) -> Any:
        for argument in arguments:
            if isinstance(argument, Symbolic):
                return argument.__array_function__(dispatch, (), arguments, keywords)
        return function(*arguments, **keywords)

    return cast(_Function, dispatch)


def in_blocks(function: Callable[[Any], Any], x: Any) -> Any:
    """`function(x)` for an elementwise function, whose constants may vary along the last axis.

    NumPy makes a pass over memory for each step of a formula, so it is given blocks that stay in cache.
    """
    if isinstance(x, Symbolic) or x.size <= 2 * _BLOCK_VALUES:
        return function(x)
    rows, count = x.reshape(-1, x.shape[-1]), max(_BLOCK_VALUES // x.shape[-1], 1)
    first = function(rows[:count])
    results = np.empty(rows.shape, first.dtype)
    results[:count] = first
    for start in range(count, len(rows), count):
        results[start : start + count] = function(rows[start : start + count])
    return results.reshape(x.shape)


def padded_shape(shape: Shape, pad_widths: PadWidths) -> Shape:
    return tuple(before + size + after for size, (before, after) in zip(shape, pad_widths, strict=True))


def interior(shape: Shape, pad_widths: PadWidths) -> tuple[slice, ...]:
    """Where an array of `shape` stands once it is padded."""
    return tuple(slice(before, before + size) for size, (before, _) in zip(shape, pad_widths, strict=True))


@primitive
def pad(x: Array, pad_widths: PadWidths, fill: Any) -> Array:
    """Like `np.pad`, whose own overhead exceeds the work on most layers. `fill` is a number or a scalar array."""
    padded = np.full(padded_shape(x.shape, pad_widths), fill, x.dtype)
    padded[interior(x.shape, pad_widths)] = x
    return padded


@primitive
def polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    """Of floats, with the highest power first. A device may fuse each product with its sum."""
    total: Array = coefficients[0] * x + coefficients[1]
    for coefficient in coefficients[2:]:
        total = total * x + coefficient
    return total


@primitive
def exponential(x: Array, rate: float) -> Array:
    """`exp(rate * x)` of floats. A device takes a power of two, which is quicker, and rounds that one's exponent."""
    return np.exp(x if rate == 1 else x * x.dtype.type(rate))


def logistic(x: Any) -> Any:
    return 1 / (1 + exponential(x, -1))


@primitive
def checked(indices: Array, limit: int) -> Array:
    """Indices that came from the model's data, once they are known to lie in range(limit)."""
    if indices.size and not 0 <= indices.min() <= indices.max() < limit:
        raise IndexError(f"an index is out of range for an axis of {limit}")
    return indices


@primitive
def take(x: Array, indices: Array, axis: int = 0) -> Array:
    """`np.take`, but traced even when only the indices are symbolic, which NumPy's protocol misses."""
    return np.asarray(x.take(indices, axis))


@primitive
def update_slice(x: Array, update: Array, starts: Array) -> Array:
    """`x` with `update` in place of the block that begins at `starts`, which must lie within it."""
    result = x.copy()
    result[tuple(map(slice, starts, starts + update.shape))] = update
    return result


@primitive
def matmul(x: Array, weights: Array, zero_point: int = 0, dtype: DTypeLike = np.float32) -> Array:
    """`(x - zero_point) @ weights`, summed in `dtype`. Both have rank 2 or more, and leading axes broadcast."""
    accumulator = FloatAccumulator.of(x, zero_point, weights, x.shape[-1], dtype)
    if weights.ndim == 2:  # One large product is faster than a stack of small ones.
        batch, x = x.shape[:-1], x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
        sums = np.empty((len(x), weights.shape[1]), dtype)
    else:
        batch = (*np.broadcast_shapes(x.shape[:-2], weights.shape[:-2]), x.shape[-2])
        sums = np.empty((*batch, weights.shape[-1]), dtype)
    return accumulator.multiply(accumulator.load(x, zero_point), accumulator.load(weights), sums).reshape(
        *batch, sums.shape[-1]
    )


@primitive
def block_matmul(x: Array, weights: Array, scales: Array | None) -> Array:
    """`x @ weights` in float32, for a matrix of int8 or float32 and a constant one of int8.

    `scales` has a row for each of some equal blocks of the depth. A device packs the weights as tightly as it can.
    """
    if scales is None:
        return matmul(x, weights, 0, np.float32 if x.dtype == np.float32 else np.int32).astype(np.float32)
    blocks = weights.reshape(len(scales), -1, weights.shape[1])
    # With many rows, the sums for each block would outgrow the weights as floats.
    if estimate(x.shape[0]) > blocks.shape[1] or x.dtype == np.float32:
        return matmul(x.astype(np.float32), (blocks * scales[:, np.newaxis]).reshape(weights.shape))
    sums = matmul(x.reshape(x.shape[0], *blocks.shape[:2]).swapaxes(0, 1), blocks, 0, np.int32)
    total: Array = (sums.astype(np.float32) * scales[:, np.newaxis]).sum(axis=0)
    return total


@primitive
def once(function: Callable[..., _Result], x: Any, *arguments: Hashable) -> _Result:
    """`function(x, *arguments)`. A device computes it once, however many nodes ask."""
    return function(x, *arguments)


@primitive
def convolve(
    image: Array, weights: Array, slides: Sequence[Slide], zero_point: Any = 0, dtype: DTypeLike = np.float32
) -> Array:
    """The sums of `(image - zero_point) * weights` over the taps that lie inside a channels-last image.

    Weights are (output channels, *taps, input channels of one group). For bytes, the zero point may be an int32 array
    with one for each image.
    """
    image, zero_point = _with_one_zero_point(image, zero_point)
    return sliding.convolve(image, weights, slides, zero_point, dtype)


@primitive
def convolve_channels(
    image: Array, weights: Array, slides: Sequence[Slide], zero_point: Any = 0, dtype: DTypeLike = np.float32
) -> Array:
    """Like `convolve`, for each channel alone. Weights are (height, width, channels)."""
    image, zero_point = _with_one_zero_point(image, zero_point)
    return sliding.convolve_channels(image, weights, slides, zero_point, dtype)


def _with_one_zero_point(image: Array, zero_point: Any) -> tuple[Array, int]:
    return (image - zero_point.astype(np.int16), 0) if np.ndim(zero_point) else (image, zero_point)


@primitive
def pool(image: Array, slides: Sequence[Slide], combine: np.ufunc, initial: float, dtype: DTypeLike) -> Array:
    """Combine, in `dtype`, the taps of each window. Those outside the image count as `initial`."""
    return sliding.pool(image, slides, combine, initial, dtype)


@primitive
def real_fourier_transform(x: Array, height: int, width: int) -> Array:
    """`np.fft.rfft2` of the last two axes, which zeros fill up to these lengths. As in LiteRT, it works in double."""
    rows = np.fft.rfft(x.astype(np.float64), width)
    # Converters express a transform of one axis by a height of 1.
    return rows if height == rows.shape[-2] == 1 else np.fft.fft(rows, height, -2)


@primitive
def largest(rows: Array, count: int) -> Array:
    """The columns of the `count` largest values of each row, largest first. Ties keep their order; NaN comes last."""
    if count == 0:
        return np.zeros((len(rows), 0), np.intp)
    keys = -rows if rows.dtype.kind == "f" else ~rows
    # Only the values that may make the cut are sorted.
    row, column = np.nonzero(~(keys > np.partition(keys, count - 1)[:, count - 1 : count]))
    ordered = column[np.lexsort((keys[row, column], row))]
    return np.asarray(ordered[np.searchsorted(row, np.arange(len(rows)))[:, None] + np.arange(count)])
