"""Depthwise convolutions of bytes on dot products: the values under several taps share a word.

Words run down the window. Neighbouring outputs then use the same words, and a kernel puts each together only once.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from delegate.compiler.instructions import DOT_BYTES, DOT_SHORTS, FACTORS, PLACE_BYTE
from delegate.compiler.ir.expressions import Call, Expr, Literal, load_as
from delegate.compiler.ir.views import View
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Array, Shape

_INT = np.dtype(np.int32)


class _Groups(NamedTuple):
    """Taps along one axis, in groups that begin `step` apart. Where two overlap, the later has weights of zero."""

    number: int
    size: int
    step: int


def tap_function(target: Target, image: Any, weights: Any, dtype: Any) -> str | None:
    """The dot product that suits, if any does. Weights have the axes (*taps, channel)."""
    if dtype != _INT or image.itemsize != 1 or isinstance(weights, Value) or not weights.size:
        return None
    if not target.has(PLACE_BYTE) or max(weights.shape[:-1]) == 1:
        return None
    for function in (DOT_BYTES, DOT_SHORTS):
        limits = np.iinfo(FACTORS[function][1])
        if target.has(function) and limits.min <= weights.min() and weights.max() <= limits.max:
            return function
    return None


def packed_products(trace: Trace, function: str, patches: View, weights: Array) -> tuple[Shape, Expr]:
    """The extent and the operand of a sum over the taps, which are the last axes of `patches`, a view of uint8."""
    weights, taps = weights.astype(FACTORS[function][1]), weights.shape[:-1]
    axis = taps.index(max(taps))
    groups, along = _groups(taps[axis], 4 // weights.itemsize), len(patches.shape) - len(taps) + axis
    axes, stride = patches.axes(), patches.strides[along]
    axes[along] = groups.number, groups.step * stride
    members = [patches.part(along, member, 1).restrided(axes) for member in range(groups.size)]
    placed = [_placed(view, member * weights.itemsize) for member, view in enumerate(members)]
    words = functools.reduce(lambda *both: Call(_INT, both, function="bitwise_or"), placed)
    factor = trace.view(np.moveaxis(_weight_words(weights, axis, groups), -1, 0)).broadcast_to(members[0].shape)
    return members[0].shape[-len(taps) :], Call(_INT, (words, load_as(factor, _INT)), function=function)


def _groups(taps: int, most: int) -> _Groups:
    """The fewest, and of those the smallest."""
    sizes = range(1, min(taps, most) + 1)
    return min(
        _Groups((taps - size) // step + 1, size, step)
        for size in sizes
        for step in range(1, size + 1)
        if (taps - size) % step == 0
    )


def _placed(view: View, byte: int) -> Expr:
    value = load_as(view, _INT)
    return Call(_INT, (value, Literal(_INT, value=8 * byte)), function=PLACE_BYTE) if byte else value


def _weight_words(weights: Array, axis: int, groups: _Groups) -> Array:
    taps = np.moveaxis(weights, axis, -1)
    members = np.zeros((*taps.shape[:-1], groups.number, 4 // weights.itemsize), weights.dtype)
    for group in range(groups.number):
        start, overlap = group * groups.step, groups.size - groups.step if group else 0
        members[..., group, overlap : groups.size] = taps[..., start + overlap : start + groups.size]
    return np.ascontiguousarray(np.moveaxis(members.view(_INT)[..., 0], -1, axis))
