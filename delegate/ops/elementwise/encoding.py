"""Quantizing and dequantizing: ops that change how values are stored."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Evaluator, Node, Quantization, Shape, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.ops.core.base import FLOAT, KnownOp, require, require_types
from delegate.ops.core.primitives import in_blocks
from delegate.ops.core.storage import as_type, plain_values, reader
from delegate.ops.quantized.blockwise import Runs, has_block_shape
from delegate.ops.quantized.fixed_point import (
    QUANTIZED,
    Rescaler,
    quantize_multiplier,
    round_half_away,
    saturate,
    scale_and_zero_point,
)


class Recoding(KnownOp):
    def shape(self, x: Tensor) -> Shape:
        return x.shape


class Quantize(Recoding):
    name = "QUANTIZE"

    def prepare(self, node: Node) -> Evaluator:
        (source,), (target,) = node.operands, node.outputs
        if source.type is not TensorType.FLOAT32:
            return _requantizer(source, target)
        require_types([target], QUANTIZED)
        scales, zero_points = _broadcast_quantization(target)
        return lambda x: saturate(round_half_away(x / scales) + zero_points, target.type.dtype)


class Dequantize(Recoding):
    name = "DEQUANTIZE"

    def prepare(self, node: Node) -> Evaluator:
        (source,) = node.operands
        require_types(node.outputs, FLOAT)
        require_types([source], QUANTIZED | {TensorType.FLOAT16, *PACKED_BITS})
        if source.type is TensorType.FLOAT16:
            return lambda x: x.astype(np.float32)
        if has_block_shape(source):
            return reader(source, Runs.of(source).dequantize)
        scales, zero_points = _broadcast_quantization(source)
        return reader(source, lambda x: (x.astype(np.float32) - zero_points) * scales)


@dataclass(frozen=True)
class FakeQuant(Recoding):
    """Rounds floats to the values that `num_bits` can hold in a range, which is nudged so that zero is one of them."""

    name = "FAKE_QUANT"
    options_table = "FakeQuantOptions"
    min: float = 0.0
    max: float = 0.0
    num_bits: int = 0
    narrow_range: bool = False

    def prepare(self, node: Node) -> Evaluator:
        require_types([*node.operands, *node.outputs], FLOAT)
        require(self.min < self.max, f"its range of {self.min} to {self.max} is empty")
        require(2 <= self.num_bits <= 16, f"num_bits must be from 2 to 16, but is {self.num_bits}")
        steps = np.float32(2**self.num_bits - 1 - self.narrow_range)
        scale = (np.float32(self.max) - np.float32(self.min)) / steps
        zero_point = np.float32(np.clip(round_half_away(-np.float32(self.min) / scale), 0, steps))
        low, high, inverse = -zero_point * scale, (steps - zero_point) * scale, np.float32(1) / scale
        return lambda x: round_half_away((np.clip(x, low, high) - low) * inverse) * scale + low


class Densify(Recoding):
    name = "DENSIFY"

    def prepare(self, node: Node) -> Evaluator:
        (x,) = node.operands
        require(x.sparsity is not None and x.is_constant, "the input must be a sparse constant")
        return lambda _: plain_values(x)


def _requantizer(source: Tensor, target: Tensor) -> Evaluator:
    for tensor in (source, target):
        require_types([tensor], QUANTIZED | {TensorType.INT32})
    (scale, zero_point), (new_scale, new_zero_point) = scale_and_zero_point(source), scale_and_zero_point(target)
    dtype = target.type.dtype
    offset = np.iinfo(dtype).min - np.iinfo(source.type.dtype).min
    if scale == new_scale and source.type.dtype.itemsize == dtype.itemsize and new_zero_point - zero_point == offset:
        # Between int8 and uint8, as at the ends of most models, nothing can round or overflow.
        return lambda x: (x.astype(np.int16) + offset).astype(dtype) if offset else x
    rescaler = Rescaler(quantize_multiplier(float(scale) / float(new_scale)), False, -zero_point, new_zero_point)
    return lambda x: in_blocks(lambda part: saturate(rescaler(as_type(part, np.int32)), dtype), x)


def _broadcast_quantization(tensor: Tensor) -> tuple[Any, Any]:
    """Scales and zero points in float32, shaped to broadcast against the tensor."""
    found = tensor.quantization
    if not isinstance(found, Quantization) or found.scales.size == 1:
        scale, zero_point = scale_and_zero_point(tensor)
        return scale, np.float32(zero_point)
    fits = 0 <= found.axis < tensor.rank and found.scales.size == tensor.shape[found.axis]
    require(fits, f"{tensor.name!r} has {found.scales.size} scales for axis {found.axis} of {list(tensor.shape)}")
    require(np.isfinite(found.scales).all(), f"the scales of {tensor.name!r} must be finite")
    shape = (-1, *[1] * (tensor.rank - 1 - found.axis))
    return found.scales.astype(np.float32).reshape(shape), found.zero_points.astype(np.float32).reshape(shape)
