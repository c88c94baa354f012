"""Ufuncs on symbolic arrays, with NumPy's types and NumPy's results."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from delegate.compiler.codegen.formulas import has_formula
from delegate.compiler.ir.expressions import Call, Expr, Literal
from delegate.compiler.lowering.complex_values import Complex
from delegate.compiler.lowering.tracing import Trace, Value, device_type, handles, memory_order, refuse
from delegate.ops.core import primitives
from delegate.sizes import Size, broadcast_shapes


def apply(trace: Trace, function: str, operands: list[Any], types: list[np.dtype[Any]], result: Any) -> Value:
    """One step that converts each operand to its type and applies a formula."""
    shape = broadcast_shapes(*(getattr(x, "shape", ()) for x in operands))
    exprs = tuple(_typed(trace, x, device_type(dtype), shape) for x, dtype in zip(operands, types, strict=True))
    view = trace.allocate(result, shape, memory_order(shape, operands))
    return trace.store(view, exprs[0] if function == "cast" else Call(view.dtype, exprs, function=function))


def _typed(trace: Trace, x: Any, dtype: np.dtype[Any], shape: Any) -> Expr:
    if type(x) is int and dtype.kind != "f":
        return Literal(dtype, value=x)
    # A factor stays narrow in memory, so that the compiler sees a widening multiplication.
    if not isinstance(x, Value) and not (dtype == np.int64 and np.size(x) > 1 and x.dtype == np.int32):
        return trace.expr(np.asarray(x).astype(dtype, copy=False), shape)
    expr = trace.expr(x, shape)
    return expr if x.dtype == dtype else Call(dtype, (expr,), function="cast")


@handles("astype")
def _astype(trace: Trace, x: Value, dtype: Any) -> Value:
    if dtype == np.complex64:
        return Complex.from_real(x)
    return x.copy() if x.dtype == dtype else apply(trace, "cast", [x], [np.dtype(dtype)], dtype)


@handles("__call__")
def _call(trace: Trace, ufunc: np.ufunc, *operands: Any, dtype: Any = None, casting: Any = "same_kind") -> Any:
    # Like Python's ints, open sizes do not widen a float.
    size_type = np.float32 if any(getattr(x, "dtype", None) == np.float32 for x in operands) else np.int32
    operands = tuple(trace.scalar(x).astype(size_type) if isinstance(x, Size) else x for x in operands)
    kinds = [_kind(x) for x in operands]
    signature = (None,) * ufunc.nin + (dtype and np.dtype(dtype),)
    *types, result = ufunc.resolve_dtypes((*kinds, None), signature=signature, casting=casting)
    if rule := _COMPOSED.get((ufunc, types[0].kind)) or _COMPOSED.get((ufunc, None)):
        return rule(trace, *(_converted(x, dtype) for x, dtype in zip(operands, types, strict=True)))
    if not has_formula(ufunc.__name__, types[0]):
        refuse(f"{ufunc.__name__} of {types[0].name} values")
    return apply(trace, ufunc.__name__, list(operands), types, result)


def _kind(x: Any) -> Any:
    """Python's numbers take the type of the other operand."""
    return type(x) if type(x) in (int, float) else x.dtype if isinstance(x, Value) else np.asarray(x).dtype


def _converted(x: Any, dtype: np.dtype[Any]) -> Any:
    return x.astype(dtype) if isinstance(x, Value) else np.asarray(x).astype(dtype)


@handles(np.where)
def _where(trace: Trace, condition: Any, chosen: Any, otherwise: Any) -> Value:
    dtype = np.add.resolve_dtypes((_kind(chosen), _kind(otherwise), None))[2]
    return apply(trace, "where", [condition, chosen, otherwise], [np.dtype(bool), dtype, dtype], dtype)


@handles(np.clip)
def _clip(trace: Trace, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@handles(primitives.polynomial)
def _polynomial(trace: Trace, x: Value, coefficients: Sequence[float]) -> Any:
    total: Any = x.dtype.type(coefficients[0])
    for coefficient in coefficients[1:]:
        total = _same(trace, "multiply_add", total, x, x.dtype.type(coefficient))
    return total


@handles(primitives.exponential)
def _exponential(trace: Trace, x: Any, rate: float) -> Any:
    greatest = float(np.finfo(np.float32).max)
    return np.exp2(x * np.float32(np.clip(rate / math.log(2), -greatest, greatest)))


def _same(trace: Trace, function: str, *operands: Any) -> Any:
    dtype = operands[0].dtype
    return apply(trace, function, list(operands), [dtype] * len(operands), dtype)


def _truncated_quotient(trace: Trace, x: Any, y: Any) -> Any:
    """Division by 0 gives 0, as in NumPy. Neither it nor an overflow reaches the processor, which would trap."""
    traps = (y == 0) | (y.astype(np.int64) == -1)
    if not isinstance(traps, Value) and not traps.any():
        return _same(trace, "quotient", x, y)
    quotient = _same(trace, "quotient", x, np.where(traps, y.dtype.type(1), y))
    return np.where(traps, x * y, quotient)


def _truncated_remainder(trace: Trace, x: Any, y: Any) -> Any:
    return np.where(y == 0, y, x - _truncated_quotient(trace, x, y) * y)


def _overshoots(remainder: Any, y: Any) -> Any:
    return (remainder != 0) & ((remainder < 0) != (y < 0))


def _remainder(trace: Trace, x: Any, y: Any) -> Any:
    remainder = np.fmod(x, y)
    return np.where(_overshoots(remainder, y), remainder + y, remainder)


def _floor_quotient(trace: Trace, x: Any, y: Any) -> Any:
    if x.dtype.kind == "f":
        return np.where(y == 0, x / y, np.rint((x - x % y) / y))
    return _truncated_quotient(trace, x, y) - _overshoots(np.fmod(x, y), y).astype(x.dtype)


def _shift(function: str) -> Callable[..., Any]:
    def shift(trace: Trace, x: Any, count: Any) -> Any:
        # OpenCL takes the count modulo the width, where NumPy shifts everything out.
        within = (count >= 0) & (count < 8 * x.dtype.itemsize)
        shifted = _same(trace, function, x, count)
        if not isinstance(within, Value) and within.all():
            return shifted
        keeps_sign = function == "right_shift" and x.dtype.kind == "i"
        return np.where(within, shifted, x >> (8 * x.dtype.itemsize - 1) if keeps_sign else x.dtype.type(0))

    return shift


def _sign(trace: Trace, x: Any) -> Any:
    return np.where(x > 0, 1, np.where(x < 0, x.dtype.type(-1 if x.dtype.kind != "u" else 0), x))


def _logical(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda trace, *operands: ufunc(*(x.astype(bool) for x in operands))


_COMPOSED: dict[tuple[np.ufunc, str | None], Callable[..., Any]] = {
    (np.fmod, "i"): _truncated_remainder,
    (np.fmod, "u"): _truncated_remainder,
    (np.remainder, None): _remainder,
    (np.floor_divide, None): _floor_quotient,
    (np.left_shift, None): _shift("left_shift"),
    (np.right_shift, None): _shift("right_shift"),
    (np.sign, None): _sign,
    (np.positive, None): lambda trace, x: x,
    (np.square, None): lambda trace, x: x * x,
    (np.reciprocal, "f"): lambda trace, x: 1 / x,
    (np.logical_and, None): _logical(np.bitwise_and),
    (np.logical_or, None): _logical(np.bitwise_or),
    (np.logical_xor, None): _logical(np.bitwise_xor),
    (np.logical_not, None): _logical(np.invert),
}
"""Ufuncs that are stated in exprs of others, by the kind of their operands where that matters."""
