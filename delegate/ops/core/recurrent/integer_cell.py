"""The full LSTM cell on int8 inputs and weights, with 16-bit gates and cell state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Node, Tensor, TensorType
from delegate.ops.core.base import require
from delegate.ops.core.primitives import matmul
from delegate.ops.core.recurrent.gates import CELL, FORGET, INPUT, LstmWeights
from delegate.ops.core.recurrent.integer_gates import (
    SUM_SCALE,
    integer_bits,
    logistic,
    normalizer,
    saturating_add,
    tanh,
)
from delegate.ops.core.recurrent.lstm_cell import Clipping, LstmCell, clipped
from delegate.ops.core.recurrent.sequences import Direction
from delegate.ops.core.recurrent.weights import Function, require_type, stacked
from delegate.ops.core.storage import plain_values
from delegate.ops.quantized.fixed_point import (
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
    scale_and_zero_point,
)

_HIDDEN = 4
"""The node's intermediates hold the quantization of the four gates' sums, and then of what is to be projected."""


class IntegerCell(LstmCell):
    """As in LiteRT, its activation is always tanh, and ratios of scales are rounded to float32."""

    def __init__(self, op: Clipping, node: Node, direction: Direction, weights: LstmWeights) -> None:
        super().__init__(weights)
        output, cell = direction.states
        self._cell_bits = integer_bits(cell)
        self._cell_limit = _limit(op.cell_clip, cell)
        scales = {
            kind: _scale(node.intermediates[kind]) if gate.norm else SUM_SCALE for kind, gate in weights.gates.items()
        }
        bias = None if weights.is_normalized else stacked(weights.listed("bias"))
        self._input = _product(scale_and_zero_point(direction.x), weights.listed("input"), [*scales.values()], bias)
        self._recurrent = _product(scale_and_zero_point(output), weights.listed("recurrent"), [*scales.values()])
        self._peepholes = {
            kind: _peephole(gate.peephole, 2.0 ** (self._cell_bits - 15), scales[kind])
            for kind, gate in weights.gates.items()
            if gate.peephole
        }
        self._norms = {kind: normalizer(gate.norm, gate.bias) for kind, gate in weights.gates.items() if gate.norm}
        self._output = _output(node, weights, output, op.proj_clip)

    @staticmethod
    def check_types(node: Node, direction: Direction, weights: LstmWeights) -> None:
        if len(node.intermediates) == 12:
            # LiteRT's kernel for them reads a multiplier from past the end of an array, so it defines no right answer.
            raise UnsupportedError("8-bit gates are not implemented; quantize the model with 16-bit ones")
        require(len(node.intermediates) == 5, f"on integers it needs 5 intermediates, not {len(node.intermediates)}")
        matrices = [*weights.listed("input"), *weights.listed("recurrent")]
        if any(matrix.rank != 2 for matrix in matrices):
            raise UnsupportedError("diagonal weights are implemented only for float inputs")
        output, cell = direction.states
        require_type([*matrices, weights.projection, output, *node.outputs], {TensorType.INT8})
        require_type([*weights.listed("peephole"), *weights.listed("norm"), cell], {TensorType.INT16})
        require_type([*weights.listed("bias"), weights.projection_bias], {TensorType.INT32})

    def project_inputs(self, rows: Any, auxiliary: Any) -> Any:
        return saturate(self._input(rows), np.int16)

    def recur(self, projected: Any, output: Any) -> Any:
        return saturating_add(projected, self._recurrent(output))

    def gate(self, kind: int, sums: Any, cell: Any) -> Any:
        if kind in self._peepholes:
            sums = saturating_add(sums, self._peepholes[kind](cell))
        if self._norms:
            sums = self._norms[kind](sums)
        return tanh(sums) if kind == CELL else logistic(sums)

    def update(self, cell: Any, gates: dict[int, Any]) -> Any:
        let_in = gates[INPUT] if INPUT in gates else np.int16(32767) - gates[FORGET]
        kept = rounding_shift_right(np.multiply(gates[FORGET], cell, dtype=np.int32), 15)
        added = rounding_shift_right(np.multiply(let_in, gates[CELL], dtype=np.int32), 15 + self._cell_bits)
        return clipped(saturating_add(kept, added), self._cell_limit)

    def emit(self, cell: Any, output_gate: Any) -> Any:
        return self._output(np.multiply(output_gate, tanh(cell, self._cell_bits), dtype=np.int32))


def _scale(tensor: Tensor) -> np.float32:
    return scale_and_zero_point(tensor)[0]


def _limit(clip: float, tensor: Tensor) -> int:
    return int(min(float(np.float32(clip) / _scale(tensor)), np.iinfo(tensor.type.dtype).max)) if clip > 0 else 0


def _product(
    source: tuple[np.float32, int], matrices: Sequence[Tensor], scales: Sequence[np.float32], bias: Any = None
) -> Function:
    """From rows quantized as `source` to their products with the matrices, each as int32 in its own scale."""
    source_scale, zero_point = source
    ratios = [_scale(matrix) * source_scale / scale for matrix, scale in zip(matrices, scales, strict=True)]
    multiplier = quantize_multiplier(np.repeat(ratios, [matrix.shape[0] for matrix in matrices]))
    transposed = stacked(matrices).T

    def multiply(rows: Any) -> Any:
        sums = matmul(rows, transposed, zero_point, np.int32)
        return rescale(sums if bias is None else sums + bias, multiplier)

    return multiply


def _peephole(weights: Tensor, cell_scale: float, sum_scale: np.float32) -> Function:
    multiplier = quantize_multiplier(np.float32(cell_scale * float(_scale(weights)) / float(sum_scale)))
    values = plain_values(weights)
    return lambda cell: rescale(np.multiply(cell, values, dtype=np.int32), multiplier)


def _output(node: Node, weights: LstmWeights, state: Tensor, clip: float) -> Function:
    """From the product of two 15-bit fractions to the int8 output."""
    scale, zero_point = scale_and_zero_point(node.intermediates[_HIDDEN])
    multiplier = quantize_multiplier(np.float32(2.0**-30 / float(scale)))
    if weights.projection is None:
        return lambda hidden: saturate(rescale(hidden, multiplier) + zero_point, np.int8)
    state_scale, state_zero_point = scale_and_zero_point(state)
    bias = plain_values(weights.projection_bias) if weights.projection_bias else None
    # Before a projection LiteRT negates the zero point, which moves the bounds at which values saturate.
    project = _product((scale, -zero_point), [weights.projection], [state_scale], bias)
    limit = _limit(clip, node.outputs[0])

    def output(hidden: Any) -> Any:
        projected = project(saturate(rescale(hidden, multiplier) - zero_point, np.int8))
        return clipped(saturate(projected + state_zero_point, np.int8), limit)

    return output
