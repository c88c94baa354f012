"""Ops that look each axis up in a table. Both engines read the same tables, so they pick the same pixels."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.base import NATIVE, KnownOp, integers, require
from delegate.ops.padding import read_margins


@dataclass(frozen=True, eq=False)
class Lookup:
    """Along one axis, output i is input `lower[i]`, moved toward input `upper[i]` by `fractions[i]` if those exist."""

    lower: Array
    upper: Array | None = None
    fractions: Array | None = None

    def apply(self, x: Array, axis: int) -> Any:
        lower = x.take(self.lower, axis)
        if self.upper is None or self.fractions is None:
            return lower
        fractions = self.fractions.reshape(-1, *[1] * (x.ndim - axis - 1))
        return lower * (1 - fractions) + x.take(self.upper, axis) * fractions


class Resampling(KnownOp):
    static_inputs = (1,)

    def lookups(self, shape: Shape, setting: Array) -> dict[int, Lookup]:
        """The table of each axis that changes."""
        raise NotImplementedError

    def shape(self, x: Tensor, setting: Array) -> Shape:
        lookups = self.lookups(x.shape, setting)
        return tuple(len(lookups[axis].lower) if axis in lookups else size for axis, size in enumerate(x.shape))

    def evaluate(self, x: Array, setting: Array) -> Array:
        for axis, lookup in reversed(self.lookups(x.shape, setting).items()):
            x = lookup.apply(x, axis)
        return x


class MirrorMode(enum.IntEnum):
    REFLECT = 0
    SYMMETRIC = 1


@dataclass(frozen=True)
class MirrorPad(Resampling):
    name = "MIRROR_PAD"
    options_table = "MirrorPadOptions"
    types = NATIVE
    mode: MirrorMode = MirrorMode.REFLECT

    def lookups(self, shape: Shape, paddings: Array) -> dict[int, Lookup]:
        margins = enumerate(read_margins(paddings, len(shape)))
        return {axis: self._mirror(shape[axis], margin) for axis, margin in margins if any(margin)}

    def _mirror(self, size: int, margin: tuple[int, int]) -> Lookup:
        reflects = self.mode is MirrorMode.REFLECT
        require(max(margin) <= size - reflects, f"an axis of {size} is too short to mirror {max(margin)} values")
        return Lookup(np.pad(np.arange(size), margin, "reflect" if reflects else "symmetric"))


@dataclass(frozen=True)
class Resize(Resampling):
    align_corners: bool = False
    half_pixel_centers: bool = False

    def lookups(self, shape: Shape, size: Array) -> dict[int, Lookup]:
        require(len(shape) == 4 and min(shape[1:3]) > 0, f"the input must be an image, but has shape {list(shape)}")
        require(size.size == 2 and size.min() > 0, "the size must be a positive height and width")
        return {
            axis: self._lookup(self._centres(shape[axis], outputs), shape[axis] - 1)
            for axis, outputs in enumerate(integers(size), start=1)
        }

    def _centres(self, inputs: int, outputs: int) -> Array:
        # In float32, as in LiteRT: a last bit decides which pixel is the nearest.
        positions = np.arange(outputs, dtype=np.float32) + np.float32(0.5 * self.half_pixel_centers)
        corners = int(self.align_corners and outputs > 1)
        return positions * (np.float32(inputs - corners) / np.float32(outputs - corners))

    def _lookup(self, centres: Array, last: int) -> Lookup:
        raise NotImplementedError


class ResizeNearestNeighbor(Resize):
    name = "RESIZE_NEAREST_NEIGHBOR"
    options_table = "ResizeNearestNeighborOptions"
    types = NATIVE

    def _lookup(self, centres: Array, last: int) -> Lookup:
        nearest = np.floor(centres.astype(np.float64) + 0.5 * self.align_corners)
        return Lookup(np.minimum(nearest.astype(np.intp), last))


class ResizeBilinear(Resize):
    name = "RESIZE_BILINEAR"
    options_table = "ResizeBilinearOptions"

    def _lookup(self, centres: Array, last: int) -> Lookup:
        require(not (self.align_corners and self.half_pixel_centers), "align_corners excludes half_pixel_centers")
        positions = centres - np.float32(0.5 * self.half_pixel_centers)
        lower, upper = np.clip(np.floor(positions), 0, last), np.clip(np.ceil(positions), 0, last)
        return Lookup(lower.astype(np.intp), upper.astype(np.intp), np.where(lower == upper, 0, positions - lower))
