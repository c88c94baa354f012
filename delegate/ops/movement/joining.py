"""Ops that put tensors side by side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import normalize_axis, require
from delegate.ops.core.moving import Moving
from delegate.ops.core.options import Activation
from delegate.ops.core.primitives import take
from delegate.ops.quantized.fixed_point import round_half_away, saturate, scale_and_zero_point


@dataclass(frozen=True)
class Concatenation(Moving):
    name = "CONCATENATION"
    options_table = "ConcatenationOptions"
    axis: int = 0
    fused_activation_function: Activation = Activation.NONE

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        if first.rank == 0:
            require(all(part.rank == 0 for part in others), "scalars can be joined only with scalars")
            return (1 + len(others),)
        axis = normalize_axis(self.axis, first.rank)
        before, after = first.shape[:axis], first.shape[axis + 1 :]
        for part in others:
            fits = (part.rank, part.shape[:axis], part.shape[axis + 1 :]) == (first.rank, before, after)
            require(fits, f"shapes {list(first.shape)} and {list(part.shape)} cannot be joined along axis {axis}")
        return (*before, sum(part.shape[axis] for part in (first, *others)), *after)

    def prepare(self, node: Node) -> Evaluator:
        if self.fused_activation_function is not Activation.NONE:
            raise UnsupportedError("a fused activation is not implemented, nor is it in LiteRT")
        join, (output,) = super().prepare(node), node.outputs
        tables = [_rescaling_table(part, output) for part in node.operands]
        if all(table is None for table in tables):
            return join
        return lambda *parts: join(*(x if t is None else take(t, x) for x, t in zip(parts, tables, strict=True)))

    def evaluate(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis) if parts[0].ndim else np.stack(parts)


def _rescaling_table(part: Tensor, output: Tensor) -> Array | None:
    """What each value of a part becomes, if any changes. LiteRT rescales only uint8, and refuses to rescale int8."""
    if part.type not in (TensorType.UINT8, TensorType.INT8) or part.quantization is None or output.quantization is None:
        return None
    (scale, zero_point), (new_scale, new_zero_point) = scale_and_zero_point(part), scale_and_zero_point(output)
    if (scale, zero_point) == (new_scale, new_zero_point):
        return None
    require(part.type is TensorType.UINT8, f"{part.name!r} must be quantized as the output is")
    ratio = scale * (np.float32(1) / new_scale)
    values = np.arange(256, dtype=np.float32) * ratio + np.float32(-zero_point) * ratio
    return np.asarray(saturate(round_half_away(values) + new_zero_point, np.uint8))


@dataclass(frozen=True)
class Pack(Moving):
    name = "PACK"
    options_table = "PackOptions"
    values_count: int = 0
    axis: int = 0

    def shape(self, first: Tensor, *others: Tensor) -> Shape:
        require(all(part.shape == first.shape for part in others), "the inputs must all have one shape")
        axis = normalize_axis(self.axis, first.rank + 1)
        return (*first.shape[:axis], 1 + len(others), *first.shape[axis:])

    def evaluate(self, *parts: Array) -> Array:
        return np.stack(parts, self.axis)
