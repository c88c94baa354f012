"""Converting a user's arrays to a tensor's type, shape and quantization, and back to real values."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array, Quantization, Shape, Tensor, TensorType
from delegate.ops.quantized.fixed_point import round_half_away, saturate, scale_and_zero_point


def is_quantized(tensor: Tensor) -> bool:
    """Whether it holds integers with one scale and zero point for the whole tensor."""
    found = tensor.quantization
    is_affine = isinstance(found, Quantization) and found.scales.size == 1 and bool(found.scales[0] > 0)
    return is_affine and tensor.type.dtype.kind in "iu"


def quantize(real: Array, tensor: Tensor) -> Array:
    """Rounds and clamps to the tensor's integer type."""
    scale, zero_point = scale_and_zero_point(tensor) if is_quantized(tensor) else (1, 0)
    return np.asarray(saturate(round_half_away(real.astype(np.float64) / scale) + zero_point, tensor.type.dtype))


def dequantize(stored: Array, tensor: Tensor) -> Array:
    """The values of a tensor that is not quantized stay as they are."""
    if not is_quantized(tensor):
        return stored
    scale, zero_point = scale_and_zero_point(tensor)
    return np.asarray((stored.astype(np.float32) - zero_point) * scale)


def fit(array: Array, tensor: Tensor, name: str) -> Array:
    """The array in the type and shape that the input takes. Raises ValueError where that would change its meaning."""
    return _convert(array, tensor, name).reshape(_fitting_shape(array.shape, tensor, name))


def _convert(array: Array, tensor: Tensor, name: str) -> Array:
    dtype, kind = tensor.type.dtype, array.dtype.kind
    if tensor.type is TensorType.STRING:
        if kind in "SU":
            return np.char.encode(array, "utf-8") if kind == "U" else array
    elif kind == "f" and is_quantized(tensor):
        if np.isnan(array).any():
            raise ValueError(f"input {name!r} is quantized, so it cannot take NaN")
        return quantize(array, tensor)
    elif kind in "iu" and dtype.kind in "iu":
        if np.array_equal(converted := array.astype(dtype), array):
            return converted
        raise ValueError(f"input {name!r} takes {dtype}, which cannot hold values from {array.min()} to {array.max()}")
    elif np.can_cast(array.dtype, dtype, "same_kind"):
        return array.astype(dtype)
    raise ValueError(f"input {name!r} takes {tensor.type.name.lower()}, but got {array.dtype}")


def _fitting_shape(shape: Shape, tensor: Tensor, name: str) -> Shape:
    """The first axis may have any size or be left out, and the sizes that the model leaves open are free."""
    wanted = tensor.shape_signature or tensor.shape
    full = (1, *shape) if len(shape) == len(wanted) - 1 else shape
    if len(full) != len(wanted) or any(want not in (-1, size) for size, want in zip(full[1:], wanted[1:], strict=True)):
        raise ValueError(f"input {name!r} takes shape {list(wanted)}, but got {list(shape)}")
    return full
