"""Resizing images. NumPy and the device read the same tables, so they pick the same pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import FLOAT, integers, require
from delegate.ops.core.moving import Moving
from delegate.ops.core.primitives import take
from delegate.ops.core.sized import as_scalar, cached_unless_open, positions
from delegate.ops.quantized.fixed_point import QUANTIZED
from delegate.sizes import exact_quotient, is_open, minimum

_FRACTION_BITS = 10
_ONE = 1 << _FRACTION_BITS
"""LiteRT places the pixels of signed integer images in fixed point, with this for a distance of one."""
_EXACT_FACTORS, _EXACT_POSITIONS = (1, 2, 4, 8, 16, 32), 2**23


@dataclass(frozen=True)
class Resize(Moving):
    static_inputs = (1,)
    align_corners: bool = False
    half_pixel_centers: bool = False

    def shape(self, image: Tensor, size: Array) -> Shape:
        is_image = image.rank == 4 and all(size > 0 for size in image.shape[1:3])
        require(is_image, f"the input must be an image, but has shape {list(image.shape)}")
        require(
            size.size == 2 and all(each > 0 for each in integers(size)), "the size must be a positive height and width"
        )
        return (image.shape[0], *integers(size), image.shape[3])

    def spans(self, inputs: int, outputs: int) -> tuple[int, int]:
        """The input and output lengths along an axis, whose ratio is the scale."""
        corners = minimum(outputs - 1, 1) if self.align_corners else 0
        return inputs - corners, outputs - corners

    def centres(self, inputs: int, outputs: int) -> Any:
        # In float32, as in LiteRT: a last bit decides which pixel is the nearest.
        places = positions(outputs, np.float32) + np.float32(0.5 * self.half_pixel_centers)
        source, target = self.spans(inputs, outputs)
        return places * (as_scalar(source, np.float32) / as_scalar(target, np.float32))


class ResizeNearestNeighbor(Resize):
    name = "RESIZE_NEAREST_NEIGHBOR"
    options_table = "ResizeNearestNeighborOptions"

    def evaluate(self, image: Array, size: Array) -> Array:
        repeats = []
        for axis, outputs in enumerate(integers(size), start=1):
            sources = _nearest(self, image.shape[axis], outputs)
            repeats.append(1 if sources is not None else outputs // image.shape[axis])
            image = image if sources is None else take(image, sources, axis)
        batch, height, width, channels = image.shape
        spread = np.broadcast_to(image[:, :, None, :, None], (batch, height, repeats[0], width, repeats[1], channels))
        return spread.reshape((batch, *integers(size), channels))


@cached_unless_open
def _nearest(op: Resize, inputs: int, outputs: int) -> Array | None:
    """The input of each output along an axis. None if every input is simply repeated, which takes no table."""
    # Dividing by a power of two rounds nothing.
    if not op.align_corners and exact_quotient(outputs, inputs) in _EXACT_FACTORS and outputs < _EXACT_POSITIONS:
        return None
    nearest = np.floor(centres := op.centres(inputs, outputs))
    if op.align_corners:
        nearest = nearest + (centres - nearest >= 0.5)
    sources: Array = np.minimum(nearest.astype(np.int32), as_scalar(inputs - 1, np.int32))
    repeats = not is_open((inputs, outputs)) and np.array_equal(sources, np.arange(inputs).repeat(outputs // inputs))
    return None if repeats else sources


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Along one axis, the two inputs around each output and their weights, which are shaped to broadcast."""

    axis: int
    sources: tuple[Array, Array]
    weights: tuple[Array, Array]

    def terms(self, image: Array) -> list[Any]:
        return [take(image, at, self.axis) * weight for at, weight in zip(self.sources, self.weights, strict=True)]

    def blend(self, image: Array) -> Any:
        lower, upper = self.terms(image)
        return lower + upper


class ResizeBilinear(Resize):
    name = "RESIZE_BILINEAR"
    options_table = "ResizeBilinearOptions"
    types = FLOAT | QUANTIZED

    def shape(self, image: Tensor, size: Array) -> Shape:
        require(not (self.align_corners and self.half_pixel_centers), "align_corners excludes half_pixel_centers")
        return super().shape(image, size)

    def evaluate(self, image: Array, size: Array) -> Any:
        rows, columns = (
            _neighbours(self, axis, image.shape[axis], outputs, image.dtype)
            for axis, outputs in enumerate(integers(size), start=1)
        )
        if image.dtype == np.uint8:
            # Truncation shows the last bit of a float, so the products and sums are LiteRT's own, in its order.
            (top_left, top_right), (bottom_left, bottom_right) = map(columns.terms, rows.terms(image))
            return (top_left + bottom_left + top_right + bottom_right + np.float32(0.5)).astype(np.uint8)
        blended = rows.blend(columns.blend(image))
        if image.dtype.kind == "f":
            return blended
        return ((blended + (_ONE**2 // 2) - (blended < 0)) >> 2 * _FRACTION_BITS).astype(image.dtype)


@cached_unless_open
def _neighbours(op: Resize, axis: int, inputs: int, outputs: int, dtype: np.dtype[Any]) -> Neighbours:
    if dtype.kind == "i":
        source, target = op.spans(inputs, outputs)
        step = (_ONE * source + target // 2) // target
        shift = (step // 2 - _ONE // 2) * op.half_pixel_centers
        places = positions(outputs) * as_scalar(step, np.intp) + as_scalar(shift, np.intp)
        around = places >> _FRACTION_BITS, -(-places >> _FRACTION_BITS)
        unit, weight_type = _ONE, np.dtype(f"i{4 * dtype.itemsize}")
    else:
        places = op.centres(inputs, outputs) - np.float32(0.5 * op.half_pixel_centers)
        around = np.floor(places), np.ceil(places)
        unit, weight_type = 1, np.dtype(np.float32)
    lower, upper = (np.minimum(np.maximum(nearby, 0), as_scalar(inputs - 1, places.dtype)) for nearby in around)
    fractions = (places - lower * unit).astype(weight_type).reshape(-1, *[1] * (3 - axis))
    return Neighbours(axis, (lower.astype(np.int32), upper.astype(np.int32)), (unit - fractions, fractions))
