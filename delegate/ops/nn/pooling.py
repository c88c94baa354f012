"""Pooling over windows of an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, KnownOp, require_rank, require_types
from delegate.ops.core.options import Activation, Padding
from delegate.ops.core.primitives import pool
from delegate.ops.core.sized import as_scalar
from delegate.ops.core.windows import Slide, output_shape
from delegate.ops.quantized.fixed_point import QUANTIZED, activation_range, saturate

LOWEST_FLOAT = float(np.finfo(np.float32).min)


@dataclass(frozen=True)
class Pool(KnownOp):
    options_table = "Pool2DOptions"
    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1
    filter_width: int = 1
    filter_height: int = 1
    fused_activation_function: Activation = Activation.NONE

    def slides(self, image: Shape) -> tuple[Slide, Slide]:
        return (
            Slide.over(image[1], self.filter_height, self.stride_h, 1, self.padding).trimmed(),
            Slide.over(image[2], self.filter_width, self.stride_w, 1, self.padding).trimmed(),
        )

    def shape(self, image: Tensor) -> Shape:
        require_rank(image, 4, "input")
        return output_shape(image.shape[0], self.slides(image.shape), image.shape[3])

    def prepare(self, node: Node) -> Evaluator:
        """As in LiteRT, integers are never rescaled, whatever the quantization of the output."""
        (image,), (output,) = node.operands, node.outputs
        require_types([image], self.types)
        require_types([output], frozenset({image.type}))
        if image.type is TensorType.FLOAT32:
            activate = self.fused_activation_function.float_clamp()
            return lambda x: activate(self.evaluate(x))
        bounds = activation_range(self.fused_activation_function, output)
        return lambda x: saturate(self.evaluate(x), x.dtype, bounds)

    def average(self, image: Array) -> Any:
        """Padding does not count. Integers are rounded, with halves away from zero."""
        slides, dtype = self.slides(image.shape), np.float32 if image.dtype.kind == "f" else np.int32
        sums = pool(image, slides, np.add, 0, dtype)
        counts: Any = _counts(slides).astype(dtype)
        return sums / counts if dtype is np.float32 else np.sign(sums) * ((np.abs(sums) + counts // 2) // counts)


class MaxPool2D(Pool):
    name = "MAX_POOL_2D"
    types = FLOAT | QUANTIZED

    def evaluate(self, image: Array) -> Any:
        """As in LiteRT, NaN never wins."""
        slides = self.slides(image.shape)
        if image.dtype.kind == "f":
            return np.fmax(pool(image, slides, np.fmax, LOWEST_FLOAT, image.dtype), np.float32(LOWEST_FLOAT))
        return pool(image, slides, np.maximum, np.iinfo(image.dtype).min, image.dtype)


class AveragePool2D(Pool):
    name = "AVERAGE_POOL_2D"
    types = FLOAT | QUANTIZED

    def evaluate(self, image: Array) -> Any:
        return self.average(image)


class L2Pool2D(Pool):
    name = "L2_POOL_2D"

    def evaluate(self, image: Array) -> Any:
        return np.sqrt(self.average(image * image))


def _counts(slides: tuple[Slide, Slide]) -> Any:
    """How many taps of each window lie inside the image: one number, or (height, width, 1) where they differ."""
    rows, columns = slides
    if rows.is_padded or columns.is_padded:
        return (rows.coverage()[:, np.newaxis] * columns.coverage())[..., np.newaxis]
    return as_scalar(rows.taps * columns.taps, np.intp)
