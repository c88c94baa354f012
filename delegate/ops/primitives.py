"""The heavy steps of ops. Each computes on NumPy arrays, and hands over to the device when it meets a symbolic one.

An op's evaluation is also its lowering, as long as it keeps to these functions and to the part of NumPy that
docs/architecture.md lists.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape
from delegate.ops.windows import Slide, output_shape

Margins: TypeAlias = Sequence[tuple[int, int]]
"""How many values come before and after the input along each axis."""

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


def padded_shape(shape: Shape, margins: Margins) -> Shape:
    return tuple(before + size + after for size, (before, after) in zip(shape, margins, strict=True))


def interior(shape: Shape, margins: Margins) -> tuple[slice, ...]:
    """Where an array of `shape` stands once it is padded."""
    return tuple(slice(before, before + size) for size, (before, _) in zip(shape, margins, strict=True))


@primitive
def pad(x: Array, margins: Margins, fill: Any) -> Array:
    """Like `np.pad`, whose own overhead exceeds the work on most layers. `fill` is a number or a scalar array."""
    padded = np.full(padded_shape(x.shape, margins), fill, x.dtype)
    padded[interior(x.shape, margins)] = x
    return padded


@primitive
def checked(indices: Array, limit: int) -> Array:
    """Indices that came from the model's data, once they are known to lie in range(limit)."""
    if indices.size and not 0 <= indices.min() <= indices.max() < limit:
        raise IndexError(f"an index is out of range for an axis of {limit}")
    return indices


@primitive
def take(x: Array, indices: Array, axis: int = 0) -> Array:
    """`np.take`, which does not hand over when only the indices are symbolic."""
    return np.asarray(x.take(indices, axis))


@primitive
def matmul(x: Array, weights: Array, zero_point: int = 0, dtype: DTypeLike = np.float32) -> Array:
    """`(x - zero_point) @ weights`, summed in `dtype`. Both have rank 2 or more, and leading axes broadcast."""
    carrier = _carrier(x, weights, weights.shape[-2], dtype)
    return np.asarray(_centred(x, zero_point, carrier) @ weights.astype(carrier, copy=False), dtype)


@primitive
def convolve(
    image: Array, weights: Array, slides: Sequence[Slide], zero_point: int = 0, dtype: DTypeLike = np.float32
) -> Array:
    """The sums of `(image - zero_point) * weights` over the taps that lie inside a channels-last image.

    Weights are (output channels, *taps, input channels of one group).
    """
    depth, groups = math.prod(weights.shape[1:]), image.shape[-1] // weights.shape[-1]
    carrier = _carrier(image, weights, depth, dtype)
    patches = windows(_centred(image, zero_point, carrier), slides)
    pixels = patches.shape[: 1 + len(slides)]
    grouped = np.moveaxis(patches.reshape(*patches.shape[:-1], groups, weights.shape[-1]), -2, 0)
    filters = weights.astype(carrier, copy=False).reshape(groups, -1, depth).swapaxes(1, 2)
    sums = grouped.reshape(groups, math.prod(pixels), depth) @ filters
    return np.asarray(sums.swapaxes(0, 1).reshape(*pixels, len(weights)), dtype)


@primitive
def convolve_channels(
    image: Array, weights: Array, slides: Sequence[Slide], zero_point: int = 0, dtype: DTypeLike = np.float32
) -> Array:
    """Like `convolve`, for each channel alone. Weights are (height, width, channels)."""
    carrier = _carrier(image, weights, math.prod(weights.shape[:2]), dtype)
    patches = windows(_centred(image, zero_point, carrier), slides)
    return np.asarray(np.einsum("nyxijc,ijc->nyxc", patches, weights.astype(carrier, copy=False)), dtype)


@primitive
def pool(image: Array, slides: Sequence[Slide], combine: np.ufunc, initial: float, dtype: DTypeLike) -> Array:
    """Combine, in `dtype`, the taps of each window. Those outside the image count as `initial`."""
    taps = tuple(range(1 + len(slides), 1 + 2 * len(slides)))
    return np.asarray(combine.reduce(windows(image, slides, initial), taps, dtype))


def windows(image: Array, slides: Sequence[Slide], fill: float = 0) -> Array:
    """A view of a channels-last NumPy image with the axes (batch, *outputs, *taps, channels)."""
    if any(slide.is_padded for slide in slides):
        image = pad(image, [(0, 0), *((slide.before, slide.after) for slide in slides), (0, 0)], fill)
    steps = list(zip(slides, image.strides[1:-1], strict=True))
    shape = (*output_shape(len(image), slides, 0)[:-1], *(slide.taps for slide in slides), image.shape[-1])
    across = (slide.stride * step for slide, step in steps)
    within = (slide.dilation * step for slide, step in steps)
    return as_strided(image, shape, (image.strides[0], *across, *within, image.strides[-1]), writeable=False)


def _centred(x: Array, zero_point: int, carrier: np.dtype[Any]) -> Array:
    return np.subtract(x, zero_point, dtype=carrier) if zero_point else x.astype(carrier, copy=False)


def _carrier(x: Array, weights: Array, depth: int, dtype: DTypeLike) -> np.dtype[Any]:
    """The type to compute in. BLAS has no integers, so we take the narrowest float that holds every sum exactly."""
    if np.dtype(dtype).kind == "f":
        return np.dtype(dtype)
    bits = 8 * x.itemsize + 8 * weights.itemsize - 1 + math.log2(max(depth, 1))
    return np.dtype(np.float32 if bits <= 24 else np.float64 if bits <= 53 else np.int64)
