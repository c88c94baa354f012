"""`round(sums * factor)` in float64, which is how LiteRT's reference FULLY_CONNECTED rescales.

Devices lack float64, so they reach the same result in integers.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.graph import Array
from delegate.ops.core.primitives import Symbolic
from delegate.ops.quantized.fixed_point import round_half_away
from delegate.sizes import estimate

_FRACTION_BITS = 55
_CHECKS_FOR_EACH_SUM = 8
"""Proving the short form costs time at compilation, which a layer with few sums would not repay."""


def rounded_product(sums: Any, factor: Array, reach: int) -> Any:
    """For int32 sums, or int64 ones below 2 ** 47. The int32 result is exact up to `reach`: 2 ** 8 or 2 ** 16."""
    return (_in_integers if isinstance(sums, Symbolic) else _in_float64)(sums, factor, reach)


def _in_float64(sums: Any, factor: Array, reach: int) -> Any:
    return np.clip(round_half_away(np.multiply(sums, factor, dtype=np.float64)), -reach, reach).astype(np.int32)


def _in_integers(sums: Any, factor: Array, reach: int) -> Any:
    if reach * factor.size <= _CHECKS_FOR_EACH_SUM * estimate(sums.size) and (
        short := short_form(factor, reach, sums.dtype)
    ):
        return short(sums)
    return long_form(sums, factor, reach)


def short_form(factor: Array, reach: int, dtype: np.dtype[Any]) -> Callable[[Any], Any] | None:
    """One multiplication by the factor in fixed point, if that gives float64's result for every sum. It mostly does."""
    if not ((factor > 0) & (factor <= reach / 2)).all():
        return None
    bits, largest = 63 - reach.bit_length(), min(-np.iinfo(dtype).min, 2**47)
    limit = np.minimum(np.ceil(reach / factor), largest)
    low, high = (-limit).astype(dtype), np.minimum(limit, largest - 1).astype(dtype)
    # Being a little too large, it takes halves away from zero.
    significand = np.ldexp(factor, bits).astype(np.int64) + 1

    def short(sums: Any) -> Any:
        product = np.multiply(np.clip(sums, low, high), significand, dtype=np.int64)
        return ((product + np.int64(1 << bits - 1)) >> np.int64(bits)).astype(np.int32)

    # Both forms are monotonic, so they agree everywhere if they do around each step.
    steps = np.rint(np.arange(0.5 - reach, reach)[:, np.newaxis] / factor)
    around = (np.clip(steps + offset, low, high).astype(dtype) for offset in (-1, 0, 1))
    agree = all(np.array_equal(short(x).clip(-reach, reach), _in_float64(x, factor, reach)) for x in around)
    return short if agree else None


def long_form(sums: Any, factor: Array, reach: int) -> Any:
    """Float32 narrows the magnitude to `below` or `below + 1`, and the exact gap to the half between them decides.

    Float64 rounds a product onto that half from up to half a unit in its last place short of it. Counted in
    2 ** -55, that allowance is the highest bit of `4 * below + 1`.
    """
    size = np.abs(sums.astype(np.int64))
    estimate = np.abs(sums.astype(np.float32)) * factor.astype(np.float32)
    below = np.minimum(estimate, np.float32(reach)).astype(np.int32)
    half = (2 * below + 1).astype(np.uint64) << np.uint64(_FRACTION_BITS - 1)
    # Both terms wrap around, but their difference is small enough to survive that.
    product = _wrapped_product(size.astype(np.uint64), factor, 32 if sums.dtype == np.int32 else 16)
    gap = (half - product).astype(np.int64) - 1
    rounded = below + (gap < ((4 * below + 1) & ~gap))
    return np.where(sums < 0, -rounded, rounded)


def _wrapped_product(size: Any, factor: Array, digit_bits: int) -> Any:
    """`floor(size * factor * 2 ** 55) % 2 ** 64`, by long multiplication in digits too short to overflow."""
    rest, whole = np.modf(np.ldexp(factor, _FRACTION_BITS) % 2.0**64)
    digits = []
    while rest.any():
        rest, digit = np.modf(np.ldexp(rest, digit_bits))
        digits.append(digit.astype(np.uint64))
    carry: Any = np.uint64(0)
    for digit in reversed(digits):
        carry = (size * digit + carry) >> np.uint64(digit_bits)
    return size * whole.astype(np.uint64) + carry
