"""Running error analysis: each value comes with a bound on how far a right device's value may lie from it.

Devices sum in other orders, contract multiply-adds, flush subnormals and have their own math libraries. No fixed
tolerance covers that, since a cancellation or a rounding to an integer can make much of the last bit. So the bound is
carried through each formula. Where nothing can be promised, as for a NaN or an integer near a tie, it is infinite.

All of this expects NumPy's floating-point warnings to be off.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.instructions import DOT_SHORTS
from delegate.graph import Array

_FLOAT = np.dtype(np.float32)
_ULP = 2.0**-23
_TINY = float(np.finfo(np.float32).tiny)
_GREATEST = float(np.finfo(np.float32).max)
_LIBRARY_ULPS = 64
"""For division and the math library. OpenCL allows its worst function, `pow`, 16."""
_NEAR_ZERO = 2.0**-20
_CROSSING_ZERO = {"sin", "cos", "log", "tanh"}
"""Functions that libraries hold to an absolute error, `_NEAR_ZERO`, around their roots."""
_CORRECTLY_ROUNDED = {"add", "subtract", "multiply", "cast"}
_NEVER_ROUNDED = {"negative", "absolute", "fabs", "copysign", "floor", "ceil", "trunc", "rint"}
_NEVER_ROUNDED |= {"maximum", "minimum", "fmax", "fmin"}
_SINGULAR_OPERAND = {"divide": 1, "power": 0, "arctan2": 0}
"""The operand at whose zero a function has a pole or a jump."""
_OWN_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "quotient": lambda x, y: (x - np.fmod(x, y)) // y,
    DOT_SHORTS: lambda x, y: x.astype(np.int16) * y.astype(np.int16).astype(np.int32) + (x >> 16) * (y >> 16),
}


class Estimate(NamedTuple):
    """Two arrays that broadcast together. The error of an integer or a boolean is zero or infinite."""

    value: Array
    error: Array = np.zeros((), _FLOAT)

    def broadcast_to(self, shape: Sequence[int]) -> Estimate:
        return Estimate(np.broadcast_to(self.value, shape), np.broadcast_to(self.error, shape))

    def admits(self, found: Array) -> Array:
        """Which of a device's values may be right."""
        may_be_right: Array = (found == self.value) | np.isinf(self.error)
        if found.dtype.kind == "f":
            may_be_right |= np.abs(found - self.value) <= self.error
        return may_be_right


def given(value: Array, error: Array = Estimate._field_defaults["error"]) -> Estimate:
    """Values as a device reads them from memory."""
    if value.dtype.kind != "f":
        return Estimate(value, error)
    value = value.astype(_FLOAT, copy=False)
    return Estimate(value, np.where(np.isnan(value), np.inf, error + _flushed(value)))


def stored(x: Estimate, dtype: np.dtype[Any]) -> Estimate:
    """What a buffer of that type holds after a store. Halves are given as floats."""
    if dtype != np.float16:
        return x
    limits, reach = np.finfo(dtype), np.abs(x.value) + x.error
    error = x.error + reach * float(limits.eps) + float(limits.smallest_subnormal)
    return Estimate(x.value, np.where(reach < float(limits.max), error, np.inf))


def applied(function: str, dtype: np.dtype[Any], operands: Sequence[Estimate]) -> Estimate:
    """The result of a `Call`, whose type is `dtype`."""
    if function == "where":
        return _selected(*operands)
    if function == "multiply_add":
        return applied("add", dtype, [applied("multiply", dtype, operands[:2]), operands[2]])
    if function == "cast" and dtype.kind == "b":
        return applied("not_equal", dtype, [operands[0], Estimate(np.zeros((), operands[0].value.dtype))])
    call = (lambda x: x) if function == "cast" else _OWN_FUNCTIONS.get(function) or getattr(np, function)
    if operands[0].value.dtype.kind != "f" and dtype.kind != "f":
        return Estimate(call(*(x.value for x in operands)).astype(dtype), _total_error(operands))
    wide = [Estimate(x.value.astype(np.float64), x.error) for x in operands]
    if function == "cast" and dtype.kind != "f":
        return _truncated(wide[0], dtype)
    exact = call(*(x.value for x in wide))
    error = _inherited_error(function, call, wide, exact)
    if dtype.kind != "f":
        return Estimate(exact, np.where(error == 0, 0, np.inf))
    value = exact.astype(_FLOAT)
    if function not in _NEVER_ROUNDED:
        is_exact = (value == exact) & (error == 0) & (function in _CORRECTLY_ROUNDED)
        error = error + np.where(is_exact, _flushed(exact), _rounding(function, exact, error))
    return _settled(value, error)


