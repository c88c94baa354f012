"""The basic form of LSTM, which has one matrix for all its gates and returns its states.

Its inputs are x, the last output, the weights, the bias and the last cell. Its outputs are the new output, the new
cell, and two values on the way: x beside the last output, and the sums of the gates.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require, require_rank
from delegate.ops.core.primitives import logistic, matmul
from delegate.ops.core.recurrent import integer_gates
from delegate.ops.core.recurrent.weights import Operands, require_shape, require_type
from delegate.ops.core.storage import centred, reader
from delegate.ops.quantized.fixed_point import doubling_high_multiply as multiply
from delegate.ops.quantized.fixed_point import (
    quantize_multiplier,
    rescale,
    rounding_shift_right,
    saturate,
    saturating_shift_left,
    scale_and_zero_point,
)

_CELL_BITS = 4
_MIDDLE = 128
"""The zero point of inputs and outputs, whose scale is its inverse."""


def basic_shapes(inputs: Operands) -> list[Shape]:
    x, output, weights, bias, cell = _all_five(inputs)
    require_rank(x, 2, "input")
    require_rank(cell, 2, "cell state")
    (batch, depth), units = x.shape, cell.shape[1]
    require_shape(cell, (batch, units), "cell state")
    require_shape(output, (batch, units), "last output")
    require_shape(weights, (4 * units, depth + units), "weights")
    require_shape(bias, (4 * units,), "bias")
    return [output.shape, cell.shape, (batch, depth + units), (batch, 4 * units)]


def basic_evaluation(node: Node) -> Evaluator:
    """States that are variable tensors keep the new values for the next invoke."""
    x, last_output, _, _, last_cell = _all_five(node.inputs)
    require(len(node.outputs) == 4, f"it has {len(node.outputs)} outputs, not 4")
    step = _integer_step(node) if x.type is TensorType.UINT8 else _float_step(node)

    def evaluate(x: Any, output: Any, weights: Any, bias: Any, cell: Any) -> list[Any]:
        joined = np.concatenate([x, output], 1)
        new_output, new_cell, sums = step(joined, weights, bias, cell)
        if last_output.is_variable:
            output[...] = new_output
        if last_cell.is_variable:
            cell[...] = new_cell
        return [new_output, new_cell, joined, sums]

    return evaluate


def _all_five(inputs: Operands) -> list[Tensor]:
    require(len(inputs) == 5 and all(inputs), "its basic form takes 5 inputs, none of them omitted")
    return list(filter(None, inputs))


def _by_gate(sums: Any) -> Any:
    """Input, cell, forget and output gate: not the order of the full form."""
    return sums.reshape(len(sums), 4, sums.shape[1] // 4).swapaxes(0, 1)


def _float_step(node: Node) -> Evaluator:
    require_type([*node.inputs, *node.outputs], FLOAT)
    read = reader(node.operands[2], lambda weights: weights.T)

    def step(joined: Any, weights: Any, bias: Any, cell: Any) -> tuple[Any, Any, Any]:
        sums = matmul(joined, read(weights)) + bias
        let_in, candidate, forget, let_out = _by_gate(sums)
        cell = logistic(let_in) * np.tanh(candidate) + logistic(forget) * cell
        return logistic(let_out) * np.tanh(cell), cell, sums

    return step


def _integer_step(node: Node) -> Evaluator:
    (_, last_output, stored, biases, last_cell), (output, new_cell, joined, sums) = node.operands, node.outputs
    require_type([last_output, stored, output, joined], {TensorType.UINT8})
    require_type([last_cell, new_cell, sums], {TensorType.INT16})
    require_type([biases], {TensorType.INT32})
    if integer_gates.integer_bits(new_cell) != _CELL_BITS:
        raise UnsupportedError("its basic form is implemented only for a cell scale of 2 ** -11, as in LiteRT")
    zero_point = scale_and_zero_point(stored)[1]
    read = reader(stored, lambda weights: centred(weights, zero_point).T)
    multiplier = quantize_multiplier(scale_and_zero_point(biases)[0] / integer_gates.SUM_SCALE)

    def step(joined: Any, weights: Any, bias: Any, cell: Any) -> tuple[Any, Any, Any]:
        products = matmul(joined, read(weights), _MIDDLE, np.int32) + bias
        # LiteRT leaves this product to its matrix library, which rounds halves up for negative values too.
        sums = saturate(rescale(products, multiplier, rectified=True), np.int16)
        let_in, candidate, forget, let_out = _by_gate(sums)
        added = rounding_shift_right(
            multiply(integer_gates.logistic(let_in), integer_gates.tanh(candidate)), _CELL_BITS
        )
        cell = integer_gates.saturating_add(added, multiply(integer_gates.logistic(forget), cell))
        squashed = integer_gates.tanh(saturating_shift_left(cell, _CELL_BITS - integer_gates.SUM_BITS))
        output = rounding_shift_right(multiply(integer_gates.logistic(let_out), squashed), 8)
        return saturate(output + _MIDDLE, np.uint8), cell, sums

    return step
