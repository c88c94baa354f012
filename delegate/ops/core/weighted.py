"""What the ops that multiply by weights share: their float, dynamic-range and integer arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Evaluator, Node, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, KnownOp
from delegate.ops.core.layer import Layer
from delegate.ops.core.options import Activation
from delegate.ops.core.primitives import in_blocks
from delegate.ops.core.storage import as_type, centred, plain_values, reader
from delegate.ops.quantized.fixed_point import Rescaler, activation_range, quantize_multiplier, rescale, saturate
from delegate.ops.quantized.hybrid import signed
from delegate.ops.quantized.row_quantization import QuantizedRows, quantize_rows

Formula: TypeAlias = Callable[[Any], Any]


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
        """The type in which LiteRT sums integers, which decides how it rounds them."""
        if layer.x.type is not TensorType.INT16:
            return TensorType.INT32
        declared = layer.bias.type if layer.bias else getattr(self, "quantized_bias_type", None)
        return TensorType.INT32 if declared is TensorType.INT32 else TensorType.INT64

    def rescaler(self, layer: Layer, bias: Array) -> Formula:
        """From sums of products to the stored values of the output, in int32 and not yet clamped."""
        multiplier, zero_point = quantize_multiplier(layer.factor), layer.output_zero_point
        if self.sum_type(layer) is TensorType.INT64:
            return lambda sums: plus(rescale(plus(sums, bias), multiplier), zero_point)
        rectified = activation_range(self.activation, layer.output)[0] >= zero_point
        return Rescaler(multiplier, rectified, bias, zero_point)

    def prepare(self, node: Node) -> Evaluator:
        return self.evaluation(self.layer(node.outputs[0], *node.operands))

    def layer(self, output: Tensor, *operands: Tensor) -> Layer:
        return Layer(self.channel_axis, output, *operands)

    def evaluation(self, layer: Layer) -> Evaluator:
        """Takes the input, the weights, the bias, and keywords for `contract`."""
        is_float = layer.x.type is TensorType.FLOAT32
        dtype = np.dtype(np.float32) if is_float else self.sum_type(layer).dtype
        is_stored = layer.bias is not None and layer.bias.is_constant
        stored = plain_values(layer.bias).reshape(-1).astype(dtype) if layer.bias and is_stored else np.zeros((), dtype)
        product = self.float_product(layer) if is_float else self._integer_product(layer)
        finish = self.activator(layer, stored) if is_float else self._requantizer(layer, stored)

        def evaluate(x: Array, weights: Array, bias: Array | None = None, **context: Any) -> Any:
            sums = product(x, weights, **context)
            if bias is not None and not is_stored:
                sums = sums + as_type(bias.reshape(-1), dtype)
            return in_blocks(finish, sums)

        return evaluate

    def float_product(self, layer: Layer) -> Evaluator:
        if layer.weights.type in FLOAT_AND_HALF:
            read = reader(layer.weights, lambda weights: self.arrange(as_type(weights, np.float32)))
            return lambda x, weights, **context: self.contract(x, read(weights), 0, np.float32, **context)
        scales, read = layer.scales, reader(layer.weights, lambda weights: self.arrange(signed(weights)))
        return lambda x, weights, **context: self.dynamic_range_product(x, read(weights), scales, **context)

    def activator(self, layer: Layer, bias: Array) -> Formula:
        return lambda sums: plus(sums, bias)

    def _integer_product(self, layer: Layer) -> Evaluator:
        zero_point, weights_zero_point, stored = layer.input_zero_point, layer.weights_zero_point, layer.weights
        read = reader(stored, lambda weights: self.arrange(centred(weights, weights_zero_point)))
        dtype = accumulator = self.sum_type(layer).dtype
        # Devices multiply in 32 bits several times faster than in 64.
        if stored.is_constant and layer.sums_fit_32_bits(stored.size // max(stored.shape[self.channel_axis], 1)):
            accumulator = np.dtype(np.int32)
        return lambda x, weights, **context: as_type(
            self.contract(x, read(weights), zero_point, accumulator, **context), dtype
        )

    def _requantizer(self, layer: Layer, bias: Array) -> Formula:
        rescaler, bounds = self.rescaler(layer, bias), activation_range(self.activation, layer.output)
        dtype = layer.output.type.dtype
        return lambda sums: saturate(rescaler(sums), dtype, bounds)


@dataclass(frozen=True)
class Activated(Weighted):
    fused_activation_function: Activation = Activation.NONE

    @property
    def activation(self) -> Activation:
        return self.fused_activation_function

    def activator(self, layer: Layer, bias: Array) -> Formula:
        activate = self.activation.float_clamp()
        return lambda sums: activate(plus(sums, bias))


def plus(x: Any, constant: Any) -> Any:
    return x + constant if np.any(constant) else x
