"""The Fourier transform."""

from __future__ import annotations

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, KnownOp, integers, require, require_types
from delegate.ops.core.moving import INTEGERS
from delegate.ops.core.primitives import real_fourier_transform


class Rfft2D(KnownOp):
    """The last two axes are cut or padded with zeros to the lengths given, which need not be powers of two."""

    name = "RFFT2D"
    static_inputs = (1,)

    def shape(self, x: Tensor, lengths: Array) -> Shape:
        require(x.rank >= 2, f"the input must have rank 2 or more, but has shape {list(x.shape)}")
        require(lengths.size == 2 and lengths.min() > 0, "the lengths must be a positive height and width")
        height, width = integers(lengths)
        return (*x.shape[:-2], height, width // 2 + 1)

    def prepare(self, node: Node) -> Evaluator:
        require_types(node.operands[:1], FLOAT)
        require_types(node.operands[1:], INTEGERS)
        require_types(node.outputs, frozenset({TensorType.COMPLEX64}))
        return self.evaluate

    def evaluate(self, x: Array, lengths: Array) -> Array:
        height, width = integers(lengths)
        return real_fourier_transform(x[..., :height, :width], height, width)
