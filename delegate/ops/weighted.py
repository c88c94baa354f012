"""What the ops that multiply by weights share: their float, dynamic-range and integer number formats."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Node, Quantization, Tensor, TensorType
from delegate.ops.base import KnownOp, require
from delegate.ops.fixed_point import (
    QUANTIZED,
    activation_range,
    quantize_multiplier,
    rescale,
    saturate,
    scale_and_zero_point,
)
from delegate.ops.hybrid import QuantizedRows, quantize_rows, signed
from delegate.ops.options import Activation
from delegate.ops.storage import as_type, centred, channel_scales, reader

Rescaler: TypeAlias = Callable[[Any], Any]
"""From integer sums to int32 steps of the output's scale."""

_FLOATS = frozenset({TensorType.FLOAT32, TensorType.FLOAT16})
_SMALL = frozenset({TensorType.INT8, TensorType.INT4, TensorType.INT2})
_SUMS = frozenset({TensorType.INT32, TensorType.INT64})
_WEIGHTS_AND_BIASES = {
    TensorType.FLOAT32: (_FLOATS | _SMALL | {TensorType.UINT8}, _FLOATS),
    TensorType.UINT8: ({TensorType.UINT8}, {TensorType.INT32}),
    TensorType.INT8: (_SMALL, {TensorType.INT32}),
    TensorType.INT16: (_SMALL | {TensorType.INT16}, _SUMS),
}


@dataclass(frozen=True)
class Layer:
    """The tensors of a node that multiplies by weights, by their roles."""

    output: Tensor
    x: Tensor
    weights: Tensor
    bias: Tensor | None = None

    @classmethod
    def of(cls, output: Tensor, *operands: Tensor) -> Layer:
        """Refuses types that make none of the number formats."""
        layer = cls(output, *operands)
        weights, biases = _WEIGHTS_AND_BIASES.get(layer.x.type, ((), ()))
        outputs = QUANTIZED if layer.x.type in QUANTIZED else {TensorType.FLOAT32}
        if (
            layer.weights.type not in weights
            or output.type not in outputs
            or (layer.bias and layer.bias.type not in biases)
        ):
            types = ", ".join(tensor.type.name for tensor in operands)
            raise UnsupportedError(f"operands of type {types} with a result of {output.type.name} are not implemented")
        return layer


