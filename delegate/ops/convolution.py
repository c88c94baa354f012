"""Ops that multiply by weights: convolutions and fully connected layers."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor, TensorType
from delegate.ops.base import KnownOp, require, require_rank
from delegate.ops.options import Activation, Padding
from delegate.ops.primitives import convolve, convolve_channels, matmul
from delegate.ops.windows import Slide, output_shape


@dataclass(frozen=True)
class Weighted(KnownOp):
    fused_activation_function: Activation = Activation.NONE

    def _finish(self, sums: Array, bias: Array | None) -> Any:
        return self.fused_activation_function.clamp(sums if bias is None else sums + bias.reshape(-1))

    @staticmethod
    def _require_bias(bias: Tensor | None, channels: int) -> None:
        if bias is not None:
            require(bias.size == channels, f"the bias has {bias.size} values for {channels} output channels")


@dataclass(frozen=True)
class Convolution(Weighted):
    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1
    dilation_w_factor: int = 1
    dilation_h_factor: int = 1

    def slides(self, image: Shape, weights: Shape) -> tuple[Slide, Slide]:
        return (
            Slide.over(image[1], weights[1], self.stride_h, self.dilation_h_factor, self.padding),
            Slide.over(image[2], weights[2], self.stride_w, self.dilation_w_factor, self.padding),
        )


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
        fits = groups > 0 and groups * depth == image.shape[3] and channels % groups == 0
        require(fits, f"a filter of shape {list(weights.shape)} does not fit {image.shape[3]} input channels")
        self._require_bias(bias, channels)
        return output_shape(image.shape[0], self.slides(image.shape, weights.shape), channels)

    def evaluate(self, image: Array, weights: Array, bias: Array | None = None) -> Any:
        return self._finish(convolve(image, weights, self.slides(image.shape, weights.shape)), bias)


@dataclass(frozen=True)
class DepthwiseConv2D(Convolution):
    """Weights are (1, height, width, output channels). As in LiteRT, their shape overrides `depth_multiplier`."""

    name = "DEPTHWISE_CONV_2D"
    options_table = "DepthwiseConv2DOptions"
    depth_multiplier: int = 1

    def shape(self, image: Tensor, weights: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(image, 4, "input")
        require_rank(weights, 4, "filter")
        channels = weights.shape[3]
        fits = weights.shape[0] == 1 and image.shape[3] > 0 and channels % image.shape[3] == 0
        require(fits, f"a filter of shape {list(weights.shape)} does not fit {image.shape[3]} input channels")
        self._require_bias(bias, channels)
        return output_shape(image.shape[0], self.slides(image.shape, weights.shape), channels)

    def evaluate(self, image: Array, weights: Array, bias: Array | None = None) -> Any:
        if (multiplier := weights.shape[3] // image.shape[3]) > 1:
            image = np.repeat(image, multiplier, axis=3)
        return self._finish(convolve_channels(image, weights[0], self.slides(image.shape, weights.shape)), bias)


@dataclass(frozen=True)
class FullyConnected(Weighted):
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
        self._require_bias(bias, channels)
        return (*self._rows(x.shape, depth), channels)

    def evaluate(self, x: Array, weights: Array, bias: Array | None = None) -> Any:
        channels, depth = weights.shape
        sums = matmul(x.reshape(-1, depth), weights.T)
        return self._finish(sums, bias).reshape(*self._rows(x.shape, depth), channels)

    def _rows(self, shape: Shape, depth: int) -> Shape:
        return shape[:-1] if self.keep_num_dims else (math.prod(shape) // depth,)
