"""Products of stacks of matrices."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import require
from delegate.ops.core.primitives import matmul
from delegate.ops.core.weighted import Weighted
from delegate.ops.quantized.row_quantization import QuantizedRows, quantize_rows
from delegate.sizes import broadcast_shapes


@dataclass(frozen=True)
class BatchMatMul(Weighted):
    """The second operand has the role of weights. `adj_x` and `adj_y` transpose the matrices of each."""

    name = "BATCH_MATMUL"
    options_table = "BatchMatMulOptions"
    adj_x: bool = False
    adj_y: bool = False
    asymmetric_quantize_inputs: bool = False

    @property
    def channel_axis(self) -> int:
        return -2 if self.adj_y else -1

    def shape(self, x: Tensor, y: Tensor) -> Shape:
        complaint = f"shapes {list(x.shape)} and {list(y.shape)} cannot be multiplied"
        require(min(x.rank, y.rank) >= 2, complaint)
        rows, depth = reversed(x.shape[-2:]) if self.adj_x else x.shape[-2:]
        other_depth, columns = reversed(y.shape[-2:]) if self.adj_y else y.shape[-2:]
        require(depth == other_depth, complaint)
        try:
            return (*broadcast_shapes(x.shape[:-2], y.shape[:-2]), rows, columns)
        except ValueError:
            raise ValueError(complaint) from None

    def prepare(self, node: Node) -> Evaluator:
        types = [tensor.type for tensor in (*node.operands, *node.outputs)]
        is_raw = types == [TensorType.INT8, TensorType.INT8, TensorType.INT32]
        product = self._raw_product if is_raw else super().prepare(node)
        return (lambda x, y: product(x.swapaxes(-1, -2), y)) if self.adj_x else product

    def arrange(self, weights: Array) -> Any:
        return weights.swapaxes(-1, -2) if self.adj_y else weights

    def contract(self, x: Array, weights: Array, zero_point: int, dtype: DTypeLike, **unused: Any) -> Any:
        return matmul(x, weights, zero_point, dtype)

    def quantize_input(self, x: Array) -> QuantizedRows:
        return quantize_rows(x, self.asymmetric_quantize_inputs)

    def _raw_product(self, x: Array, y: Array) -> Any:
        """For an int32 result LiteRT ignores all quantization."""
        return matmul(x, self.arrange(y), 0, np.int32)
