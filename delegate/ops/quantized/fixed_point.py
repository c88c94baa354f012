"""Fixed-point arithmetic that rounds as LiteRT's reference kernels do, on arrays and on symbolic values alike."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from delegate.graph import Array, Quantization, Tensor, TensorType
from delegate.ops.core.base import require
from delegate.ops.core.options import Activation
from delegate.ops.core.primitives import Symbolic

QUANTIZED = frozenset({TensorType.UINT8, TensorType.INT8, TensorType.INT16})
_ALMOST_HALF = {number: np.nextafter(number(0.5), number(0)) for number in (np.float16, np.float32, np.float64)}


def scale_and_zero_point(tensor: Tensor) -> tuple[np.float32, int]:
    """The quantization of a tensor that has one scale. Widen it with `float` where LiteRT computes in double."""
    found = tensor.quantization
    if not isinstance(found, Quantization) or found.scales.size != 1:
        raise ValueError(f"{tensor.name!r} must be quantized with one scale")
    scale = np.float32(found.scales[0])
    require(0 < scale < np.inf, f"the scale of {tensor.name!r} must be positive and finite, but is {scale}")
    zero_point = int(found.zero_points[0]) if found.zero_points.size else 0
    require(abs(zero_point) < 2**31, f"the zero point of {tensor.name!r} is out of range: {zero_point}")
    return scale, zero_point


def activation_range(activation: Activation, output: Tensor) -> tuple[int, int]:
    """The least and the greatest stored value that a fused activation lets through."""
    least, greatest = _limits(output.type.dtype)
    if activation is Activation.NONE:
        return least, greatest
    scale, zero_point = scale_and_zero_point(output)
    low, high = round_half_away(np.array(activation.bounds, np.float32) / scale).tolist()
    return int(max(low + zero_point, least)), int(min(high + zero_point, greatest))


def round_half_away(x: Any) -> Any:
    """C's `round`. The nudge is just short of a half, or the sum would round 0.49999997 up to 1."""
    return np.trunc(x + np.copysign(_ALMOST_HALF[x.dtype.type], x))


def saturate(x: Any, dtype: DTypeLike, bounds: tuple[int, int] | None = None) -> Any:
    """Narrow to an integer type, clamping to `bounds` or else to the type's range."""
    low, high = bounds or _limits(np.dtype(dtype))
    return np.clip(x, x.dtype.type(low), x.dtype.type(high)).astype(dtype)


@functools.cache
def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max


@dataclass(frozen=True, eq=False)
class Multiplier:
    """The factor `significand * 2 ** (shift - 31)`. Both are int32: scalars, or one for each channel."""

    significand: Array
    shift: Array

    @functools.cached_property
    def _rescalers(self) -> tuple[Rescaler, Rescaler]:
        return Rescaler(self), Rescaler(self, rectified=True)


class Rescaler:
    """`rescale(x + bias, multiplier, rectified) + zero_point` for int32, in as few steps as its constants allow.

    LiteRT rounds twice: `rounding_shift_right(doubling_high_multiply(x, significand), -shift)`. Both roundings add
    something and drop low bits, so they merge into one widening multiplication, one addition and one shift. The bias
    and the zero point join that addition where they can. A step that would change nothing is None.
    """

    def __init__(self, multiplier: Multiplier, rectified: bool = False, bias: ArrayLike = 0, zero_point: int = 0):
        left, right = np.maximum(multiplier.shift, 0), np.maximum(-multiplier.shift, 0).astype(np.int64)
        self._significand = multiplier.significand.astype(np.int32)
        self._left, self._bias, self._zero_point = _unless_zero(left), _unless_zero(bias), _unless_zero(zero_point)
        is_signed = not rectified and right.any()
        self._nudge = 2**30 + ((1 << right >> 1) << 31)
        if self._bias is not None and self._left is None and not is_signed:
            self._bias, self._nudge = None, self._nudge + np.multiply(bias, self._significand, dtype=np.int64)
        if abs(zero_point) << int(right.max()) <= 2**29:
            self._zero_point, self._nudge = None, self._nudge + (np.int64(zero_point) << 31 + right)
        # Few devices can shift 64-bit lanes by different counts, whereas the high word of a product is free.
        by_words = right.size > 1 and right.min() > 0
        self._wide_shift = np.int64(32) if by_words else 31 + right
        self._narrow_shift = (right - 1).astype(np.int32) if by_words else None
        # The second rounding takes halves away from zero, so negative products get a smaller nudge.
        self._negative_nudge = self._nudge - np.where(right > 0, 2**31, 0) if is_signed else None

    def __call__(self, x: Any) -> Any:
        x = x if self._bias is None else x + self._bias
        x = x if self._left is None else x << self._left
        product, nudge = np.multiply(x, self._significand, dtype=np.int64), self._nudge
        if self._negative_nudge is not None:
            nudge = np.where(product < 0, self._negative_nudge, nudge)
        x = (product + nudge >> self._wide_shift).astype(np.int32)
        x = x if self._narrow_shift is None else x >> self._narrow_shift
        return x if self._zero_point is None else x + self._zero_point


