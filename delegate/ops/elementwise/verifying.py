"""The op that TensorFlow's quantization debugger puts into a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_same_shape, require_types
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.elementwise.encoding import Dequantize
from delegate.ops.quantized.fixed_point import scale_and_zero_point

_LEAST_TOLERANCE = 0.1
"""LiteRT takes a smaller one to mean that nothing is to be checked."""


@dataclass(frozen=True)
class NumericVerify(CustomOp):
    """Gives the error of quantized values. With `log_if_failed`, one of more than `tolerance` steps fails the run."""

    name = "NumericVerify"
    tolerance: float = 0.0
    log_if_failed: bool = False

    def shape(self, x: Tensor, reference: Tensor) -> Shape:
        require_same_shape(x, reference)
        return x.shape

    def prepare(self, node: Node) -> Evaluator:
        x, reference = node.operands
        require_types([reference], FLOAT)
        dequantize = Dequantize().prepare(Node(Dequantize(), [x], node.outputs))
        if not self.log_if_failed or self.tolerance < _LEAST_TOLERANCE:
            return lambda x, reference: dequantize(x) - reference
        limit = 0 if x.type is TensorType.FLOAT16 else np.float32(self.tolerance) * scale_and_zero_point(x)[0]

        def evaluate(x: Array, reference: Array) -> Any:
            errors = dequantize(x) - reference
            worst = float(np.abs(errors).max(initial=0))
            require(not worst > limit, f"a value differs by {worst} from its reference, which is more than {limit}")
            return errors

        return evaluate