class Weighted(KnownOp):
    """A subclass states its sums of products in `contract`. Its other methods say where LiteRT treats it specially."""

    @property
    def channel_axis(self) -> int:
        """The axis of the stored weights along which output channels lie."""
        return 0

    @property
    def activation(self) -> Activation:
        return Activation.NONE

    def arrange(self, weights: Array) -> Any:
        """The weights as `contract` takes them. For constants this runs once."""
        return weights

    def contract(self, x: Array, weights: Any, zero_point: int, dtype: DTypeLike, **context: Any) -> Any:
        """The sums of `(x - zero_point) * weights` in `dtype`, with output channels last."""
        raise NotImplementedError

    def quantize_input(self, x: Array) -> QuantizedRows:
        """For dynamic-range weights. By default each image of the batch has one range."""
        return quantize_rows(x, asymmetric=True, axis=tuple(range(1, x.ndim)))

    def dynamic_range_product(self, x: Array, weights: Any, scales: Array, **context: Any) -> Any:
        rows = self.quantize_input(x)
        return rows.scale_back(self.contract(rows.values, weights, 0, np.int32, **context), scales)

    def sum_type(self, layer: Layer) -> TensorType:
        """The type in which LiteRT sums integers, which decides how `rescale` rounds."""
        if layer.x.type is not TensorType.INT16:
            return TensorType.INT32
        declared = layer.bias.type if layer.bias else getattr(self, "quantized_bias_type", None)
        return TensorType.INT32 if declared is TensorType.INT32 else TensorType.INT64

    def factor(self, layer: Layer, narrow: bool) -> Array:
        """From sums to the output's scale. If `narrow`, the product of two lone scales is rounded to float32."""
        scales = channel_scales(layer.weights, self.channel_axis)
        dtype = np.float32 if narrow and scales.size == 1 else np.float64
        product = np.multiply(scales, scale_and_zero_point(layer.x)[0], dtype=dtype).astype(np.float64)
        return np.asarray(product / np.float64(scale_and_zero_point(layer.output)[0]))

    def rescaler(self, layer: Layer) -> Rescaler:
        return self.fixed_point_rescaler(layer, narrow=layer.x.type is TensorType.UINT8)

    def fixed_point_rescaler(self, layer: Layer, narrow: bool) -> Rescaler:
        rectified = activation_range(self.activation, layer.output)[0] >= scale_and_zero_point(layer.output)[1]
        multiplier = quantize_multiplier(self.factor(layer, narrow))
        return functools.partial(rescale, multiplier=multiplier, rectified=rectified)

    def prepare(self, node: Node) -> Evaluator:
        return self.evaluation(Layer.of(node.outputs[0], *node.operands))

    def evaluation(self, layer: Layer) -> Evaluator:
        """Takes the input, the weights, the bias, and keywords for `contract`."""
        if layer.x.type is TensorType.FLOAT32:
            product, finish = self.float_product(layer), self.activation.clamp
        else:
            product, finish = self._integer_product(layer), self._requantizer(layer)

        def evaluate(x: Array, weights: Array, bias: Array | None = None, **context: Any) -> Any:
            sums = product(x, weights, **context)
            return finish(sums if bias is None else sums + as_type(bias.reshape(-1), sums.dtype))

        return evaluate

    def float_product(self, layer: Layer) -> Evaluator:
        if layer.weights.type in _FLOATS:
            read = reader(layer.weights, lambda weights: self.arrange(as_type(weights, np.float32)))
            return lambda x, weights, **context: self.contract(x, read(weights), 0, np.float32, **context)
        scales = channel_scales(layer.weights, self.channel_axis)
        read = reader(layer.weights, lambda weights: self.arrange(signed(weights)))
        return lambda x, weights, **context: self.dynamic_range_product(x, read(weights), scales, **context)

    def _integer_product(self, layer: Layer) -> Evaluator:
        zero_point, weights_zero_point = scale_and_zero_point(layer.x)[1], _shared_zero_point(layer.weights)
        read = reader(layer.weights, lambda weights: self.arrange(centred(weights, weights_zero_point)))
        dtype = self.sum_type(layer).dtype
        carrier = np.dtype(np.int32) if self._fits_32_bits(layer) else dtype
        return lambda x, weights, **context: as_type(
            self.contract(x, read(weights), zero_point, carrier, **context), dtype
        )

    def _fits_32_bits(self, layer: Layer) -> bool:
        """Whether no sum over int16 inputs can overflow. Devices multiply in 32 bits several times faster."""
        weights = layer.weights
        symmetric = _shared_zero_point(weights) == scale_and_zero_point(layer.x)[1] == 0
        small = symmetric and weights.is_constant and weights.type in _SMALL
        return small and weights.size * 2**7 * 2**15 < 2**31 * weights.shape[self.channel_axis]

    def _requantizer(self, layer: Layer) -> Callable[[Any], Any]:
        rescaler, bounds = self.rescaler(layer), activation_range(self.activation, layer.output)
        zero_point, dtype = scale_and_zero_point(layer.output)[1], layer.output.type.dtype
        return lambda sums: saturate(rescaler(sums) + zero_point, dtype, bounds)


@dataclass(frozen=True)
class Activated(Weighted):
    fused_activation_function: Activation = Activation.NONE

    @property
    def activation(self) -> Activation:
        return self.fused_activation_function


def require_bias(bias: Tensor | None, channels: int) -> None:
    if bias is not None:
        require(bias.size == channels, f"the bias has {bias.size} values for {channels} output channels")


def _shared_zero_point(weights: Tensor) -> int:
    found = set(weights.quantization.zero_points.tolist()) if isinstance(weights.quantization, Quantization) else set()
    if len(found) > 1:
        raise UnsupportedError("weights whose channels have different zero points are not implemented")
    return int(found.pop()) if found else 0
