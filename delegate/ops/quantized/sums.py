"""Sums and differences of two quantized tensors, with LiteRT's bits in as few and as narrow steps as will give them."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Tensor, TensorType
from delegate.ops.core.elementwise import add_zero_point, encoding, subtract_zero_point
from delegate.ops.quantized.fixed_point import (
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
)
from delegate.sizes import estimate

_WORTH_FITTING = 4096
"""On fewer values than this, fitting a linear formula (`fitted_plane`) costs more than it saves."""
_NUDGES = np.array(list(itertools.product(range(-3, 4), repeat=2)))


def quantized_sum(combine: np.ufunc, x: Tensor, y: Tensor, output: Tensor, bounds: tuple[int, int]) -> Evaluator:
    """`combine` is `np.add` or `np.subtract`."""
    first, second, unit = on_common_scale(x, y, 15 if x.type is TensorType.INT16 else 20)
    scale, zero_point = encoding(output)
    multiplier = quantize_multiplier(unit / scale)

    def evaluate(a: Any, b: Any) -> Any:
        return add_zero_point(rescale(combine(first(a), second(b)), multiplier), zero_point, output, bounds)

    if x.type is TensorType.INT16 or estimate(output.size) < _WORTH_FITTING:
        return evaluate
    return fitted_plane(evaluate, _plane(combine, x, y, output), x.type.dtype, bounds) or evaluate


def power_of_two_sum(
    combine: np.ufunc, x: Tensor, y: Tensor, output: Tensor, bounds: tuple[int, int]
) -> Evaluator | None:
    """The sum of int16 tensors by shifts alone, as in LSTM cells, if their scales allow it."""
    scales, zero_points = zip(*map(encoding, (x, y, output)), strict=True)
    logarithms = np.log2(scales)
    exponents = np.rint(logarithms).astype(np.int32)
    shifts = np.minimum(exponents[2] - exponents[:2], 30)
    if any(zero_points) or shifts.min() != 0 or np.abs(logarithms - exponents).max() >= 1e-3:
        return None

    def evaluate(*inputs: Any) -> Any:
        pairs = zip((each.astype(np.int32) for each in inputs), shifts, strict=True)
        aligned = (rounding_shift_right(steps, shift) if shift else steps for steps, shift in pairs)
        return saturate(combine(*aligned), np.int16, bounds)

    return evaluate


def on_common_scale(x: Tensor, y: Tensor, extra_bits: int) -> tuple[Evaluator, Evaluator, float]:
    """For each tensor, a function from its values to int32 multiples of one fine unit; and that unit."""
    (x_scale, x_zero_point), (y_scale, y_zero_point) = encoding(x), encoding(y)
    coarse = 2 * max(x_scale, y_scale)
    first = _to_common_scale(x_zero_point, x_scale / coarse, extra_bits)
    second = _to_common_scale(y_zero_point, y_scale / coarse, extra_bits)
    return first, second, coarse / 2**extra_bits


def _to_common_scale(zero_point: int, ratio: float, extra_bits: int) -> Evaluator:
    """`rescale(steps << extra_bits, ratio)`, where the tensor with the greater scale has a ratio of one half."""
    if ratio == 0.5:
        return lambda x: subtract_zero_point(x, zero_point) << np.int32(extra_bits - 1)
    multiplier = quantize_multiplier(ratio)
    return lambda x: rescale(subtract_zero_point(x, zero_point) << np.int32(extra_bits), multiplier)


def _plane(combine: np.ufunc, x: Tensor, y: Tensor, output: Tensor) -> Array:
    """Unrounded, the stored result is `plane @ (stored x, stored y, 1)`."""
    scales, zero_points = np.array([encoding(tensor) for tensor in (x, y, output)], np.float64).T
    slopes = scales[:2] / scales[2] * (1, combine(0, 1))
    return np.append(slopes, zero_points[2] - slopes @ zero_points[:2])


def fitted_plane(exact: Evaluator, plane: Array, dtype: np.dtype[Any], bounds: tuple[int, int]) -> Evaluator | None:
    """An int32 formula `(a * x + b * y + c) >> shift` near `plane` that equals `exact` on all 65,536 pairs, if any.

    LiteRT's three roundings are so fine that most scales have one, and it takes a fifth of the steps.
    """
    values = np.arange(256).astype(dtype)
    reach = np.abs(plane[:2]).sum() * np.abs(values.astype(np.int32)).max() + abs(plane[2]) + 2
    shift = 31 - math.ceil(math.log2(reach))
    if shift < 16:
        return None
    wanted = exact(values[:, None], values).astype(np.int32)
    # Only the pairs whose sums lie close to a half can tell candidates apart.
    sums = plane[0] * values[:, None].astype(np.float64) + (plane[1] * values.astype(np.float64) + plane[2])
    rows, columns = np.nonzero(np.abs(sums - np.rint(sums)) > 0.5 - 2.0 ** (12 - shift))
    close = wanted[rows, columns].astype(np.int64)
    slopes = np.rint(plane[:2] * 2**shift).astype(np.int64) + _NUDGES
    slack = (close << shift) - slopes @ np.array([values[rows], values[columns]], np.int64)
    centre, leeway = round((plane[2] + 0.5) * 2**shift), 2**11
    least = slack.max(axis=1, where=close > bounds[0], initial=centre - leeway)
    most = (slack + 2**shift - 1).min(axis=1, where=close < bounds[1], initial=centre + leeway)
    best = np.argmax(most - least)
    a, b, c = np.array([*slopes[best], (least[best] + most[best]) // 2]).astype(np.int32)

    def evaluate(x: Any, y: Any) -> Any:
        total = np.multiply(x, a, dtype=np.int32) + (np.multiply(y, b, dtype=np.int32) + c)
        return saturate(total >> np.int32(shift), dtype, bounds)

    return evaluate if np.array_equal(evaluate(values[:, None], values), wanted) else None
