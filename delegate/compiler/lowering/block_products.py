"""Products with weights of a few bits, or with a scale for each block, which stay packed on the device."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from delegate.compiler.instructions import DOT_CODES, FEWEST_LANES
from delegate.compiler.ir.expressions import Accumulator
from delegate.compiler.ir.steps import BLOCK, Blocks, Contraction
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, handles
from delegate.graph import Array
from delegate.ops.core import primitives

_FLOAT = np.dtype(np.float32)


@handles(primitives.block_matmul)
def _block_matmul(trace: Trace, x: Any, weights: Array, scales: Array | None) -> Any:
    (depth, columns), bits = weights.shape, _bits(weights)
    size = depth if scales is None else depth // len(scales)
    if (bits == 8 and scales is None) or size % (32 // bits) or columns < FEWEST_LANES or not x.size:
        return inspect.unwrap(primitives.block_matmul)(x, weights, scales)
    in_bytes = x.dtype == np.int8 and bits < 8 and size % BLOCK == 0 and trace.target.has(DOT_CODES)
    left, sums = primitives.once(_left_factor, x, in_bytes)
    blocks = Blocks(bits, None if scales is None else View.of(_narrowest(scales)[np.newaxis]), sums)
    core = Contraction(left, trace.view(weights[np.newaxis]), _FLOAT, blocks=blocks)
    return trace.store(trace.allocate(_FLOAT, (1, x.shape[0], columns)), Accumulator(_FLOAT), core)[0]


def _bits(weights: Array) -> int:
    reach = max(-int(weights.min(initial=0)), int(weights.max(initial=0)) + 1)
    return next(bits for bits in (2, 4, 8) if reach <= 1 << bits - 1)


def _narrowest(scales: Array) -> Array:
    """Files hold scales as halves, and as floats they would be a fifth of the traffic."""
    halves = scales.astype(np.float16)
    return halves if np.array_equal(halves, scales) else scales


def _left_factor(x: Any, in_bytes: bool) -> tuple[View, View | None]:
    """With a group of one, and with the sum of each block if it stays bytes."""
    if x.view.strides[-1] != 1 or not (in_bytes or x.dtype == _FLOAT):
        x = x.trace.copy(x, x.trace.allocate(x.dtype if in_bytes else _FLOAT, x.shape))
    sums = x.reshape(1, x.shape[0], -1, BLOCK).sum(axis=-1, dtype=np.int32).view if in_bytes else None
    return x[np.newaxis].view, sums
