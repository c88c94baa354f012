"""From weights as a file stores them (sparse, several to a byte, with a zero point) to plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from delegate.errors import UnsupportedError
from delegate.graph import Array, Quantization, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.ops.core.base import require
from delegate.ops.core.sparse import densify


def reader(tensor: Tensor, transform: Callable[[Any], Any] = lambda values: values) -> Callable[[Any], Any]:
    """A function from an operand's array to `transform` of its plain values. For a constant the work is done now."""
    if tensor.is_constant:
        result = transform(plain_values(tensor))
        return lambda _: result
    if tensor.sparsity or tensor.type in PACKED_BITS:
        raise UnsupportedError(f"{tensor.name!r} is sparse or packed, which is implemented only for constants")
    return transform


def plain_values(tensor: Tensor) -> Array:
    """A constant as a dense array of its own shape. Values narrower than a byte become int8."""
    if tensor.data is None:
        raise ValueError(f"{tensor.name!r} must be a constant")
    values = unpack(tensor.data.view(np.uint8), tensor.type).ravel() if tensor.type in PACKED_BITS else tensor.data
    if tensor.sparsity:
        return densify(values, tensor.sparsity, tensor.shape)
    return values.reshape(-1)[: tensor.size].reshape(tensor.shape)


def channel_scales(tensor: Tensor, axis: int) -> Array:
    """The float32 scales of weights: a scalar, or one for each index along `axis`."""
    found = tensor.quantization
    if not isinstance(found, Quantization):
        raise ValueError(f"{tensor.name!r} must be quantized with one scale, or one for each channel")
    scales = found.scales.astype(np.float32)
    require(((scales >= 0) & (scales < np.inf)).all(), f"the scales of {tensor.name!r} must be finite and not negative")
    if scales.size == 1:
        return scales.reshape(())
    fits = found.axis == axis % tensor.rank and scales.size == tensor.shape[axis]
    require(fits, f"{tensor.name!r} has {scales.size} scales along axis {found.axis}, not one for each output channel")
    return scales


def centred(weights: Any, zero_point: Any) -> Any:
    """`weights - zero_point` in the narrowest signed type that is sure to hold it."""
    if weights.dtype.kind == "i" and not np.any(zero_point):
        return weights
    wide = np.subtract(weights, zero_point, dtype=f"i{2 * weights.itemsize}")
    if isinstance(wide, np.ndarray) and np.array_equal(narrow := wide.astype(np.int8), wide):
        return narrow
    return wide


def as_type(x: Any, dtype: DTypeLike) -> Any:
    return x if x.dtype == dtype else x.astype(dtype)


def unpack(stored: Any, type: TensorType) -> Any:
    """Bytes as int8 values, along a new last axis. The first value of a byte is in its lowest bits."""
    bits = PACKED_BITS[type]
    shifts, is_unsigned = range(8 - bits, -1, -bits), type is TensorType.UINT4
    # NumPy is slow along so short an axis, so each value of a byte takes a pass of its own.
    raised = [stored << np.uint8(shift) for shift in shifts]
    parts = [(part if is_unsigned else part.astype(np.int8)) >> 8 - bits for part in raised]
    return as_type(np.stack(parts, axis=-1), np.int8)
