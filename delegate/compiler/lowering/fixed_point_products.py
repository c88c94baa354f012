"""Under `precision="float16"`, float layers as products of 16-bit integers, which x86 multiplies twice as fast.

Each row of the input and each column of the weights is scaled to a fixed Euclidean norm. By the Cauchy-Schwarz
inequality no sum then leaves 32 bits, and a value keeps about as many digits as a half has. bfloat16 is no quicker, and
has an eighth of that precision.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.compiler.instructions import DOT_SHORTS
from delegate.compiler.ir.expressions import Accumulator
from delegate.compiler.ir.steps import Contraction
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.graph import Array
from delegate.sizes import estimate

_LAYERS = frozenset({"CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"})
_LEAST_ROWS, _LEAST_DEPTH, _LEAST_COLUMNS = 16, 64, 96
"""That repay two more passes over the input."""
_MOST_DEPTH = 8192
"""Each value gets a smaller share of the norm as the depth grows. Here it has 9 bits."""
_MOST_VALUES = 2**26
"""Of the left factor. Each window of a convolution is written out, since it has a scale of its own."""
_ROW_NORM, _COLUMN_NORM = 32700, 65400
"""Rounding adds at most half the root of the depth to each, and their product still fits."""
_LEAST_NORM = np.float32(2.0**-50)
"""Far enough above the values whose squares underflow for those not to count."""
_LEAST_TYPICAL = 1 / 8
"""The median size of a column's weights, over their root mean square."""


def fixed_point_product(trace: Trace, into: View, left: View, right: Any) -> Value | None:
    """The axes are those of a Contraction. None if the product should stay in floats."""
    if not (_is_allowed(trace) and _pays(into, left, right) and np.isfinite(right).all()):
        return None
    # An input that is large and has small weights, as after folding a batch norm, must not take the others' digits.
    gains = np.sqrt(np.square(right, dtype=np.float64).mean(axis=2, keepdims=True))
    balanced = right / np.where(gains > 0, gains, 1)
    if not gains.any() or not _is_dense(balanced[:, gains.any(axis=(0, 2))]):
        return None
    codes, column_scales = _columns(balanced)
    gains, column_scales = gains / gains.max(), column_scales * gains.max() / _ROW_NORM
    steps, norms = _rows(trace, left, len(into.shape) - 1, gains.astype(np.float32))
    core = Contraction(steps.view, trace.view(codes), np.dtype(np.int32))
    sums: Any = trace.store(trace.allocate(core.dtype, into.shape, into.order), Accumulator(core.dtype), core)
    column_scales = column_scales.astype(np.float32).reshape(len(right), *[1] * (len(into.shape) - 2), -1)
    return trace.copy(sums.astype(np.float32) * norms * column_scales, into)


def _is_allowed(trace: Trace) -> bool:
    """A decoder's weights serve single tokens too, and must not be held twice."""
    target, is_layer = trace.target, all(node.op.name in _LAYERS for node in trace.nodes)
    return target.precision == "float16" and target.has(DOT_SHORTS) and is_layer and not trace.has_state


def _pays(into: View, left: View, right: Any) -> bool:
    if isinstance(right, Value) or into.dtype != np.float32 or right.dtype != np.float32:
        return False
    rows, (_, depth, columns) = estimate(math.prod(into.shape[1:-1])), right.shape
    is_large = rows >= _LEAST_ROWS and depth >= _LEAST_DEPTH and columns >= _LEAST_COLUMNS
    return is_large and depth <= _MOST_DEPTH and estimate(left.size) <= _MOST_VALUES


def _is_dense(weights: Array) -> bool:
    """A column that heeds only a few inputs, as in a bank of filters, would get the rounding errors of all the rest."""
    sizes = np.abs(weights)
    typical = sizes >= _LEAST_TYPICAL * np.sqrt(np.square(sizes).mean(axis=1, keepdims=True))
    return bool((typical.mean(axis=1) >= 0.5).all())


def _columns(weights: Array) -> tuple[Array, Array]:
    """As integers, and the scale of each."""
    norms, peaks = np.linalg.norm(weights, axis=1, keepdims=True), np.abs(weights).max(axis=1, keepdims=True)
    scales = np.maximum(norms / _COLUMN_NORM, peaks / np.iinfo(np.int16).max)
    return np.rint(weights / np.where(scales > 0, scales, 1)).astype(np.int16), scales


def _rows(trace: Trace, left: View, rank: int, gains: Array) -> tuple[Any, Any]:
    """As integers, and their norms. The first `rank` axes are not the depth. A NaN in a row makes its norm NaN."""
    x: Any = Value(trace, left)
    gains = gains.reshape(len(gains), *[1] * (rank - 1), *left.shape[rank:])
    # With two readers, one product of `x` and `gains` would be stored.
    norms = np.maximum(np.sqrt(np.square(x * gains).sum(tuple(range(rank, x.ndim)), keepdims=True)), _LEAST_NORM)
    rounded = np.rint(x * gains * (_ROW_NORM / norms)).astype(np.int16)
    steps = trace.copy(rounded, trace.allocate(np.int16, left.shape))
    return steps, norms.reshape(*left.shape[:rank], 1)
