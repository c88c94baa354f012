"""`round(sums * factor)` in float64, which is how LiteRT's reference FULLY_CONNECTED rescales.

Devices lack float64, so they reach the same result in integers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array
from delegate.ops.fixed_point import round_half_away
from delegate.ops.primitives import Symbolic

BEYOND_ANY_OUTPUT = 2**17
_FRACTION_BITS = 55


def rounded_product(sums: Any, factor: Array) -> Any:
    """For int32 sums, or int64 ones below 2 ** 48. The int32 result is exact as far as `BEYOND_ANY_OUTPUT`."""
    if isinstance(sums, Symbolic):
        return rounded_product_in_integers(sums, factor)
    limit = np.float64(BEYOND_ANY_OUTPUT)
    return np.clip(round_half_away(np.multiply(sums, factor, dtype=np.float64)), -limit, limit).astype(np.int32)


def rounded_product_in_integers(sums: Any, factor: Array) -> Any:
    """Float32 narrows the magnitude to `below` or `below + 1`, and the exact gap to the half between them decides.

    Float64 rounds a product onto that half from up to half a unit in its last place short of it. Counted in
    2 ** -55, that allowance is the highest bit of `4 * below + 1`.
    """
    size = np.abs(sums.astype(np.int64))
    estimate = size.astype(np.float32) * factor.astype(np.float32)
    below = np.minimum(estimate, np.float32(BEYOND_ANY_OUTPUT)).astype(np.int32)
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
