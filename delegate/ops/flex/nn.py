"""Flex convolutions, pools, matrix products and resizing. Weights keep TensorFlow's layout, and nothing is clamped."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import FLOAT, integers, require, require_rank, require_types
from delegate.ops.core.elementwise import Numeric, only_output
from delegate.ops.core.moving import INTEGERS
from delegate.ops.core.options import Padding
from delegate.ops.core.primitives import convolve, convolve_channels, matmul, pool
from delegate.ops.core.windows import Slide, output_shape, require_modest_padding
from delegate.ops.flex.base import COMPLEX, FLOATS, REALS, FlexOp, define
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import require_fit
from delegate.ops.nn.resampling import ResizeBilinear, ResizeNearestNeighbor
from delegate.ops.nn.transposed_convolution import TransposeConv


def _spatial(values: Shape, rank: int, role: str) -> Shape:
    """TensorFlow lists strides and the like for every axis."""
    fits = len(values) == rank and values[0] == values[-1] == 1 and min(values) > 0
    require(fits, f"the {role} must be {rank} positive numbers, and 1 for the batch and the channels: {list(values)}")
    return values[1:-1]


@dataclass(frozen=True)
class FlexConv2D(FlexOp, Numeric):
    """Weights are (*taps, input channels of one group, output channels)."""

    name = "FlexConv2D"
    types = FLOATS
    assumed: ClassVar = {"data_format": "NHWC"}
    rank: ClassVar[int] = 4
    strides: tuple[int, ...] = (1, 1, 1, 1)
    padding: str = "SAME"
    dilations: tuple[int, ...] = (1, 1, 1, 1)
    explicit_paddings: tuple[int, ...] = ()

    def slides(self, image: Shape, weights: Shape) -> list[Slide]:
        strides, dilations = (
            _spatial(self.strides, self.rank, "strides"),
            _spatial(self.dilations, self.rank, "dilations"),
        )
        axes = list(zip(image[1:-1], weights[:-2], strides, dilations, strict=True))
        if self.padding != "EXPLICIT":
            require(self.padding in Padding.__members__, f"{self.padding!r} is not a kind of padding")
            return [Slide.over(*axis, Padding[self.padding]) for axis in axes]
        widths = self.explicit_paddings
        fits = len(widths) == 2 * self.rank and min(widths) >= 0 and not any(widths[:2] + widths[-2:])
        require(fits, f"{list(widths)} are not paddings of the spatial axes")
        return [
            replace(Slide.over(before + size + after, taps, stride, dilation, Padding.VALID), size=size, before=before)
            for (size, taps, stride, dilation), before, after in zip(axes, widths[2:-2:2], widths[3:-2:2], strict=True)
        ]

    def channels(self, image: Tensor, weights: Tensor) -> int:
        """Of the output."""
        depth, channels = weights.shape[-2:]
        groups = image.shape[-1] // max(depth, 1)
        require_fit(groups > 0 and groups * depth == image.shape[-1] and channels % groups == 0, image, weights)
        return channels

    def shape(self, image: Tensor, weights: Tensor) -> Shape:
        require_rank(image, self.rank, "input")
        require_rank(weights, self.rank, "filter")
        channels, slides = self.channels(image, weights), self.slides(image.shape, weights.shape)
        require_modest_padding(image.shape, (image.shape[0], *(x.padded_size for x in slides), image.shape[-1]))
        return output_shape(image.shape[0], slides, channels)

    def evaluate(self, image: Array, weights: Array) -> Any:
        return convolve(image, np.moveaxis(weights, -1, 0), self.slides(image.shape, weights.shape), 0, image.dtype)


@dataclass(frozen=True)
class FlexConv3D(FlexConv2D):
    name = "FlexConv3D"
    attribute_names: ClassVar = {"explicit_paddings": None}
    assumed: ClassVar = {"data_format": "NDHWC"}
    rank = 5
    strides: tuple[int, ...] = (1, 1, 1, 1, 1)
    dilations: tuple[int, ...] = (1, 1, 1, 1, 1)


class FlexDepthwiseConv2dNative(FlexConv2D):
    """Weights are (height, width, input channels, outputs for each of them)."""

    name = "FlexDepthwiseConv2dNative"

    def channels(self, image: Tensor, weights: Tensor) -> int:
        require_fit(weights.shape[2] == image.shape[3], image, weights)
        return weights.shape[2] * weights.shape[3]

    def evaluate(self, image: Array, weights: Array) -> Any:
        slides, (*taps, _, multiplier) = self.slides(image.shape, weights.shape), weights.shape
        image = np.repeat(image, multiplier, axis=3) if multiplier > 1 else image
        return convolve_channels(image, weights.reshape((*taps, image.shape[3])), slides, 0, image.dtype)


@dataclass(frozen=True)
class FlexConv2DBackpropInput(FlexOp, Numeric):
    """A transposed convolution. Weights are (height, width, output channels, input channels)."""

    name = "FlexConv2DBackpropInput"
    types = FLOATS
    static_inputs = (0,)
    assumed: ClassVar = {"data_format": "NHWC", "dilations": (1, 1, 1, 1), "explicit_paddings": ()}
    strides: tuple[int, ...] = (1, 1, 1, 1)
    padding: Padding = Padding.SAME

    @property
    def _builtin(self) -> TransposeConv:
        rows, columns = _spatial(self.strides, 4, "strides")
        return TransposeConv(padding=self.padding, stride_h=rows, stride_w=columns)

    def shape(self, wanted: Array, weights: Tensor, image: Tensor) -> Shape:
        require_rank(weights, 4, "filter")
        height, width, channels, depth = weights.shape
        return self._builtin.shape(wanted, replace(weights, shape=(channels, height, width, depth)), image)

    def evaluate(self, wanted: Array, weights: Array, image: Array) -> Any:
        phases = self._builtin.arrange(np.moveaxis(weights, 2, 0))
        return self._builtin.contract(image, phases, 0, image.dtype, wanted=integers(wanted))


@dataclass(frozen=True)
class _Pool(FlexOp, Numeric):
    types = FLOATS
    assumed: ClassVar = {"data_format": "NHWC", "explicit_paddings": ()}
    rank: ClassVar[int] = 4
    ksize: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    padding: Padding = Padding.SAME

    def slides(self, image: Shape) -> list[Slide]:
        taps, strides = _spatial(self.ksize, self.rank, "window sizes"), _spatial(self.strides, self.rank, "strides")
        return [Slide.over(*axis, 1, self.padding).trimmed() for axis in zip(image[1:-1], taps, strides, strict=True)]

    def shape(self, image: Tensor) -> Shape:
        require_rank(image, self.rank, "input")
        return output_shape(image.shape[0], self.slides(image.shape), image.shape[-1])


class FlexMaxPool(_Pool):
    name = "FlexMaxPool"

    def evaluate(self, image: Array) -> Any:
        return pool(image, self.slides(image.shape), np.maximum, -np.inf, image.dtype)


class FlexAvgPool(_Pool):
    name = "FlexAvgPool"

    def evaluate(self, image: Array) -> Any:
        """Padding does not count."""
        slides = self.slides(image.shape)
        counts = functools.reduce(lambda outer, inner: outer[..., None] * inner, (slide.coverage() for slide in slides))
        return pool(image, slides, np.add, 0, image.dtype) / counts[..., None].astype(image.dtype)


define("MaxPool3D", FlexMaxPool, rank=5, assumed={"data_format": "NDHWC"})
define("AvgPool3D", FlexAvgPool, rank=5, assumed={"data_format": "NDHWC"})


@dataclass(frozen=True)
class FlexBatchMatMulV2(FlexOp, Numeric):
    """An adjoint is conjugated as well as transposed."""

    name = "FlexBatchMatMulV2"
    types = REALS | COMPLEX
    adj_x: bool = False
    adj_y: bool = False

    def shape(self, x: Tensor, y: Tensor) -> Shape:
        return BatchMatMul(adj_x=self.adj_x, adj_y=self.adj_y).shape(x, y)

    def flipped(self, x: Array) -> Array:
        return (x.conj() if x.dtype.kind == "c" else x).swapaxes(-1, -2)

    def evaluate(self, x: Array, y: Array) -> Any:
        x, y = self.flipped(x) if self.adj_x else x, self.flipped(y) if self.adj_y else y
        return matmul(x, y) if x.dtype == np.float32 else np.matmul(x, y)


class FlexMatMul(FlexBatchMatMulV2):
    name = "FlexMatMul"
    attribute_names: ClassVar = {"adj_x": "transpose_a", "adj_y": "transpose_b"}

    def flipped(self, x: Array) -> Array:
        return x.swapaxes(-1, -2)


@dataclass(frozen=True)
class FlexResizeBilinear(FlexOp, ResizeBilinear):
    """The result is float32, whatever the input is."""

    name = "FlexResizeBilinear"

    def prepare(self, node: Node) -> Evaluator:
        for tensor, types in zip((*node.operands, only_output(node)), (REALS, INTEGERS, FLOAT), strict=True):
            require_types([tensor], types)
        return lambda image, size: self.evaluate(image.astype(np.float32), size)


define("BatchMatMul", FlexBatchMatMulV2)
define("ResizeNearestNeighbor", ResizeNearestNeighbor)
