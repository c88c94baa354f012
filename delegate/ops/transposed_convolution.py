"""Transposed convolutions, as ordinary ones whose results are interleaved.

Along an axis, position `step * stride + phase` of the uncropped result is the sum over t of
`x[step - t] * weights[phase + t * stride]`. So each phase is a convolution of stride 1 with its own taps.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.base import integers, require, require_rank, require_types
from delegate.ops.convolution import VolumeConvolution, require_fit
from delegate.ops.custom import CustomOp
from delegate.ops.layer import require_bias
from delegate.ops.options import Padding
from delegate.ops.primitives import convolve, pad, padded_shape
from delegate.ops.weighted import Activated, Weighted
from delegate.ops.windows import Slide, require_modest_padding

MOST_PHASES = 2**16


@dataclass(frozen=True, eq=False)
class Phases:
    """A filter of (output channels, *taps, input channels), regrouped by phase.

    Phases with equally many taps share one convolution. Where the stride does not divide the taps, an axis has two
    kinds, so `groups` is a tree with a level for each axis. Its leaves are (*phases, channels, *taps, input channels).
    """

    taps: Shape
    groups: Any

    @classmethod
    def of(cls, weights: Array, strides: Shape) -> Phases:
        taps = weights.shape[1:-1]
        require(0 < min(strides) <= math.prod(strides) <= MOST_PHASES, f"its strides {list(strides)} are out of range")
        missing = [(0, max(stride - count, 0)) for count, stride in zip(taps, strides, strict=True)]
        return cls(taps, _split(_pad_taps(weights, missing), strides))

    def convolve(self, x: Array, slides: Sequence[Slide], zero_point: int, dtype: DTypeLike) -> Any:
        """The transpose of the convolution that has `slides`."""
        rank = len(slides)
        steps = [
            range(slide.before // slide.stride, -(-(slide.before + slide.size) // slide.stride)) for slide in slides
        ]

        def sums(group: Any, axis: int) -> Any:
            if axis == rank:
                return _convolve_phases(x, group, steps, zero_point, dtype)
            parts = [sums(part, axis + 1) for part in group]
            return np.concatenate(parts, 1 + rank + axis) if len(parts) > 1 else parts[0]

        pairs = (position for axis in range(1, 1 + rank) for position in (axis, axis + rank))
        interleaved = sums(self.groups, 0).transpose(0, *pairs, 1 + 2 * rank)
        sizes = (len(span) * slide.stride for span, slide in zip(steps, slides, strict=True))
        crop = (slice(slide.before % slide.stride, slide.before % slide.stride + slide.size) for slide in slides)
        return interleaved.reshape(len(x), *sizes, interleaved.shape[-1])[:, *crop]


def _pad_taps(weights: Array, margins: Sequence[tuple[int, int]]) -> Any:
    margins = [(0, 0), *margins, (0, 0)]
    require_modest_padding(weights.shape, padded_shape(weights.shape, margins), "strides and dilations")
    return pad(weights, margins, 0) if np.any(margins) else weights


def _split(weights: Any, strides: Shape, done: int = 0) -> Any:
    """`weights` has the phases of the first `done` axes in front."""
    if done == len(strides):
        return np.ascontiguousarray(weights) if isinstance(weights, np.ndarray) else weights
    axis, stride = 2 * done + 1, strides[done]
    longer = weights.shape[axis] % stride
    kinds = [kind for kind in (range(longer), range(longer, stride)) if kind]
    phases = [np.flip(weights[*[slice(None)] * axis, phase::stride], axis) for phase in range(stride)]
    return [_split(np.stack([phases[phase] for phase in kind], done), strides, done + 1) for kind in kinds]


def _convolve_phases(x: Array, weights: Array, steps: Sequence[range], zero_point: int, dtype: DTypeLike) -> Any:
    """The result is (batch, *steps, *phases, channels)."""
    channels, filter_shape = weights.shape[: len(steps) + 1], weights.shape[len(steps) + 1 :]
    axes = zip(x.shape[1:-1], filter_shape[:-1], steps, strict=True)
    slides = [Slide(size, taps, 1, 1, taps - 1 - span.start, len(span)) for size, taps, span in axes]
    sums = convolve(x, weights.reshape(-1, *filter_shape), slides, zero_point, dtype)
    return sums.reshape(*sums.shape[:-1], *channels)


class Transposed(Weighted):
    """`contract` takes the keyword `wanted`, the shape of the output."""

    padding: Padding

    @property
    def strides(self) -> Shape:
        raise NotImplementedError

    def arrange(self, weights: Array) -> Any:
        return Phases.of(weights, self.strides)

    def contract(self, x: Array, weights: Phases, zero_point: int, dtype: DTypeLike, **context: Any) -> Any:
        return weights.convolve(x, self.forward_slides(context["wanted"], weights.taps), zero_point, dtype)

    def forward_slides(self, wanted: Sequence[int], taps: Shape) -> list[Slide]:
        """Those of the convolution that leads from the output to the input."""
        axes = zip(wanted[1:-1], taps, self.strides, strict=True)
        return [Slide.over(size, count, stride, 1, self.padding) for size, count, stride in axes]

    def checked_shape(self, wanted: Sequence[int], x: Tensor, taps: Shape, channels: int) -> Shape:
        complaint = f"an output of shape {list(wanted)} does not fit an input of shape {list(x.shape)} and its filter"
        require(len(wanted) == x.rank and (wanted[0], wanted[-1]) == (x.shape[0], channels), complaint)
        sizes = tuple(slide.outputs for slide in self.forward_slides(wanted, taps))
        require(sizes == x.shape[1:-1] and all(sizes), complaint)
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
            cropped = max(taps - 1 - (size - 1) % stride, 0) if self.padding is Padding.SAME else 0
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
        return self.checked_shape(integers(wanted), volume, self._reaches(weights.shape[:3]), weights.shape[3])

    def arrange(self, weights: Array) -> Any:
        """A dilated filter is a larger one with zeros in it."""
        weights = np.moveaxis(weights, 3, 0)
        channels, *taps, depth = weights.shape
        spread = weights[:, :, None, :, None, :, None]
        spread = _pad_taps(spread, [margin for gap in self.dilations for margin in ((0, 0), (0, gap - 1))])
        spread = spread.reshape(channels, *np.multiply(taps, self.dilations).tolist(), depth)
        return super().arrange(spread[:, *map(slice, self._reaches(taps))])

    def _reaches(self, taps: Sequence[int]) -> Shape:
        return tuple((count - 1) * dilation + 1 for count, dilation in zip(taps, self.dilations, strict=True))
