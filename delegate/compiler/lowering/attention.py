"""Attention as one step, and the small ones around it: finding what its mask hides, and joining its splits."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from delegate.compiler.ir.expressions import Accumulator
from delegate.compiler.ir.steps import KEY_BLOCK, Attention
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Shape
from delegate.ops.core.primitives import once, pad
from delegate.ops.core.sized import spread
from delegate.sizes import estimate, is_zero

Masking: TypeAlias = tuple[Any, Shape, tuple[float, bool] | None]
"""A mask, the shape to which it is broadcast, and for a boolean one the hidden score and the value that hides."""

_HIDING_GAP = np.float32(9e8)
"""A key whose bias lies this far below the greatest of its row gets a weight of zero, unless scores differ as much."""
_TASKS_PER_WORKER = 2


def attend(queries: Any, keys: Any, values: Any, masking: Masking | None, scale: float, beta: float) -> Any:
    """The three have the axes (*batch, position, channel), with the same batch."""
    trace: Trace = next(x.trace for x in (queries, keys, values) if isinstance(x, Value))
    *batch, rows, _ = queries.shape
    scores, channels = (*batch, rows, keys.shape[-2]), values.shape[-1]
    bias, is_visible = once(_bias_and_visibility, masking[0], *masking[1:], scores) if masking else (None, None)
    if bias is not None and trace.target.traits.vectorises_attention_rows and estimate(rows) >= trace.target.lanes:
        bias = once(_with_rows_innermost, trace.value(bias))
    if trace.target.traits.vectorises_attention_rows and estimate(2 * rows) >= estimate(scores[-1]):
        keys, values = (_with_heads_apart(trace.value(x)) for x in (keys, values))
    core = Attention(
        trace.view(queries),
        trace.view(keys),
        trace.view(values),
        None if bias is None else trace.view(bias),
        None if is_visible is None else trace.view(is_visible),
        _splits(trace.target, scores),
        trace.target.traits.attention_span,
        scale,
        beta,
        bias_replaces=bool(masking and masking[2]),
    )
    parts: View = trace.allocate(core.dtype, (*batch, core.splits, rows, channels + 2))
    return _joined(trace.store(parts, Accumulator(core.dtype), core), np.float32(beta))


def _with_rows_innermost(bias: Any) -> Any:
    if bias.view.strides[-2] in (0, 1):
        return bias
    distinct = _distinct(bias).swapaxes(-1, -2)
    copy = bias.trace.copy(distinct, bias.trace.allocate(bias.dtype, distinct.shape))
    return np.broadcast_to(copy.swapaxes(-1, -2), bias.shape)


def _with_heads_apart(x: Any) -> Any:
    """Where heads are interleaved, the keys of one fall into a few sets of a CPU's caches, and evict one another."""
    *_, step, channel_step = x.view.strides
    if channel_step != 1 or estimate(step) <= x.shape[-1]:
        return x
    distinct = _distinct(x)
    return np.broadcast_to(x.trace.copy(distinct, x.trace.allocate(x.dtype, distinct.shape)), x.shape)


def _distinct(x: Any) -> Any:
    """Without its broadcasting."""
    return x[tuple(slice(1 if stride == 0 else None) for stride in _strides(x))]


def _strides(x: Any) -> tuple[int, ...]:
    return x.view.strides if isinstance(x, Value) else tuple(x.strides)


def _splits(target: Target, scores: Shape) -> int:
    """One token has too few rows to keep every worker busy, so they share its keys."""
    *batch, rows, keys = map(estimate, scores)
    tasks = math.prod(batch) * -(-rows // target.traits.attention_rows)
    if target.workers == 1 or tasks >= _TASKS_PER_WORKER * target.workers:
        return 1
    return min(target.workers // math.gcd(target.workers, tasks), -(-keys // target.traits.attention_span))


def _joined(parts: Any, beta: np.float32) -> Any:
    sums, peaks, totals = parts[..., :-2], parts[..., -2:-1], parts[..., -1:]
    if parts.shape[-3] == 1:
        return (sums / totals)[..., 0, :, :]
    shares = np.exp((peaks - peaks.max(axis=-3, keepdims=True)) * beta)
    return (sums * shares).sum(axis=-3) / (totals * shares).sum(axis=-3)


def _bias_and_visibility(mask: Any, shape: Shape, hidden: tuple[float, bool] | None, scores: Shape) -> tuple[Any, Any]:
    """Every layer of a model has the same mask, so these are made once."""
    if hidden:
        kept, gone = np.float32(0), np.float32(hidden[0])
        mask = np.where(mask, gone, kept) if hidden[1] else np.where(mask, kept, gone)
    bias = spread(mask, shape).reshape(scores)
    if estimate(scores[-1]) <= KEY_BLOCK or _strides(bias)[-1] == 0:
        return bias, None
    distinct = _distinct(bias)
    if not is_zero(spare := -scores[-1] % KEY_BLOCK):
        distinct = pad(distinct, [*[(0, 0)] * (len(scores) - 1), (0, spare)], -np.inf)
    peaks = distinct.reshape(*distinct.shape[:-1], -1, KEY_BLOCK).max(axis=-1)
    # Written so that a row with a NaN, or with nothing but minus infinity, skips nothing.
    gaps = np.maximum(peaks, np.finfo(np.float32).min) - peaks.max(axis=-1, keepdims=True)
    return bias, np.broadcast_to(~(gaps < -_HIDING_GAP), (*scores[:-1], peaks.shape[-1]))
