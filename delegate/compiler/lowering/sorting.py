"""The largest values of each row, found by a tournament with no branch and no scatter.

Values meet in groups, whose winners meet in groups again, until few are left. Those are ranked by comparing all pairs.
The best k of a round all lie in the groups of the best k of the next round, so the way back ranks only those groups.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.lowering.tracing import Trace, handles, refuse
from delegate.ops.core import primitives
from delegate.ops.core.sized import as_scalar, positions
from delegate.sizes import bound_of, estimate, is_zero, maximum

_PAIRS_PER_ROUND = 128**2
"""Comparisons that cost about as much as the kernels of one more round do to start."""
_LEAST_RANKED = 16
_MOST_COUNT = 512
"""The work grows with its square. Here a round takes about 0.1 ms on one core, which still repays a partition."""


class _Entries(NamedTuple):
    """Two matrices. Of equal values, the one with the lower seed wins, and no two in a row have the same seed."""

    values: Any
    seeds: Any

    def winners(self, group: int) -> _Entries:
        """A group's members lie far apart, so that neighbouring groups fill a vector."""
        values, seeds = (x.reshape(x.shape[0], group, -1) for x in self)
        best = np.fmax.reduce(values, 1, keepdims=True)
        return _Entries(best[:, 0], np.where(values == best, seeds, np.iinfo(np.int32).max).min(1))

    def best(self, columns: Any, count: int) -> Any:
        """The first `count` of the `columns` that these entries came from, in order of rank."""
        (own, own_seeds), (other, other_seeds) = (x[:, np.newaxis] for x in self), (x[..., np.newaxis] for x in self)
        ranks = ((other > own) | ((other == own) & (other_seeds < own_seeds))).sum(1, np.int32)
        is_placed = ranks[..., np.newaxis] == np.arange(count, dtype=np.int32)
        return np.where(is_placed, columns[..., np.newaxis], 0).max(1)


@handles(primitives.largest)
def _largest(trace: Trace, x: Any, count: int) -> Any:
    rows, length = x.shape
    if count > _MOST_COUNT:
        refuse(f"quick way to sort more than {_MOST_COUNT} values")
    if not rows * count:
        return np.zeros((rows, count), np.int32)
    group = max(2, max(math.isqrt(_PAIRS_PER_ROUND // estimate(rows)), _LEAST_RANKED) // count)
    longest = bound_of(length)
    rounds = next(number for number in range(longest) if longest <= count * group ** (number + 1))
    finalists = maximum(-(-length // group**rounds), count)
    levels = [_seeded(x, finalists * group**rounds)]
    for _ in range(rounds):
        levels.append(levels[-1].winners(group))
    columns = levels.pop().best(positions(finalists, np.int32), count)
    for level in reversed(levels):
        offsets = np.arange(group, dtype=np.int32) * as_scalar(level.values.shape[1] // group, np.int32)
        members = (columns[:, np.newaxis] + offsets[:, np.newaxis]).reshape(rows, -1)
        columns = _Entries(*(np.take_along_axis(each, members, -1) for each in level)).best(members, count)
    return columns


def _seeded(x: Any, length: int) -> _Entries:
    """The rows, filled up to `length` with entries that lose. A NaN loses to all but those."""
    is_float = x.dtype.kind == "f"
    filling = np.nan if is_float else np.iinfo(x.dtype).min
    x = x if is_zero(spare := length - x.shape[1]) else primitives.pad(x, [(0, 0), (0, spare)], filling)
    seeds = positions(length, np.int32)
    if is_float:
        return _Entries(np.where(np.isnan(x), -np.inf, x), np.where(np.isnan(x), seeds + length, seeds))
    return _Entries(x, np.broadcast_to(x.trace.value(seeds), x.shape))


@handles(np.take_along_axis)
def _take_along_axis(trace: Trace, x: Any, indices: Any, axis: int) -> Any:
    if axis != -1 or x.shape[:-1] != indices.shape[:-1]:
        refuse("gather along this axis")
    starts = positions(math.prod(x.shape[:-1]), np.int32).reshape(*x.shape[:-1], 1) * as_scalar(x.shape[-1], np.int32)
    return primitives.take(x.reshape(x.size), indices + starts)
