"""Combining the elements of symbolic arrays along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.compiler.ir.expressions import Accumulator, Expr, Literal
from delegate.compiler.ir.steps import Reduction
from delegate.compiler.ir.transforms import split_sums
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value, device_type, handles, memory_order, refuse
from delegate.graph import Shape
from delegate.ops.core import primitives
from delegate.ops.core.base import normalize_axis
from delegate.ops.core.sized import as_scalar, positions
from delegate.sizes import bound_of, estimate, known_factor, maximum

_FORMULAS = {"logical_and": "bitwise_and", "logical_or": "bitwise_or"}
_FORMULAS |= {name: name for name in ("add", "multiply", "maximum", "minimum", "fmax", "fmin")}
# From this length on, a few long sums are cut into many short ones: every worker gets a share, and less is rounded off.
_LEAST_SPLIT_LENGTH = 1024
_MOST_SPLIT_RESULTS = 4096


def reduction(
    trace: Trace, into: View, combine: np.ufunc, initial: Any, extent: Shape, operand: Expr, parts: int = 1
) -> Value:
    """`operand` is indexed by the axes of `into` and then those of `extent`, which is summed in `parts`."""
    if combine.__name__ not in _FORMULAS:
        refuse(f"reduction by {combine.__name__}")
    start = Literal(into.dtype, value=_neutral(combine, into.dtype))
    initial = start.value if initial is None else initial
    if 0 in extent:
        return trace.copy(initial, into)
    result = trace.store(into, Accumulator(into.dtype), Reduction(_FORMULAS[combine.__name__], start, extent, operand))
    if parts > 1 and into.size:
        trace.steps[-1:] = split_sums(trace.steps[-1], parts)
    combined: Value = result if initial == start.value else combine(result, into.dtype.type(initial))
    return combined


def _neutral(combine: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if combine.identity is not None:
        return dtype.type(combine.identity).item()
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    low, high = (limits.min, limits.max) if limits else (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
    return low if combine in (np.maximum, np.fmax) else high


@handles("reduce")
def _reduce(
    trace: Trace,
    combine: np.ufunc,
    x: Value,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Value:
    axes = range(x.ndim) if axis is None else {normalize_axis(each, x.ndim) for each in np.ravel(axis).tolist()}
    x = x.astype(device_type(combine.reduce(np.ones(1, x.dtype), dtype=dtype).dtype))
    kept = [other for other in range(x.ndim) if other not in axes]
    grouped = x.view.restrided(x.view.axes(kept) + x.view.runs(each for each in x.view.order if each in axes))
    shape, extent = grouped.shape[: len(kept)], grouped.shape[len(kept) :]
    order = memory_order(shape, [Value(trace, grouped.restrided(grouped.axes(range(len(kept)))))])
    into, operand = trace.allocate(x.dtype, shape, order), trace.expr(Value(trace, grouped), grouped.shape)
    result = reduction(trace, into, combine, initial, extent, operand, _parts(shape, extent))
    kept_shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return result.reshape(kept_shape) if keepdims else result


def _parts(shape: Shape, extent: Shape) -> int:
    """Into how many partial results to cut each one: about the root of its length, as in pairwise summation."""
    length = estimate(math.prod(extent))
    if length < _LEAST_SPLIT_LENGTH or estimate(math.prod(shape)) > _MOST_SPLIT_RESULTS:
        return 1
    factor = known_factor(extent[0])
    return max(count for count in range(1, min(math.isqrt(length) // 2, factor) + 1) if factor % count == 0)


def _reduces_like(function: Any, combine: np.ufunc) -> None:
    def handler(trace: Trace, x: Value, axis: Any = None, *arguments: Any, **keywords: Any) -> Value:
        return _reduce(trace, combine, x, axis, *arguments, **keywords)

    handles(function)(handler)


def _finds_like(function: Any, combine: np.ufunc) -> None:
    def handler(trace: Trace, x: Any, axis: int, keepdims: bool = False) -> Any:
        axis = normalize_axis(axis, x.ndim)
        places = positions(x.shape[axis], np.int32).reshape(-1, *[1] * (x.ndim - axis - 1))
        is_best = (x == combine.reduce(x, axis, keepdims=True)) | (x != x)
        return (
            np.where(is_best, places, as_scalar(x.shape[axis], np.int32)).min(axis, keepdims=keepdims).astype(np.intp)
        )

    handles(function)(handler)


_reduces_like(np.sum, np.add)
_reduces_like(np.prod, np.multiply)
_reduces_like(np.max, np.maximum)
_reduces_like(np.min, np.minimum)
_reduces_like(np.any, np.logical_or)
_reduces_like(np.all, np.logical_and)
_finds_like(np.argmax, np.maximum)
_finds_like(np.argmin, np.minimum)


@handles(np.cumsum)
def _cumulative_sum(trace: Trace, x: Any, axis: int, dtype: Any = None) -> Any:
    """Each round adds the sums from twice as far back as the one before."""
    sums = np.moveaxis(x.astype(np.cumsum(np.ones(1, x.dtype), dtype=dtype).dtype), axis, 0)
    length = sums.shape[0]
    for distance in (1 << power for power in range(max(bound_of(length) - 1, 0).bit_length())):
        earlier = sums[: maximum(length - distance, 0)]
        sums = sums + primitives.pad(earlier, [(length - earlier.shape[0], 0), *[(0, 0)] * (x.ndim - 1)], 0)
    return np.moveaxis(sums, 0, axis)
