"""The three LSTM ops, which differ in where their operands stand."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from delegate.graph import Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import require
from delegate.ops.core.recurrent.basic_lstm import basic_evaluation, basic_shapes
from delegate.ops.core.recurrent.gates import LstmWeights
from delegate.ops.core.recurrent.integer_cell import IntegerCell
from delegate.ops.core.recurrent.lstm_cell import Clipping, FloatCell
from delegate.ops.core.recurrent.sequences import Bidirectional, Cell, Direction, OverSequence, both_ways
from delegate.ops.core.recurrent.weights import Operands

_OMITTED = [None] * 4


class KernelType(enum.IntEnum):
    FULL = 0
    BASIC = 1


class FullLstm(Clipping):
    """The input, 17 weights, the output state, the cell state, and maybe 4 coefficients of layer normalization."""

    input_counts: ClassVar[tuple[int, ...]] = (20, 24)

    def directions(self, inputs: Sequence[Any]) -> list[Direction]:
        return [Direction(inputs[0], [*inputs[1:18], *(inputs[20:] or _OMITTED), *_OMITTED], inputs[18:20])]

    def state_widths(self, direction: Direction) -> Shape:
        require(self.cell_clip >= 0 and self.proj_clip >= 0, "the limits that it clips to must not be negative")
        return LstmWeights.of(direction.weights).widths(direction.x, direction.auxiliary)

    def check_types(self, node: Node, direction: Direction) -> None:
        kind = IntegerCell if self.is_integer(direction) else FloatCell
        kind.check_types(node, direction, LstmWeights.of(direction.weights))

    def cell(self, node: Node, direction: Direction, weights: Operands) -> Cell:
        if self.is_integer(direction):
            return IntegerCell(self, node, direction, LstmWeights.of(weights))
        return FloatCell(self, LstmWeights.of(weights))

    def is_integer(self, direction: Direction) -> bool:
        return direction.x.type is TensorType.INT8


@dataclass(frozen=True)
class Lstm(FullLstm):
    name = "LSTM"
    options_table = "LSTMOptions"
    kernel_type: KernelType = KernelType.FULL

    @property
    def is_pure(self) -> bool:  # type: ignore[override]
        """The basic form has state only by way of variable operands, which are never folded."""
        return self.kernel_type is KernelType.BASIC

    def shape(self, x: Tensor, *others: Tensor | None) -> Shape | list[Shape]:
        return basic_shapes([x, *others]) if self.kernel_type is KernelType.BASIC else super().shape(x, *others)

    def prepare(self, node: Node) -> Evaluator:
        return basic_evaluation(node) if self.kernel_type is KernelType.BASIC else super().prepare(node)


@dataclass(frozen=True)
class UnidirectionalSequenceLstm(OverSequence, FullLstm):
    """As in LiteRT, the rank of the recurrent weights overrides `diagonal_recurrent_tensors`."""

    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    options_table = "UnidirectionalSequenceLSTMOptions"
    diagonal_recurrent_tensors: bool = False


@dataclass(frozen=True)
class BidirectionalSequenceLstm(Bidirectional, FullLstm):
    """The input; for each direction 17 weights, then 2 states; the auxiliary input; for each direction 4 weights."""

    name = "BIDIRECTIONAL_SEQUENCE_LSTM"
    options_table = "BidirectionalSequenceLSTMOptions"
    input_counts = (48,)

    def directions(self, inputs: Sequence[Any]) -> list[Direction]:
        forward = Direction(inputs[0], [*inputs[1:18], *_OMITTED, *inputs[40:44]], inputs[35:37])
        backward = Direction(inputs[0], [*inputs[18:35], *_OMITTED, *inputs[44:48]], inputs[37:39])
        return both_ways(forward, backward, inputs[39])

    def is_integer(self, direction: Direction) -> bool:
        return False