def reduced(combine: str, dtype: np.dtype[Any], terms: Estimate, axes: tuple[int, ...]) -> Estimate:
    """For terms whose arrays have their full shape."""
    ufunc, count = getattr(np, combine), math.prod(terms.value.shape[axis] for axis in axes)
    if dtype.kind != "f" or combine in _NEVER_ROUNDED:
        return Estimate(ufunc.reduce(terms.value, axes, dtype), terms.error.max(axes))
    value, sizes = ufunc.reduce(terms.value, axes, np.float64), np.abs(terms.value).astype(np.float64) + terms.error
    reach = ufunc.reduce(sizes, axes)
    if combine == "add":
        return _sum(value, terms.error.sum(axes), reach, count)
    # Whether a partial product overflows or underflows depends on the order.
    is_safe = (np.maximum(sizes, 1).prod(axes) < _GREATEST / 2) & (np.minimum(sizes, 1).prod(axes) > 2 * _TINY)
    return _settled(value.astype(_FLOAT), np.where(is_safe, reach * (1 + count * _ULP) - np.abs(value), np.inf))


def multiplied(left: Estimate, right: Estimate, dtype: np.dtype[Any]) -> Estimate:
    """A batch of matrix products, for factors whose arrays have their full shape."""
    if dtype.kind != "f":
        # Doubles hold sums of small integers exactly, and have BLAS.
        wide = np.float64 if max(left.value.itemsize, right.value.itemsize) <= 2 else np.int64
        sums = (left.value.astype(wide) @ right.value.astype(wide)).astype(np.int64).astype(dtype)
        return Estimate(sums, left.error.max(-1, keepdims=True) + right.error.max(-2, keepdims=True))
    x, y = left.value.astype(np.float64), right.value.astype(np.float64)
    sizes = np.abs(x) @ np.abs(y)
    reach = (np.abs(x) + left.error) @ (np.abs(y) + right.error) if left.error.any() or right.error.any() else sizes
    return _sum(x @ y, np.abs(reach - sizes), reach, x.shape[-1])


def _sum(value: Array, inherited: Array, reach: Array, count: int) -> Estimate:
    """In any order, each term loses at most half an ulp of `reach`, the sum of the terms' magnitudes."""
    error = inherited + (count + 4) * (reach * _ULP / 2 + 2 * _TINY)
    return _settled(value.astype(_FLOAT), np.where(reach < _GREATEST, error, np.inf))


def _flushed(value: Array) -> Array:
    """What is lost if subnormals count as zero."""
    return np.where((size := np.abs(value)) < _TINY, size, 0)


def _total_error(operands: Sequence[Estimate]) -> Array:
    return sum((x.error for x in operands[1:]), operands[0].error)


def _inherited_error(function: str, call: Callable[..., Array], operands: Sequence[Estimate], result: Array) -> Array:
    """How far the operands' errors can move the result. Most functions move furthest at the ends of the ranges."""
    total, first, last = _total_error(operands), operands[0], operands[-1]
    if not total.any() or function in ("add", "subtract", "negative", "absolute", "fabs", "sin", "cos", "cast"):
        return total
    if function in ("equal", "not_equal"):
        return np.where(np.abs(first.value - last.value) > total, 0, total)
    error = np.where(np.isinf(total), np.inf, 0)
    ends = ([x.value - x.error, x.value + x.error] if x.error.any() else [x.value] for x in operands)
    for corner in itertools.product(*ends):
        moved = call(*corner)
        error = np.maximum(error, np.where(moved == result, 0, np.abs(np.subtract(moved, result, dtype=np.float64))))
    if function in _SINGULAR_OPERAND:
        x = operands[_SINGULAR_OPERAND[function]]
        return np.where((np.abs(x.value) <= x.error) & (total > 0), np.inf, error)
    if function == "fmod":
        turns = applied("trunc", _FLOAT, [applied("divide", _FLOAT, operands)])
        return np.where((turns.error > 0) & (total > 0), np.inf, error)
    return error


def _rounding(function: str, value: Array, error: Array) -> Array:
    ulps = 1 if function in _CORRECTLY_ROUNDED else _LIBRARY_ULPS
    relative: Array = (np.abs(value) + error) * (ulps * _ULP)
    return relative + (_NEAR_ZERO if function in _CROSSING_ZERO else 2 * _TINY)


def _settled(value: Array, error: Array) -> Estimate:
    """Nothing is known of a NaN, nor of what may or may not have overflowed."""
    is_known = np.where(error == 0, value == value, np.abs(value) + error <= _GREATEST)
    return Estimate(value, np.where(is_known, error, np.inf))


def _truncated(x: Estimate, dtype: np.dtype[Any]) -> Estimate:
    """C leaves undefined what becomes of a float that the integer type cannot hold."""
    whole, limits = np.trunc(x.value), np.iinfo(dtype)
    is_known = (np.trunc(x.value - x.error) == np.trunc(x.value + x.error)) & (limits.min <= whole)
    return Estimate(whole.astype(dtype), np.where(is_known & (whole < limits.max + 1.0), 0, np.inf))


def _selected(condition: Estimate, chosen: Estimate, otherwise: Estimate) -> Estimate:
    value = np.where(condition.value, chosen.value, otherwise.value)
    error = np.where(condition.value, chosen.error, otherwise.error)
    if not condition.error.any():
        return Estimate(value, error)
    if value.dtype.kind != "f":
        return Estimate(value, error + condition.error)
    either = np.abs(chosen.value - otherwise.value) + chosen.error + otherwise.error
    return _settled(value, np.where(condition.error == 0, error, either))
