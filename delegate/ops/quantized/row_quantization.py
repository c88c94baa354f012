"""Quantizing the float input of a dynamic-range op, with the bits of LiteRT's BatchQuantizeFloats.

Values that an earlier layer quantized, or that are normalised pixels, often lie midway between two steps. The last bit
of the scale and of the zero point then decides them, so each operation here has the precision that it has in LiteRT.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array
from delegate.ops.core.primitives import Symbolic
from delegate.ops.quantized.fixed_point import round_half_away

_ONE, _HALF, _LEAST, _MOST = np.float32(1), np.float32(0.5), np.float32(-128), np.float32(127)
_VECTOR_LOOP = 8
"""The values that LiteRT quantizes at once. A scalar loop takes the rest of a row."""


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """`(steps - zero_points) * scales`, with one pair to a row. All are floats, and `steps` fit in int8."""

    steps: Any
    scales: Any
    zero_points: Any = None

    @property
    def values(self) -> Any:
        """`steps - zero_points` as integers."""
        if self.zero_points is None:
            return self.steps.astype(np.int8)
        return (self.steps - self.zero_points).astype(np.int16)

    def scale_back(self, sums: Any, weight_scales: Array) -> Any:
        """The real value of integer sums of products with weights."""
        return sums.astype(np.float32) * (self.scales * weight_scales)


def quantize_rows(x: Any, asymmetric: bool, axis: int | tuple[int, ...] = -1) -> QuantizedRows:
    """Quantize each run along `axis` to 8 bits over its own range.

    A NaN has no part in the range, and goes to one end of it. LiteRT converts it to the least int32, which wraps round
    to the upper end when a negative zero point is added.
    """
    nudge = _nudge(x.shape[-1]) if axis == -1 else _HALF
    if not asymmetric:
        peak = np.fmax.reduce(np.abs(x), axis, keepdims=True, initial=0)
        peak = np.where(peak == 0, _ONE, peak)
        steps = _rounded(x * (_MOST / peak), nudge)
        return QuantizedRows(np.minimum(np.fmax(steps, -_MOST), _MOST), peak / _MOST)
    below = -np.fmin.reduce(x, axis, keepdims=True, initial=0)
    above = np.fmax.reduce(x, axis, keepdims=True, initial=0)
    above = np.where(above + below == 0, _ONE, above)
    scales = (above + below) / 255
    zero_points = (_zero_points_in_float32 if isinstance(x, Symbolic) else _zero_points_in_float64)(below, above)
    steps = np.clip(zero_points + _rounded(x * (1 / scales), nudge), _LEAST, _MOST)
    return QuantizedRows(
        np.where(np.isnan(steps), np.where(zero_points < 0, _MOST, _LEAST), steps), scales, zero_points
    )


def _nudge(length: int) -> Any:
    """On x86 the vector loop adds a half and truncates, which takes 0.49999997 to 1. The scalar one calls `round`."""
    rest = length % _VECTOR_LOOP
    return np.repeat([_HALF, np.nextafter(_HALF, -_HALF)], [length - rest, rest]) if rest else _HALF


def _rounded(x: Any, nudge: Any) -> Any:
    return np.trunc(x + np.copysign(nudge, x))


def _zero_points_in_float64(below: Any, above: Any) -> Any:
    """Counted from the nearer end of the range, which is summed in float32. An infinite range counts as no steps."""
    scales = (above + below).astype(np.float64) / 255
    steps_below, steps_above = np.fmax(below / scales, 0), np.fmax(above / scales, 0)
    exact = np.where(128 + steps_below < 127 + steps_above, steps_below - 128, 127 - steps_above)
    return round_half_away(exact).astype(np.float32)


def _zero_points_in_float32(below: Any, above: Any) -> Any:
    """The same for devices, which lack float64. Contracting a product and a sum into one operation changes nothing."""
    total = above + below
    scales = total / 255
    from_least = above - below > scales
    nearer = np.where(from_least, below, above)
    whole = np.fmax(np.floor(nearer / scales), 0)
    # The distance in steps, `255 * nearer / total`, rounds to `whole` or to the next. Compare it with `halves / 2`
    # exactly, in integers that count 1024ths of the last place of the total.
    halves = 2 * whole + 1
    last_place = (total + total * (1.25 * 2.0**-24)) - total
    significand = total / last_place
    distance = (nearer / last_place * 1024).astype(np.int64) * 510
    midpoint = significand.astype(np.int64) * (halves * 1024).astype(np.int64)
    steps = whole + np.where(distance == midpoint, _tie_goes_up(significand, halves), distance > midpoint)
    return np.where(from_least, steps - 128, 127 - steps)


def _tie_goes_up(significand: Any, halves: Any) -> Any:
    """Whether float64 takes an exact distance of `halves / 2` steps upwards, given the 24 bits of the range.

    Rounding `range / 255` to 53 bits drops a remainder, by which the distance drifts. A drift of more than half of its
    last place survives, unless the distance is under 64 and subtracting it from the end of int8 rounds it off again.
    Otherwise the zero point is a true half and rounds away from zero, which is upwards only for 127.5 steps.
    """
    # The quotient has 53 bits once the significand is shifted by 36 or 37, and 2 ** 32 is 1 modulo 255.
    shift = np.where(significand >= 255 << 16, np.float32(16), np.float32(32))
    remainder = _remainder_of_255(_remainder_of_255(significand) * shift)
    drift, limit = remainder * halves * 2**14, significand * shift
    return np.where(halves == 255, drift > -limit, (halves > 128) & (drift > limit))


def _remainder_of_255(x: Any) -> Any:
    """Of a whole number, and as near to zero as can be."""
    return x - 255 * np.rint(x / 255)
