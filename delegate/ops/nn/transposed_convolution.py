"""Transposed convolutions in two and three dimensions."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import integers, require, require_rank, require_types
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.layer import require_bias
from delegate.ops.core.options import Padding
from delegate.ops.core.subpixel import Phases, reaches
from delegate.ops.core.weighted import Activated, Weighted
from delegate.ops.core.windows import Slide, require_modest_padding
from delegate.ops.nn.convolution import VolumeConvolution, require_fit
from delegate.sizes import maximum


class Transposed(Weighted):
    """`contract` takes the keyword `wanted`, the shape of the output."""

    padding: Padding

    @property
    def strides(self) -> Shape:
        raise NotImplementedError

    def contract(self, x: Array, weights: Any, zero_point: int, dtype: DTypeLike, **context: Any) -> Any:
        return weights.convolve(x, self.forward_slides(context["wanted"], weights.reaches), zero_point, dtype)

    def forward_slides(self, wanted: Sequence[int], taps: Shape) -> list[Slide]:
        """The window geometry of the forward convolution, which leads from the output to the input."""
        axes = zip(wanted[1:-1], taps, self.strides, strict=True)
        return [Slide.over(size, count, stride, 1, self.padding) for size, count, stride in axes]

    def checked_shape(self, wanted: Sequence[int], x: Tensor, taps: Shape, channels: int) -> Shape:
        complaint = f"an output of shape {list(wanted)} does not fit an input of shape {list(x.shape)} and its filter"
        require(len(wanted) == x.rank and (wanted[0], wanted[-1]) == (x.shape[0], channels), complaint)
        slides = self.forward_slides(wanted, taps)
        require(tuple(slide.outputs for slide in slides) == x.shape[1:-1] and all(x.shape[1:-1]), complaint)
        padded = (slide.outputs + slide.taps // slide.stride for slide in slides)
        require_modest_padding(x.shape, (x.shape[0], *padded, x.shape[-1]))
        return tuple(wanted)


class ShapedByInput(Transposed):
    """The inputs are the shape of the output, the weights, the input and the bias."""

    static_inputs = (0,)

    def prepare(self, node: Node) -> Evaluator:
        shape, weights, x, *bias = node.operands
        require_types([shape], frozenset({TensorType.INT32}))
        evaluate = self.evaluation(self.layer(node.outputs[0], x, weights, *bias))
        return lambda wanted, weights, x, bias=None: evaluate(x, weights, bias, wanted=integers(wanted))


@dataclass(frozen=True)
class Planar(Transposed):
    """Weights are (output channels, height, width, input channels)."""

    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1

    @property
    def strides(self) -> Shape:
        return self.stride_h, self.stride_w

    def arrange(self, weights: Array) -> Any:
        return Phases.of(weights, self.strides, (1, 1))

    def require_operands(self, image: Tensor, weights: Tensor, bias: Tensor | None) -> None:
        require_rank(image, 4, "input")
        require_rank(weights, 4, "filter")
        require_fit(weights.shape[3] == image.shape[3] > 0, image, weights)
        require_bias(bias, weights.shape[0])
        require(min(self.strides) > 0, "strides must be positive")


@dataclass(frozen=True)
class TransposeConv(Planar, ShapedByInput, Activated):
    name = "TRANSPOSE_CONV"
    options_table = "TransposeConvOptions"
    quantized_bias_type: TensorType = TensorType.FLOAT32

    def shape(self, wanted: Array, weights: Tensor, image: Tensor, bias: Tensor | None = None) -> Shape:
        self.require_operands(image, weights, bias)
        return self.checked_shape(integers(wanted), image, weights.shape[1:3], weights.shape[0])


_PARAMETERS = struct.Struct("<3i")
"""The start of the C struct TfLiteTransposeConvParams, in which paddings are numbered from 1."""


class Convolution2DTransposeBias(Planar, CustomOp):
    """MediaPipe's form, which works out the shape of its output."""

    name = "Convolution2DTransposeBias"

    @classmethod
    def from_custom_options(cls, data: bytes) -> Self:
        require(len(data) >= _PARAMETERS.size, f"the options of {cls.name} are too short")
        padding, stride_w, stride_h = _PARAMETERS.unpack_from(data)
        require(padding in (1, 2), f"the options of {cls.name} have the unknown padding {padding}")
        return cls(Padding(padding - 1), stride_w, stride_h)

    def to_custom_options(self) -> bytes:
        return _PARAMETERS.pack(self.padding + 1, self.stride_w, self.stride_h)

    def shape(self, image: Tensor, weights: Tensor, bias: Tensor) -> Shape:
        self.require_operands(image, weights, bias)
        return self._output_shape(image.shape, weights.shape)

    def prepare(self, node: Node) -> Evaluator:
        evaluate = super().prepare(node)
        return lambda x, weights, bias: evaluate(x, weights, bias, wanted=self._output_shape(x.shape, weights.shape))

    def _output_shape(self, image: Shape, weights: Shape) -> Shape:
        sizes = []
        for size, taps, stride in zip(image[1:3], weights[1:3], self.strides, strict=True):
            cropped = maximum(taps - 1 - (size - 1) % stride, 0) if self.padding is Padding.SAME else 0
            sizes.append((size - 1) * stride + taps - cropped)
        return (image[0], *sizes, weights[0])


class Conv3DTranspose(ShapedByInput, VolumeConvolution):
    """Weights are (depth, height, width, output channels, input channels)."""

    name = "CONV_3D_TRANSPOSE"
    strides = VolumeConvolution.strides

    @property
    def channel_axis(self) -> int:
        return 3

    def shape(self, wanted: Array, weights: Tensor, volume: Tensor, bias: Tensor | None = None) -> Shape:
        require_rank(volume, 5, "input")
        require_rank(weights, 5, "filter")
        require_fit(weights.shape[4] == volume.shape[4] > 0, volume, weights)
        require_bias(bias, weights.shape[3])
        require(min(self.dilations) > 0, "dilations must be positive")
        taps = reaches(weights.shape[:3], self.dilations)
        return self.checked_shape(integers(wanted), volume, taps, weights.shape[3])

    def arrange(self, weights: Array) -> Any:
        return Phases.of(np.moveaxis(weights, 3, 0), self.strides, self.dilations)
