"""The weights of an LSTM by gate, and the checks that they fit together."""

from __future__ import annotations

from dataclasses import dataclass

from delegate.graph import Tensor
from delegate.ops.core.base import require, require_rank
from delegate.ops.core.recurrent.weights import Operands, present, require_shape

INPUT, FORGET, CELL, OUTPUT = range(4)
_NAMES = ["input", "forget", "cell", "output"]


@dataclass(frozen=True)
class Gate:
    input: Tensor
    recurrent: Tensor
    """A matrix, or the diagonal of one."""
    bias: Tensor
    peephole: Tensor | None
    norm: Tensor | None
    """The coefficients of layer normalization."""
    auxiliary: Tensor | None


@dataclass(frozen=True)
class LstmWeights:
    gates: dict[int, Gate]
    """Without an input gate, the cell lets in as much as it forgets."""
    projection: Tensor | None
    projection_bias: Tensor | None

    @classmethod
    def of(cls, operands: Operands) -> LstmWeights:
        """From the 17 weights that every LSTM lists, 4 for normalization and 4 for the auxiliary input."""
        peepholes = [*operands[8:10], None, operands[10]]
        gates = {
            kind: Gate(
                present(operands[kind], f"{name} gate's weights"),
                present(operands[4 + kind], f"{name} gate's recurrent weights"),
                present(operands[11 + kind], f"{name} gate's bias"),
                peepholes[kind],
                operands[17 + kind],
                operands[21 + kind],
            )
            for kind, name in enumerate(_NAMES)
            if kind != INPUT or operands[INPUT] or operands[4 + INPUT]
        }
        _require_all_or_none([gate.peephole for kind, gate in gates.items() if kind != CELL], "peephole weights")
        _require_all_or_none([gate.norm for gate in gates.values()], "normalization coefficients")
        _require_all_or_none([gate.auxiliary for gate in gates.values()], "auxiliary weights")
        require(operands[15] or not operands[16], "it has a projection bias but no projection")
        return cls(gates, operands[15], operands[16])

    @property
    def is_normalized(self) -> bool:
        return self.gates[FORGET].norm is not None

    def listed(self, field: str) -> list[Tensor]:
        """One field of each gate that has it."""
        return [tensor for gate in self.gates.values() if (tensor := getattr(gate, field))]

    def widths(self, x: Tensor, auxiliary: Tensor | None) -> tuple[int, int]:
        """The sizes of the output and of the cell state. Raises ValueError if any shape disagrees."""
        require_rank(self.gates[OUTPUT].bias, 1, "output gate's bias")
        (cells,) = self.gates[OUTPUT].bias.shape
        outputs = self.projection.shape[0] if self.projection and self.projection.rank else cells
        require(bool(auxiliary) == bool(self.listed("auxiliary")), "an auxiliary input and its weights go together")
        for kind, gate in self.gates.items():
            owner = f"{_NAMES[kind]} gate's"
            is_diagonal = gate.recurrent.rank == 1 and outputs == cells
            require_shape(gate.input, (cells, x.shape[-1]), f"{owner} weights")
            require_shape(gate.recurrent, (cells,) if is_diagonal else (cells, outputs), f"{owner} recurrent weights")
            require_shape(gate.auxiliary, (cells, (auxiliary or x).shape[-1]), f"{owner} auxiliary weights")
            require_shape(gate.bias, (cells,), f"{owner} bias")
            require_shape(gate.peephole, (cells,), f"{owner} peephole weights")
            require_shape(gate.norm, (cells,), f"{owner} normalization coefficients")
        require_shape(self.projection, (outputs, cells), "projection")
        require_shape(self.projection_bias, (outputs,), "projection bias")
        return outputs, cells


def _require_all_or_none(tensors: Operands, role: str) -> None:
    require(all(tensors) or not any(tensors), f"only some of its gates have {role}")