def _unless_zero(term: ArrayLike) -> Array | None:
    """A term that is the same for all channels becomes a scalar, which costs no load."""
    values = np.asarray(term).astype(np.int32)
    if not values.any():
        return None
    return np.asarray(values.flat[0]) if (values == values.flat[0]).all() else values


def quantize_multiplier(real: ArrayLike) -> Multiplier:
    """The nearest multiplier to a number, or to each of an array of them. Those below 2 ** -32 become zero."""
    require(np.isfinite(real).all(), "the ratio of its scales is not finite")
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    significand = round_half_away(fraction * 2.0**31)
    carry = significand == 2**31
    significand, shift = np.where(carry, 2**30, significand), exponent + carry
    return Multiplier(*(np.where(shift < -31, 0, part).astype(np.int32) for part in (significand, shift)))


def rescale(x: Any, multiplier: Multiplier, rectified: bool = False) -> Any:
    """MultiplyByQuantizedMultiplier of int32 or int64 values, as int32.

    `rectified` promises that the caller clamps negative results to zero, which saves two operations. Of int64 values
    LiteRT rounds only once, and keeps only 16 bits of the significand.
    """
    if x.dtype == np.int64:
        reduced = np.minimum((multiplier.significand.astype(np.int64) + (1 << 15)) >> 16, 0x7FFF)
        shift = 15 - multiplier.shift.astype(np.int64)
        return ((x * reduced + (1 << shift >> 1)) >> shift).astype(np.int32)
    if isinstance(multiplier.shift, Symbolic):
        product = doubling_high_multiply(x << np.maximum(multiplier.shift, 0), multiplier.significand)
        return rounding_shift_right(product, np.maximum(-multiplier.shift, 0))
    return multiplier._rescalers[rectified](x if x.dtype == np.int32 else x.astype(np.int32))


def doubling_high_multiply(x: Any, y: Any) -> Any:
    """gemmlowp's SaturatingRoundingDoublingHighMul: the product of two fractions in the type of `x`, int16 or int32."""
    bits = 8 * x.itemsize - 1
    product = np.multiply(x, y, dtype=_wider(x))
    return np.minimum((product + (1 << bits - 1)) >> bits, (1 << bits) - 1).astype(x.dtype)


def rounding_shift_right(x: Any, exponent: Any) -> Any:
    """gemmlowp's RoundingDivideByPOT: `x / 2 ** exponent`, halves away from zero. The exponent may be an array."""
    mask = ~(x.dtype.type(-1) << exponent)
    return ((x >> exponent) + ((x & mask) > (mask >> 1) + (x < 0))).astype(x.dtype)


def saturating_shift_left(x: Any, exponent: Any) -> Any:
    """`x * 2 ** exponent` for int16 or int32, clamped to the type. The exponent may be an array."""
    return saturate(x.astype(_wider(x)) << exponent, x.dtype)


def leading_zeros(x: Any) -> Any:
    """How many of the 32 bits of each int32 value come before its highest one."""
    rest, count = x, np.where(x == 0, np.int32(32), np.int32(31))
    for step in (16, 8, 4, 2, 1):
        shift = np.where(rest >> step != 0, np.int32(step), np.int32(0))
        rest, count = rest >> shift, count - shift
    return count


def _wider(x: Any) -> np.dtype[Any]:
    return np.dtype(f"i{2 * x.itemsize}")
