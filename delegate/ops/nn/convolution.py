"""Ops that multiply by weights: convolutions and fully connected layers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from delegate.errors import UnsupportedError
from delegate.graph import Array, BlockQuantization, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT_AND_HALF, require, require_rank
from delegate.ops.core.layer import Layer, require_bias
from delegate.ops.core.options import Padding
from delegate.ops.core.primitives import convolve, convolve_channels, matmul, once
from delegate.ops.core.weighted import Activated, Formula, plus
from delegate.ops.core.windows import Slide, output_shape, require_modest_padding
from delegate.ops.quantized.blockwise import blockwise_product, has_block_shape
from delegate.ops.quantized.hybrid import HybridWeights
from delegate.ops.quantized.rounded_product import rounded_product
from delegate.ops.quantized.row_quantization import QuantizedRows, quantize_rows


@dataclass(frozen=True)
class Convolution(Activated):
    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1
    dilation_w_factor: int = 1
    dilation_h_factor: int = 1

    @property
    def strides(self) -> Shape:
        return self.stride_h, self.stride_w

    @property
    def dilations(self) -> Shape:
        return self.dilation_h_factor, self.dilation_w_factor

    def slides(self, image: Shape, weights: Shape) -> list[Slide]:
        """Both shapes have their spatial axes between the first and the last."""
        axes = zip(image[1:-1], weights[1:-1], self.strides, self.dilations, strict=True)
        return [Slide.over(*axis, self.padding) for axis in axes]

    def convolved_shape(self, image: Shape, weights: Shape, channels: int) -> Shape:
        slides = self.slides(image, weights)
        require_modest_padding(image, (image[0], *(slide.padded_size for slide in slides), image[-1]))
        return output_shape(image[0], slides, channels)

    def contract(self, x: Array, weights: Array, zero_point: int, dtype: DTypeLike, **unused: Any) -> Any:
        return convolve(x, weights, self.slides(x.shape, weights.shape), zero_point, dtype)


@dataclass(frozen=True)
class Conv2D(Convolution):
    """Weights are (output channels, height, width, input channels of one group)."""

    name = "CONV_2D"
    options_table = "Conv2DOptions"
    quantized_bias_type: TensorType = TensorType.FLOAT32

    def shape(self, image: Tensor, weights: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(image, 4, "input")
        require_rank(weights, 4, "filter")
        channels, depth = weights.shape[0], weights.shape[3]
        groups = image.shape[3] // max(depth, 1)
        require_fit(groups > 0 and groups * depth == image.shape[3] and channels % groups == 0, image, weights)
        require_bias(bias, channels)
        return self.convolved_shape(image.shape, weights.shape, channels)

    def dynamic_range_product(self, x: Array, weights: Array, scales: Array, **unused: Any) -> Any:
        """LiteRT has two kernels, which quantize and round differently."""
        symmetric = x.shape[3] == weights.shape[3] and bool((scales == scales.flat[0]).all())
        rows = quantize_rows(x, not symmetric, axis=(1, 2, 3))
        zero_points = 0 if symmetric else rows.zero_points.astype(np.int32)
        sums = self.contract(rows.steps.astype(np.int8), weights, zero_points, np.int32)
        return rows.scale_back(sums, scales) if symmetric else sums.astype(np.float32) * scales * rows.scales


@dataclass(frozen=True)
class DepthwiseConv2D(Convolution):
    """Weights are (1, height, width, output channels). As in LiteRT, their shape overrides `depth_multiplier`."""

    name = "DEPTHWISE_CONV_2D"
    options_table = "DepthwiseConv2DOptions"
    depth_multiplier: int = 1

    @property
    def channel_axis(self) -> int:
        return 3

    def shape(self, image: Tensor, weights: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(image, 4, "input")
        require_rank(weights, 4, "filter")
        channels = weights.shape[3]
        require_fit(weights.shape[0] == 1 and image.shape[3] > 0 and channels % image.shape[3] == 0, image, weights)
        require_bias(bias, channels)
        return self.convolved_shape(image.shape, weights.shape, channels)

    def contract(self, x: Array, weights: Array, zero_point: int, dtype: DTypeLike, **unused: Any) -> Any:
        slides, multiplier = self.slides(x.shape, weights.shape), weights.shape[3] // x.shape[3]
        if multiplier > 1 and x.shape[3] == 1:
            # Converters write the first layer of a model of sound so. It is a plain convolution.
            return convolve(x, weights.swapaxes(0, 3), slides, zero_point, dtype)
        x = np.repeat(x, multiplier, axis=3) if multiplier > 1 else x
        return convolve_channels(x, weights[0], slides, zero_point, dtype)

    def dynamic_range_product(self, x: Array, weights: Array, scales: Array, **unused: Any) -> Any:
        """The input stays in bytes, beside its zero points."""
        rows = self.quantize_input(x)
        sums = self.contract(rows.steps.astype(np.int8), weights, rows.zero_points.astype(np.int32), np.int32)
        return rows.scale_back(sums, scales)


@dataclass(frozen=True)
class VolumeConvolution(Convolution):
    options_table = "Conv3DOptions"
    stride_d: int = 1
    dilation_d_factor: int = 1

    @property
    def strides(self) -> Shape:
        return self.stride_d, *super().strides

    @property
    def dilations(self) -> Shape:
        return self.dilation_d_factor, *super().dilations


class Conv3D(VolumeConvolution):
    """Weights are (depth, height, width, input channels, output channels)."""

    name = "CONV_3D"

    @property
    def channel_axis(self) -> int:
        return 4

    def shape(self, volume: Tensor, weights: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(volume, 5, "input")
        require_rank(weights, 5, "filter")
        *filter_shape, channels = weights.shape
        require_fit(filter_shape[3] == volume.shape[4] > 0, volume, weights)
        require_bias(bias, channels)
        return self.convolved_shape(volume.shape, (channels, *filter_shape), channels)

    def arrange(self, weights: Array) -> Any:
        return np.moveaxis(weights, 4, 0)


@dataclass(frozen=True)
class FullyConnected(Activated):
    """Weights are (output channels, input channels)."""

    name = "FULLY_CONNECTED"
    options_table = "FullyConnectedOptions"
    weights_format: int = 0
    keep_num_dims: bool = False
    asymmetric_quantize_inputs: bool = False
    quantized_bias_type: TensorType = TensorType.FLOAT32

    def shape(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(weights, 2, "weights")
        channels, depth = weights.shape
        fits = depth > 0 and (x.shape[-1:] == (depth,) if self.keep_num_dims else x.size % depth == 0)
        require(fits, f"weights of shape {list(weights.shape)} do not fit an input of shape {list(x.shape)}")
        require_bias(bias, channels)
        return (*self._rows(x.shape, depth), channels)

    def prepare(self, node: Node) -> Evaluator:
        if self.weights_format:
            raise UnsupportedError("shuffled weights are not implemented")
        evaluate_rows, stored = super().prepare(node), node.operands[1]
        fixed = stored.shape if stored.is_constant else None

        def evaluate(x: Array, weights: Array, bias: Array | None = None) -> Any:
            channels, depth = fixed or weights.shape
            return evaluate_rows(x.reshape(-1, depth), weights, bias).reshape(*self._rows(x.shape, depth), channels)

        return evaluate

    def contract(self, x: Array, weights: Array, zero_point: int, dtype: DTypeLike, **unused: Any) -> Any:
        return matmul(x, weights.T, zero_point, dtype)

    def float_product(self, layer: Layer) -> Evaluator:
        if isinstance(layer.weights.quantization, BlockQuantization):
            # LiteRT's kernel for a plain block size ignores the option.
            asymmetric = self.asymmetric_quantize_inputs or not has_block_shape(layer.weights)
            product = blockwise_product(layer.weights, asymmetric)
            return lambda x, _: product(x)
        if layer.weights.is_constant and layer.weights.type not in FLOAT_AND_HALF:
            weights = HybridWeights.of(layer.weights)
            return lambda x, _: weights.multiply(self.quantize_input(x))
        return super().float_product(layer)

    def quantize_input(self, x: Array) -> QuantizedRows:
        return once(quantize_rows, x, self.asymmetric_quantize_inputs)

    def activator(self, layer: Layer, bias: Array) -> Formula:
        """With dynamic-range weights LiteRT leaves an infinity as it is."""
        if layer.weights.type in FLOAT_AND_HALF:
            return super().activator(layer, bias)
        return lambda sums: self.activation.clamp(plus(sums, bias))

    def sum_type(self, layer: Layer) -> TensorType:
        return TensorType.INT64 if layer.weights.type is TensorType.INT16 else super().sum_type(layer)

    def rescaler(self, layer: Layer, bias: Array) -> Formula:
        """For dense weights of 8 bits or fewer, LiteRT rescales in float64."""
        if layer.weights.sparsity or layer.weights.type is TensorType.INT16:
            return super().rescaler(layer, bias)
        factor, zero_point = layer.factor, layer.output_zero_point
        reach = 1 << 8 * layer.output.type.dtype.itemsize
        return lambda sums: plus(rounded_product(plus(sums, bias), factor, reach), zero_point)

    def _rows(self, shape: Shape, depth: int) -> Shape:
        return shape[:-1] if self.keep_num_dims else (math.prod(shape) // depth,)


def require_fit(fits: bool, image: Tensor, weights: Tensor) -> None:
    require(weights.size, f"its filter of shape {list(weights.shape)} is empty")
    require(fits, f"a filter of shape {list(weights.shape)} does not fit {image.shape[-1]} input channels")
