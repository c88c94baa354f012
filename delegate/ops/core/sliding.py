"""Convolutions and pools of channels-last NumPy images, arranged so that NumPy's inner loops are long."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from delegate.graph import Array
from delegate.ops.core.integer_blas import FloatAccumulator
from delegate.ops.core.windows import Slide, output_shape

_CHUNK_VALUES = 2**17
"""Patches are copied out for BLAS (im2col) in chunks of about this size, which stay in cache."""
_CHUNK_PIXELS = 512
"""BLAS packs the weights anew for each chunk, which fewer pixels would not repay."""


def convolve(image: Array, weights: Array, slides: Sequence[Slide], zero_point: int, dtype: DTypeLike) -> Array:
    depth, groups = math.prod(weights.shape[1:]), image.shape[-1] // weights.shape[-1]
    accumulator = FloatAccumulator.of(image, zero_point, weights, depth, dtype)
    patches = windows(image, slides, 0, zero_point, accumulator.dtype)
    filters = accumulator.load(weights).reshape(groups, len(weights) // groups, depth).swapaxes(1, 2)
    sums = np.empty(output_shape(len(image), slides, len(weights)), dtype)
    for chunk in _chunks(sums, max(_CHUNK_VALUES // (groups * depth), _CHUNK_PIXELS)):
        rows = _by_group(patches[chunk], groups).reshape(groups, -1, depth)
        accumulator.multiply(rows, filters, sums[chunk].reshape(rows.shape[1], groups, -1).swapaxes(0, 1))
    return sums


def convolve_channels(
    image: Array, weights: Array, slides: Sequence[Slide], zero_point: int, dtype: DTypeLike
) -> Array:
    accumulator = FloatAccumulator.of(image, zero_point, weights, math.prod(weights.shape[:2]), dtype, divisible=False)
    patches, filters = windows(image, slides, 0, zero_point, accumulator.dtype), accumulator.load(weights)
    if slides[1].stride > 1:
        return np.asarray(np.einsum("nyxijc,ijc->nyxc", patches, filters), dtype)
    # Neighbouring outputs read neighbouring pixels, so a whole row is one run.
    batch, height, width, *taps, channels = patches.shape
    runs = patches.transpose(0, 1, 3, 4, 2, 5).reshape(batch, height, *taps, width * channels)
    sums = np.einsum("nyijr,ijr->nyr", runs, np.tile(filters, width))
    return np.asarray(sums.reshape(batch, height, width, channels), dtype)


def pool(image: Array, slides: Sequence[Slide], combine: np.ufunc, initial: float, dtype: DTypeLike) -> Array:
    """Along one axis after the other."""
    for axis, slide in enumerate(slides):
        others = [Slide.identity(size) for size in image.shape[1:-1]]
        patches = windows(image, [*others[:axis], slide, *others[axis + 1 :]], initial, 0, dtype)
        patches = patches.reshape(*patches.shape[: 1 + len(slides)], slide.taps, image.shape[-1])
        if slide.taps <= slide.outputs:
            image = functools.reduce(combine, np.moveaxis(patches, -2, 0))
        else:
            image = combine.reduce(patches, -2, dtype)
    return image


def windows(image: Array, slides: Sequence[Slide], fill: float, zero_point: int, dtype: DTypeLike) -> Array:
    """`image - zero_point` in `dtype`, with the axes (batch, *outputs, *taps, channels). Outside it lies `fill`."""
    if zero_point or any(slide.is_padded for slide in slides):
        image = _padded(image, slides, fill, zero_point, dtype)
    else:
        image = np.ascontiguousarray(image, dtype)
    steps = list(zip(slides, image.strides[1:-1], strict=True))
    shape = (*output_shape(len(image), slides, 0)[:-1], *(slide.taps for slide in slides), image.shape[-1])
    across = (slide.stride * step for slide, step in steps)
    within = (slide.dilation * step for slide, step in steps)
    return as_strided(image, shape, (image.strides[0], *across, *within, image.strides[-1]), writeable=False)


def _padded(image: Array, slides: Sequence[Slide], fill: float, zero_point: int, dtype: DTypeLike) -> Array:
    """Converts and pads while writing each value once."""
    sizes = (slide.padded_size for slide in slides)
    padded = inside = np.empty((len(image), *sizes, image.shape[-1]), dtype)
    for axis, slide in enumerate(slides, start=1):
        along, end = inside.swapaxes(0, axis), slide.before + slide.size
        along[: slide.before] = along[end:] = fill
        inside = along[slide.before : end].swapaxes(0, axis)
    if zero_point:
        np.subtract(image, zero_point, out=inside, dtype=dtype)
    else:
        inside[...] = image
    return padded


def _by_group(patches: Array, groups: int) -> Array:
    return np.moveaxis(patches.reshape(*patches.shape[:-1], groups, -1), -2, 0) if groups > 1 else patches


def _chunks(sums: Array, pixels: int) -> Iterator[Any]:
    """Indices of contiguous parts with about that many pixels: some whole images, or some rows of one."""
    if not sums.size:
        return
    height, in_row = sums.shape[1], math.prod(sums.shape[2:-1])
    rows = max(pixels // in_row, 1)
    if images := rows // height:
        yield from (slice(first, first + images) for first in range(0, len(sums), images))
    else:
        yield from ((image, slice(top, top + rows)) for image in range(len(sums)) for top in range(0, height, rows))
