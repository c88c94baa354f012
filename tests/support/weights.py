"""Cases of ops that multiply by weights, and operands that are stored packed, sparse or in blocks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from delegate.graph import BlockQuantization, SparseDimension, Sparsity, TensorType
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.transposed_convolution import ShapedByInput
from tests.support.case import Operand, case, fed, result, stored


@dataclass(frozen=True)
class Packed(Operand):
    """A constant with several values to a byte. With a `block_size`, each run of that many has its own scale."""

    type: TensorType = TensorType.INT4
    block_size: int = 0

    def add_to(self, builder, random):
        tensor = super().add_to(builder, random)
        bits = int(self.type.name[-1])
        tensor.type, tensor.data = self.type, random.integers(0, 256, -(-tensor.size * bits // 8), np.uint8)
        if self.block_size:
            scales = random.uniform(0.01, 0.1, (self.shape[0], self.shape[1] // self.block_size))
            tensor.quantization = BlockQuantization(builder.constant(scales.astype(np.float16)), None, self.block_size)
        return tensor


@dataclass(frozen=True)
class Sparse(Operand):
    """A constant that stores about half of its runs of `block` values along the last axis."""

    block: int = 1

    def add_to(self, builder, random):
        tensor = super().add_to(builder, random)
        *outer, last = self.shape
        kept = random.random((math.prod(outer), last // self.block)) < 0.5
        segments, indices = np.cumsum([0, *kept.sum(axis=1)]), np.nonzero(kept)[1]
        levels = [*map(SparseDimension, outer), SparseDimension(0, segments.astype(np.int32), indices.astype(np.uint8))]
        blocked = (len(outer),) if self.block > 1 else ()
        levels += [SparseDimension(self.block) for _ in blocked]
        tensor.data = tensor.data.reshape(*kept.shape, self.block)[kept].ravel()
        tensor.sparsity = Sparsity(tuple(range(len(levels))), blocked, tuple(levels))
        return tensor


def packed(*shape, **fields):
    return Packed(shape, np.int8, is_constant=True, **fields)


def sparse(*shape, **fields):
    return Sparse(shape, is_constant=True, **fields)


def int8(*shape, **fields):
    """Weights as converters make them, without -128."""
    return stored(*shape, dtype=np.int8, low=-127, **fields)


def scaled(op, weights, per_channel):
    """The weights with scales that make their real values about 1."""
    axis = op.channel_axis % len(weights.shape)
    step = 2.0 ** (1 - int(weights.type.name[-1]) if isinstance(weights, Packed) else 1 - _bits(weights.dtype))
    spread = 0.6 + np.arange(weights.shape[axis]) * 0.618 % 1
    return replace(weights, scale=step * (spread if per_channel else 0.93), axis=axis if per_channel else 0)


def hybrid_case(label, op, shape, weights, per_channel=True, wanted=None, **fields):
    """A float input with a mean far from zero, against integer weights."""
    weights = scaled(op, weights, per_channel)
    return _layer(
        label, op, fed(*shape, low=-1, high=5), weights, stored(weights.shape[op.channel_axis]), wanted, fields
    )


def integer_case(label, op, shape, weights, dtype=np.int8, per_channel=True, wanted=None, **details):
    """Quantized so that the results cover the output's range and a few overflow it. `gain` multiplies them.

    `zero_points` are those of the input and the output, counted from the middle of the type.
    """
    gain, zero_points = details.pop("gain", 1), details.pop("zero_points", (0, 0) if dtype is np.int16 else (-7, 11))
    bias_type, output_type = details.pop("bias", np.int64 if dtype is np.int16 else np.int32), details.pop("out", dtype)
    weights = scaled(op, weights, per_channel)
    channels, step = weights.shape[op.channel_axis], 2.0 ** (1 - _bits(dtype))
    spread = math.sqrt(math.prod(weights.shape[-2:] if isinstance(op, BatchMatMul) else weights.shape) / channels)
    x = fed(*shape, dtype=dtype, scale=0.87 * step / spread, zero_point=zero_points[0] + 128 * (dtype is np.uint8))
    output_zero_point = zero_points[1] + 128 * (output_type is np.uint8)
    details["out"] = result(output_type, 0.71 * 2.0 ** (1 - _bits(output_type)) / gain, output_zero_point)
    scale = np.float32(x.scale) * np.float32(weights.scale)
    limit = min(int(0.3 / np.max(scale)) + 1, 2**30)
    bias = bias_type and stored(channels, dtype=bias_type, low=-limit, high=limit, scale=scale)
    return _layer(label, op, x, weights, bias, wanted, details)


def _layer(label, op, x, weights, bias, wanted, fields):
    if isinstance(op, ShapedByInput):
        return case(label, op, wanted, weights, x, bias, **{"out": result(np.float32), **fields})
    return case(label, op, x, weights, *([] if isinstance(op, BatchMatMul) or not bias else [bias]), **fields)


def _bits(dtype):
    return 8 * np.dtype(dtype).itemsize


@dataclass(frozen=True)
class Tiled(Operand):
    """A constant with a scale, and perhaps a zero point, for each block of `block_shape`."""

    type: TensorType = TensorType.INT4
    block_shape: tuple = ()
    has_zero_points: bool = False

    def add_to(self, builder, random):
        tensor = super().add_to(builder, random)
        bits = int(self.type.name.partition("INT")[2])
        content = random.integers(0, 256, -(-tensor.size * bits // 8), np.uint8)
        tensor.type, tensor.data = self.type, content if bits < 8 else content.view(self.type.dtype).reshape(self.shape)
        grid = [-(-size // step) for size, step in zip(self.shape, self.block_shape, strict=True)]
        scales = builder.constant(random.uniform(0.01, 0.1, grid).astype(np.float16))
        zero_points = (
            builder.constant(random.integers(0, 2**bits // 2, grid, np.int32)) if self.has_zero_points else None
        )
        tensor.quantization = BlockQuantization(scales, zero_points, 0, block_shape=self.block_shape)
        return tensor


def tiled(shape, block_shape, type="INT4", **fields):
    return Tiled(shape, np.int8, is_constant=True, type=TensorType[type], block_shape=block_shape, **fields)
