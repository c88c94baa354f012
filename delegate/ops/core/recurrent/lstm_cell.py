"""The full LSTM cell: the order of its operations, and their arithmetic on floats."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Node, Tensor
from delegate.ops.core.base import FLOAT
from delegate.ops.core.primitives import logistic
from delegate.ops.core.recurrent.gates import CELL, FORGET, INPUT, OUTPUT, Gate, LstmWeights
from delegate.ops.core.recurrent.sequences import Direction, Recurrent
from delegate.ops.core.recurrent.weights import (
    Function,
    activate,
    product,
    real_values,
    require_real_weights,
    require_type,
    stacked,
)
from delegate.ops.core.storage import plain_values


@dataclass(frozen=True)
class Clipping(Recurrent):
    """The options that clip the cell state and the projection. A limit of 0 means no clipping."""

    cell_clip: float = 0.0
    proj_clip: float = 0.0


class LstmCell:
    """The states are the output and the cell. All gates share each product, in which they stand side by side."""

    def __init__(self, weights: LstmWeights) -> None:
        self._kinds = list(weights.gates)

    def project_inputs(self, rows: Any, auxiliary: Any) -> Any:
        raise NotImplementedError

    def recur(self, projected: Any, output: Any) -> Any:
        """The sums of all gates."""
        raise NotImplementedError

    def gate(self, kind: int, sums: Any, cell: Any) -> Any:
        raise NotImplementedError

    def update(self, cell: Any, gates: dict[int, Any]) -> Any:
        raise NotImplementedError

    def emit(self, cell: Any, output_gate: Any) -> Any:
        raise NotImplementedError

    def step(self, projected: Any, states: Sequence[Any]) -> Sequence[Any]:
        output, cell = states
        side_by_side = self.recur(projected, output).reshape(len(cell), len(self._kinds), -1)
        sums = dict(zip(self._kinds, side_by_side.swapaxes(0, 1), strict=True))
        cell = self.update(cell, {kind: self.gate(kind, sums[kind], cell) for kind in sums if kind != OUTPUT})
        # The output gate alone peeps at the new cell.
        return self.emit(cell, self.gate(OUTPUT, sums[OUTPUT], cell)), cell


class FloatCell(LstmCell):
    """With float or dynamic-range weights."""

    def __init__(self, op: Clipping, weights: LstmWeights) -> None:
        super().__init__(weights)
        times = functools.partial(product, asymmetric=op.asymmetric_quantize_inputs)
        self._op = op
        self._input = times(weights.listed("input"))
        self._auxiliary = times(auxiliary) if (auxiliary := weights.listed("auxiliary")) else None
        self._recurrent = _recurrence(weights.listed("recurrent"), op.asymmetric_quantize_inputs)
        self._bias = None if weights.is_normalized else stacked(weights.listed("bias"))
        self._peepholes = {kind: real_values(gate.peephole) for kind, gate in weights.gates.items() if gate.peephole}
        self._norms = {kind: _normalizer(gate.norm, gate) for kind, gate in weights.gates.items() if gate.norm}
        self._projection = times([weights.projection]) if weights.projection else None
        self._projection_bias = plain_values(weights.projection_bias) if weights.projection_bias else None

    @staticmethod
    def check_types(node: Node, direction: Direction, weights: LstmWeights) -> None:
        recurrent = weights.listed("recurrent")
        vectors = [*weights.listed("bias"), *weights.listed("norm"), *(x for x in recurrent if x.rank == 1)]
        require_type([direction.x, direction.auxiliary, *direction.states, *node.outputs], FLOAT)
        require_type([*vectors, weights.projection_bias], FLOAT)
        matrices = [*weights.listed("input"), *weights.listed("auxiliary"), *(x for x in recurrent if x.rank != 1)]
        require_real_weights([*matrices, *weights.listed("peephole"), weights.projection])

    def project_inputs(self, rows: Any, auxiliary: Any) -> Any:
        sums = self._input(rows) if self._bias is None else self._input(rows) + self._bias
        return sums + self._auxiliary(auxiliary) if self._auxiliary else sums

    def recur(self, projected: Any, output: Any) -> Any:
        return projected + self._recurrent(output)

    def gate(self, kind: int, sums: Any, cell: Any) -> Any:
        if kind in self._peepholes:
            sums = sums + cell * self._peepholes[kind]
        if self._norms:
            sums = self._norms[kind](sums)
        return activate(self._op.fused_activation_function, sums) if kind == CELL else logistic(sums)

    def update(self, cell: Any, gates: dict[int, Any]) -> Any:
        let_in = gates[INPUT] if INPUT in gates else 1 - gates[FORGET]
        return clipped(gates[FORGET] * cell + let_in * gates[CELL], self._op.cell_clip)

    def emit(self, cell: Any, output_gate: Any) -> Any:
        hidden = output_gate * activate(self._op.fused_activation_function, cell)
        if self._projection is None:
            return hidden
        output = self._projection(hidden)
        return clipped(output if self._projection_bias is None else output + self._projection_bias, self._op.proj_clip)


def clipped(x: Any, limit: float) -> Any:
    return np.minimum(np.maximum(x, x.dtype.type(-limit)), x.dtype.type(limit)) if limit > 0 else x


def _recurrence(weights: list[Tensor], asymmetric: bool) -> Function:
    if all(tensor.rank == 2 for tensor in weights):
        return product(weights, asymmetric)
    parts = [
        product([tensor], asymmetric) if tensor.rank == 2 else functools.partial(np.multiply, plain_values(tensor))
        for tensor in weights
    ]
    return lambda output: np.concatenate([part(output) for part in parts], 1)


def _normalizer(norm: Tensor, gate: Gate) -> Function:
    coefficients, bias = plain_values(norm), plain_values(gate.bias)

    def normalize(x: Any) -> Any:
        centred = x - x.sum(axis=1, keepdims=True) / x.shape[1]
        variance = (centred * centred).sum(axis=1, keepdims=True) / x.shape[1]
        return centred * (1 / np.sqrt(variance + 1e-8)) * coefficients + bias

    return normalize
