"""Functions of one quantized value as look-up tables, filled as LiteRT fills them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from delegate.graph import Array, Evaluator, Tensor, TensorType
from delegate.ops.core.primitives import Symbolic, take
from delegate.ops.quantized.fixed_point import round_half_away, saturate, scale_and_zero_point

RealFunction: TypeAlias = Callable[[Array], Any]

_SEGMENTS = 512
_SEGMENT_BITS = 7


def tabulated(formula: Evaluator, type: TensorType) -> Evaluator:
    """Apply a formula now to every value of an 8-bit or 16-bit type, and only look its results up later."""
    unsigned = np.dtype(f"u{type.dtype.itemsize}")
    with np.errstate(all="ignore"):
        table = formula(np.arange(256**unsigned.itemsize, dtype=unsigned).view(type.dtype))
    return lambda x: take(table, x.astype(unsigned))


def tabulated_for_numpy(formula: Evaluator, type: TensorType) -> Evaluator:
    """For a short formula: NumPy pays for each of its steps, whereas a device pays most for a look-up."""
    if type is TensorType.INT16:
        return formula
    look_up = tabulated(formula, type)
    return lambda x: formula(x) if isinstance(x, Symbolic) else look_up(x)


def sampled(function: RealFunction, source: Tensor, target: Tensor) -> Evaluator:
    """A function of float32 values, carried over to quantized tensors."""
    (scale, zero_point), (new_scale, new_zero_point) = scale_and_zero_point(source), scale_and_zero_point(target)
    if source.type is TensorType.INT16:
        return interpolated(function, scale, zero_point, new_scale, new_zero_point)

    def formula(x: Array) -> Any:
        results = function((x.astype(np.float32) - zero_point) * scale)
        return saturate(round_half_away(results * (np.float32(1) / new_scale)) + new_zero_point, target.type.dtype)

    return tabulated(formula, source.type)


def interpolated(function: RealFunction, scale: Any, zero_point: int, new_scale: Any, new_zero_point: int) -> Evaluator:
    """From int16 values to int16 values by straight segments. The table is filled in the type of the scales."""
    with np.errstate(all="ignore"):
        knots = _knots(function, _real_range(scale, zero_point), _real_range(new_scale, new_zero_point))
    starts, rises = knots[:-1].astype(np.int32), np.diff(knots).astype(np.int32)

    def interpolate(x: Any) -> Any:
        position = x.astype(np.int32) + np.int32(2**15)
        segment, offset = position >> _SEGMENT_BITS, position & 2**_SEGMENT_BITS - 1
        rise = (take(rises, segment) * offset + 2 ** (_SEGMENT_BITS - 1)) >> _SEGMENT_BITS
        return (take(starts, segment) + rise).astype(np.int16)

    return interpolate


def correctly_rounded(function: RealFunction, x: Array) -> Array:
    """What C's float function gives. NumPy's own may be a few bits off, which is enough to change a table."""
    return np.asarray(function(x.astype(np.float64)), np.float32)


def _real_range(scale: Any, zero_point: int) -> Array:
    return np.asarray(np.array([-(2**15) - zero_point, 2**15 - 1 - zero_point], scale.dtype) * scale)


def _knots(function: RealFunction, domain: Array, image: Array) -> Any:
    """Each sample is moved by half of the error that its segment makes in the middle."""
    number = domain.dtype.type
    step, per_unit = (domain[1] - domain[0]) / number(_SEGMENTS), number(2**16) / (image[1] - image[0])
    edges = domain[0] + np.arange(_SEGMENTS + 1, dtype=number) * step
    values = function(edges) * per_unit
    starts = round_half_away(values[:-1])
    middles = round_half_away(function(edges[:-1] + step / number(2)) * per_unit)
    errors = round_half_away((values[1:] + starts) / 2) - middles
    knots = np.append(starts - round_half_away(errors / 2), round_half_away(function(domain[1:]) * per_unit))
    # A function that has overflowed leaves inf - inf.
    return saturate(np.nan_to_num(knots, nan=np.inf), np.int16)
