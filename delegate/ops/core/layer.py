"""The operands of an op that multiplies by weights, and the number formats that they may have."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Quantization, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, require
from delegate.ops.core.storage import channel_scales
from delegate.ops.quantized.blockwise import BLOCK_SHAPE_TYPES, has_block_shape
from delegate.ops.quantized.fixed_point import QUANTIZED, scale_and_zero_point

_SMALL = frozenset({TensorType.INT8, TensorType.INT4, TensorType.INT2})
_WEIGHTS_AND_BIASES = {
    TensorType.FLOAT32: (FLOAT_AND_HALF | _SMALL | {TensorType.UINT8}, FLOAT_AND_HALF),
    TensorType.UINT8: ({TensorType.UINT8}, {TensorType.INT32}),
    TensorType.INT8: (_SMALL, {TensorType.INT32}),
    TensorType.INT16: (_SMALL | {TensorType.INT16}, {TensorType.INT32, TensorType.INT64}),
}


@dataclass(frozen=True)
class Layer:
    """The tensors of a node by their roles. Output channels lie along `channel_axis` of the stored weights."""

    channel_axis: int
    output: Tensor
    x: Tensor
    weights: Tensor
    bias: Tensor | None = None

    def __post_init__(self) -> None:
        weights, biases = _WEIGHTS_AND_BIASES.get(self.x.type, ((), ()))
        if self.x.type is TensorType.FLOAT32 and has_block_shape(self.weights):
            weights = BLOCK_SHAPE_TYPES
        outputs = QUANTIZED if self.x.type in QUANTIZED else {TensorType.FLOAT32}
        bias_fits = self.bias is None or self.bias.type in biases
        if self.weights.type not in weights or self.output.type not in outputs or not bias_fits:
            types = ", ".join(tensor.type.name for tensor in (self.x, self.weights, self.bias) if tensor)
            raise UnsupportedError(f"operands of type {types} giving {self.output.type.name} are not implemented")
        if self.x.sparsity or (self.bias and self.bias.sparsity):
            raise UnsupportedError("only its weights may be sparse")

    @property
    def scales(self) -> Array:
        """The quantization scales of the weights."""
        return channel_scales(self.weights, self.channel_axis)

    @property
    def input_zero_point(self) -> int:
        return _storable(scale_and_zero_point(self.x)[1], self.x)

    @property
    def weights_zero_point(self) -> int:
        quantization = self.weights.quantization
        found = set(quantization.zero_points.tolist()) if isinstance(quantization, Quantization) else set()
        if len(found) > 1:
            raise UnsupportedError("weights whose channels have different zero points are not implemented")
        return _storable(found.pop() if found else 0, self.weights)

    @property
    def output_zero_point(self) -> int:
        return _storable(scale_and_zero_point(self.output)[1], self.output)

    @property
    def factor(self) -> Array:
        """The requantization factor of the sums. LiteRT 2.4.1 works it out in float64, unlike some other versions."""
        product = np.multiply(self.scales, scale_and_zero_point(self.x)[0], dtype=np.float64)
        return np.asarray(product / np.float64(scale_and_zero_point(self.output)[0]))

    def sums_fit_32_bits(self, depth: int) -> bool:
        """Whether no sum of `depth` products with int16 inputs can overflow."""
        symmetric = self.weights_zero_point == self.input_zero_point == 0
        return symmetric and self.weights.type in _SMALL and depth * 2**7 * 2**15 < 2**31


def require_bias(bias: Tensor | None, channels: int) -> None:
    if bias is not None:
        require(bias.size == channels, f"the bias has {bias.size} values for {channels} output channels")


def _storable(zero_point: int, tensor: Tensor) -> int:
    """A zero point must fit the tensor's type, since padding is filled with it."""
    limits = np.iinfo(tensor.type.dtype if tensor.type.is_native else np.dtype(np.int8))
    fits = limits.min <= zero_point <= limits.max
    require(fits, f"{tensor.name!r} is {tensor.type.name}, which cannot hold its zero point {zero_point}")
    return zero_point
