"""Tensors and the ways in which their values are encoded."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from delegate.graph.extras import NO_EXTRAS, Extras

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class TensorType(enum.IntEnum):
    """Element types, named and numbered as in TFLite's schema."""

    FLOAT32 = 0
    FLOAT16 = 1
    INT32 = 2
    UINT8 = 3
    INT64 = 4
    STRING = 5
    BOOL = 6
    INT16 = 7
    COMPLEX64 = 8
    INT8 = 9
    FLOAT64 = 10
    COMPLEX128 = 11
    UINT64 = 12
    RESOURCE = 13
    VARIANT = 14
    UINT32 = 15
    UINT16 = 16
    INT4 = 17
    BFLOAT16 = 18
    INT2 = 19
    UINT4 = 20
    FLOAT8_E4M3FN = 21
    FLOAT8_E5M2 = 22

    @property
    def is_native(self) -> bool:
        """Whether NumPy has this very type."""
        return self in _NATIVE_DTYPES

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `Tensor.data`: the type itself where NumPy has it, and raw bytes otherwise."""
        return _NATIVE_DTYPES.get(self, _NATIVE_DTYPES[TensorType.UINT8])

    @property
    def computed_dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays that ops exchange. Strings, the keys of resources and tensor lists are objects."""
        return np.dtype(object) if self in (TensorType.STRING, TensorType.RESOURCE, TensorType.VARIANT) else self.dtype

    @classmethod
    def of(cls, dtype: DTypeLike) -> TensorType:
        return cls.STRING if np.dtype(dtype).kind in "OSU" else cls[np.dtype(dtype).name.upper()]


# NumPy cannot be asked which names it knows: importing ml_dtypes teaches it int4, at a byte for each value, and others.
_NATIVE_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_NATIVE_DTYPES: dict[TensorType, np.dtype[Any]] = {
    TensorType[name.upper()]: np.dtype(name) for name in _NATIVE_NAMES.split()
}
PACKED_BITS = {TensorType.INT4: 4, TensorType.UINT4: 4, TensorType.INT2: 2}
"""The types with several values to a byte, of which the first is in the lowest bits."""


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = scale * (stored - zero_point), with one pair in all or one for each index along `axis`."""

    scales: Array
    zero_points: Array
    axis: int = 0


@dataclass(frozen=True, eq=False)
class BlockQuantization:
    """Scales and zero points held in other tensors: one for each run of `block_size` values.

    With no `axes` the runs lie along the last axis; otherwise they lie along each of the axes.
    A `block_shape` replaces both with a size along every axis. The last block along an axis may then be cut short.
    """

    scales: Tensor
    zero_points: Tensor | None
    block_size: int
    axes: tuple[int, ...] = ()
    block_shape: Shape = ()


@dataclass(frozen=True, eq=False)
class SparseDimension:
    """One level of a sparse tensor: `dense_size` long, or compressed as in CSR if it has `segments`."""

    dense_size: int = 0
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True, eq=False)
class Sparsity:
    """A TACO-style encoding. Axes past the tensor's rank run within blocks of the axes in `block_map`."""

    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[SparseDimension, ...]

    def extents(self, shape: Shape) -> list[int]:
        """The tensor's axes counted in blocks, and then the axes of a block. Empty if blocks do not divide `shape`."""
        levels = dict(zip(self.traversal_order, self.dimensions, strict=True))
        extents = list(shape)
        for block_axis, axis in enumerate(self.block_map, start=len(shape)):
            size = levels[block_axis].dense_size
            if size <= 0 or extents[axis] % size:
                return []
            extents[axis] //= size
            extents.append(size)
        return extents


@dataclass(eq=False)
class Tensor:
    """A value that flows along edges. Tensors compare by identity.

    `data` makes it a constant. It has the tensor's shape, except that it is flat for a sparse
    tensor (the stored values) and for a type that is not native (the stored bytes).
    """

    name: str
    type: TensorType
    shape: Shape
    data: Array | None = field(default=None, repr=False)
    quantization: Quantization | BlockQuantization | None = field(default=None, repr=False)
    sparsity: Sparsity | None = field(default=None, repr=False)
    shape_signature: Shape | None = field(default=None, repr=False)
    is_variable: bool = field(default=False, repr=False)
    has_rank: bool = field(default=True, repr=False)
    extras: Extras = field(default=NO_EXTRAS, repr=False)

    @classmethod
    def of(cls, data: Array, name: str = "") -> Tensor:
        """A constant that holds an array of numbers, which may be of a type that ml_dtypes adds to NumPy."""
        type = TensorType.of(data.dtype)
        is_extension = not type.is_native and type is not TensorType.STRING
        return cls(name, type, data.shape, _stored_bytes(data, type) if is_extension else data)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None and not self.is_variable

    @property
    def is_state(self) -> bool:
        """Whether it keeps a value from one run to the next, or names a resource that does."""
        return self.is_variable or self.type is TensorType.RESOURCE


def _stored_bytes(data: Array, type: TensorType) -> Array:
    flat = np.ravel(data).view(np.uint8)
    if type not in PACKED_BITS:
        return flat
    bits = np.unpackbits(flat[:, None], axis=1, count=PACKED_BITS[type], bitorder="little")
    return np.packbits(bits, bitorder="little")
