"""MediaPipe's pair of ops: max pooling that notes where each maximum stood, and the op that puts values back there.

A place is a float that counts the taps of a window row by row.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Set
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Graph, Node, Shape, Tensor
from delegate.ops.core.base import require, require_rank
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.options import Activation, Padding
from delegate.ops.core.primitives import pad
from delegate.ops.core.windows import Slide, output_shape

_PARAMETERS = struct.Struct("<6i")
"""The start of the C struct TfLitePoolParams, in which paddings are numbered from 1."""
_COMPUTED_PADDING = bytes(16)
"""The rest of that struct, which files leave unset."""
_MOST_TAPS = 1024
"""The largest window that is accepted, since each tap is a separate pass over the image."""


@dataclass(frozen=True)
class IndexedPool(CustomOp):
    padding: Padding = Padding.SAME
    stride_w: int = 1
    stride_h: int = 1
    filter_width: int = 1
    filter_height: int = 1
    activation: Activation = Activation.NONE

    @classmethod
    def from_custom_options(cls, data: bytes) -> Self:
        require(len(data) >= _PARAMETERS.size, f"the options of {cls.name} are too short")
        padding, stride_w, stride_h, width, height, activation = _PARAMETERS.unpack_from(data)
        return cls(Padding(padding - 1), stride_w, stride_h, width, height, Activation(activation))

    def to_custom_options(self) -> bytes:
        sizes = self.stride_w, self.stride_h, self.filter_width, self.filter_height
        return _PARAMETERS.pack(self.padding + 1, *sizes, self.activation) + _COMPUTED_PADDING


class MaxPoolingWithArgmax2D(IndexedPool):
    name = "MaxPoolingWithArgmax2D"

    def _slides(self, image: Shape) -> tuple[Slide, Slide]:
        return (
            Slide.over(image[1], self.filter_height, self.stride_h, 1, self.padding),
            Slide.over(image[2], self.filter_width, self.stride_w, 1, self.padding),
        )

    def shape(self, image: Tensor) -> list[Shape]:
        require_rank(image, 4, "input")
        require(self.filter_height * self.filter_width <= _MOST_TAPS, f"a window has more than {_MOST_TAPS} taps")
        return [output_shape(image.shape[0], self._slides(image.shape), image.shape[3])] * 2

    def evaluate(self, image: Array) -> list[Any]:
        rows, columns = slides = self._slides(image.shape)
        if rows.is_padded or columns.is_padded:
            image = pad(image, [(0, 0), *((slide.before, slide.after) for slide in slides), (0, 0)], -np.inf)
        best = image[:, _tap(rows, 0), _tap(columns, 0)]
        places = np.zeros_like(best)
        # Column by column, so that a tie goes to the tap that XNNPACK, which runs this op for LiteRT, gives it to.
        for column, row in list(itertools.product(range(columns.taps), range(rows.taps)))[1:]:
            values = image[:, _tap(rows, row), _tap(columns, column)]
            places = np.where(values > best, np.float32(row * columns.taps + column), places)
            best = np.maximum(best, values)
        return [self.activation.clamp(best), places]


def _tap(slide: Slide, tap: int) -> slice:
    """Where one tap of every window stands in the padded image."""
    return slice(tap, tap + slide.outputs * slide.stride, slide.stride)


class MaxUnpooling2D(IndexedPool):
    name = "MaxUnpooling2D"

    def shape(self, image: Tensor, places: Tensor) -> Shape:
        require_rank(image, 4, "input")
        require(places.shape == image.shape, f"the indices have shape {list(places.shape)}, not {list(image.shape)}")
        require(min(self.stride_h, self.stride_w) > 0, "strides must be positive")
        return self._output_shape(image.shape)

    def _output_shape(self, image: Shape) -> Shape:
        return (image[0], image[1] * self.stride_h, image[2] * self.stride_w, image[3])

    def prepare(self, node: Node) -> Evaluator:
        if (self.filter_height, self.filter_width) != (self.stride_h, self.stride_w):
            raise UnsupportedError("windows that differ from their strides are not implemented, nor are they in LiteRT")
        return super().prepare(node)

    def evaluate(self, image: Array, places: Array) -> Array:
        taps = np.arange(self.stride_h * self.stride_w, dtype=np.float32).reshape((self.stride_h, 1, self.stride_w, 1))
        is_chosen = np.floor(places[:, :, None, :, None]) == taps
        return np.where(is_chosen, image[:, :, None, :, None], np.float32(0)).reshape(self._output_shape(image.shape))


def split_from_their_pools(graph: Graph, delegated: Set[Node]) -> dict[Node, str]:
    """The delegated nodes that would exchange places with a host, whose XNNPACK counts and stores them otherwise."""
    pools = [node for node in graph.nodes if isinstance(node.op, MaxPoolingWithArgmax2D)]
    readers = graph.consumers() if pools else {}
    groups = ({pool, *readers.get(places, ())} for pool in pools for places in pool.outputs[1:])
    reason = "it shares the places of maxima with a node that stays with the host, which stores them in its own way"
    return {node: reason for group in groups if not group <= delegated for node in group & delegated}
