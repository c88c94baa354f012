"""Plain recurrent layers: state = activation(x @ weights.T + state @ recurrent.T + bias)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from delegate.graph import Node, Shape, Tensor
from delegate.ops.core.base import FLOAT, require, require_rank
from delegate.ops.core.recurrent.sequences import Bidirectional, Cell, Direction, OverSequence, Recurrent, both_ways
from delegate.ops.core.recurrent.weights import (
    Operands,
    activate,
    present,
    product,
    require_real_weights,
    require_shape,
    require_type,
)
from delegate.ops.core.storage import plain_values


class _Weights(NamedTuple):
    input: Tensor
    recurrent: Tensor
    bias: Tensor
    auxiliary: Tensor | None

    @classmethod
    def of(cls, operands: Operands) -> _Weights:
        x, recurrent, bias, auxiliary = operands
        return cls(present(x, "weights"), present(recurrent, "recurrent weights"), present(bias, "bias"), auxiliary)


class _Cell:
    def __init__(self, op: Recurrent, weights: _Weights) -> None:
        asymmetric = op.asymmetric_quantize_inputs
        self._activation, self._bias = op.fused_activation_function, plain_values(weights.bias)
        self._input, self._recurrent = product([weights.input], asymmetric), product([weights.recurrent], asymmetric)
        self._auxiliary = product([weights.auxiliary], asymmetric) if weights.auxiliary else None

    def project_inputs(self, rows: Any, auxiliary: Any) -> Any:
        sums = self._input(rows) + self._bias
        return sums + self._auxiliary(auxiliary) if self._auxiliary else sums

    def step(self, projected: Any, states: Sequence[Any]) -> Sequence[Any]:
        return [activate(self._activation, projected + self._recurrent(states[0]))]


class Rnn(Recurrent):
    name = "RNN"
    options_table = "RNNOptions"
    input_counts: ClassVar[tuple[int, ...]] = (5,)

    def directions(self, inputs: Sequence[Any]) -> list[Direction]:
        return [Direction(inputs[0], [*inputs[1:4], None], inputs[4:])]

    def state_widths(self, direction: Direction) -> Shape:
        weights = _Weights.of(direction.weights)
        require_rank(weights.bias, 1, "bias")
        (units,) = weights.bias.shape
        require_shape(weights.input, (units, direction.x.shape[-1]), "weights")
        require_shape(weights.recurrent, (units, units), "recurrent weights")
        require(bool(weights.auxiliary) == bool(direction.auxiliary), "an auxiliary input and its weights go together")
        if direction.auxiliary:
            require_shape(weights.auxiliary, (units, direction.auxiliary.shape[-1]), "auxiliary weights")
        return (units,)

    def check_types(self, node: Node, direction: Direction) -> None:
        weights = _Weights.of(direction.weights)
        require_type([direction.x, direction.auxiliary, weights.bias, *direction.states, *node.outputs], FLOAT)
        require_real_weights([weights.input, weights.recurrent, weights.auxiliary])

    def cell(self, node: Node, direction: Direction, weights: Operands) -> Cell:
        return _Cell(self, _Weights.of(weights))


@dataclass(frozen=True)
class UnidirectionalSequenceRnn(OverSequence, Rnn):
    name = "UNIDIRECTIONAL_SEQUENCE_RNN"
    options_table = "SequenceRNNOptions"


@dataclass(frozen=True)
class BidirectionalSequenceRnn(Bidirectional, Rnn):
    name = "BIDIRECTIONAL_SEQUENCE_RNN"
    options_table = "BidirectionalSequenceRNNOptions"
    input_counts = (12,)

    def directions(self, inputs: Sequence[Any]) -> list[Direction]:
        forward = Direction(inputs[0], [*inputs[1:4], inputs[10]], [inputs[4]])
        return both_ways(forward, Direction(inputs[0], [*inputs[5:8], inputs[11]], [inputs[8]]), inputs[9])
