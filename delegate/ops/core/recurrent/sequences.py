"""What RNNs and LSTMs share: running a cell along time, in one direction or both."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from delegate.graph import Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import KnownOp, require, require_rank
from delegate.ops.core.options import Activation
from delegate.ops.core.recurrent.weights import Operands, from_weights, present


class Cell(Protocol):
    def project_inputs(self, rows: Any, auxiliary: Any) -> Any:
        """The part of the gates that does not depend on the state, for all time steps at once. A row is one input."""

    def step(self, projected: Any, states: Sequence[Any]) -> Sequence[Any]:
        """The next states. The first of them is also the output."""


class Direction(NamedTuple):
    """The operands of one pass along time, either as tensors or as arrays. Omitted ones are None."""

    x: Any
    weights: Sequence[Any]
    states: Sequence[Any]
    auxiliary: Any = None


@dataclass(frozen=True)
class Recurrent(KnownOp):
    """A subclass says which operands have which role, checks them and makes their cell."""

    is_pure = False
    input_counts: ClassVar[tuple[int, ...]]
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False

    @property
    def time_axis(self) -> int | None:
        """None for an op that takes a single step."""
        return None

    @property
    def merges(self) -> bool:
        """Whether the outputs of both directions stand side by side in one tensor."""
        return False

    def directions(self, inputs: Sequence[Any]) -> list[Direction]:
        """The forward direction, and then the backward one if there is one."""
        raise NotImplementedError

    def state_widths(self, direction: Direction) -> Shape:
        """Raises ValueError if the weights do not fit one another and the inputs."""
        raise NotImplementedError

    def check_types(self, node: Node, direction: Direction) -> None:
        raise NotImplementedError

    def cell(self, node: Node, direction: Direction, weights: Operands) -> Cell:
        """`weights` are those of the direction, with their values."""
        raise NotImplementedError

    def shape(self, x: Tensor, *others: Tensor | None) -> Shape | list[Shape]:
        require_rank(x, 2 if self.time_axis is None else 3, "input")
        widths = [self._output_width(direction, x) for direction in self._checked_directions([x, *others])]
        return [(*x.shape[:-1], width) for width in ([sum(widths)] if self.merges else widths)]

    def prepare(self, node: Node) -> Evaluator:
        cells = []
        for direction in self._checked_directions(node.inputs):
            self.check_types(node, direction)
            cells.append(from_weights(direction.weights, functools.partial(self.cell, node, direction)))

        def evaluate(*inputs: Any) -> list[Any]:
            passes = zip(cells, self.directions(inputs), (False, True), strict=False)
            outputs = [self._run(cell(direction.weights), direction, backward) for cell, direction, backward in passes]
            return [np.concatenate(outputs, -1)] if self.merges else outputs

        return evaluate

    def _checked_directions(self, inputs: Operands) -> list[Direction]:
        counts = " or ".join(map(str, self.input_counts))
        require(len(inputs) in self.input_counts, f"it takes {counts} inputs, not {len(inputs)}")
        present(inputs[0], "input")
        directions = self.directions(inputs)
        for state in (state for direction in directions for state in direction.states):
            require(present(state, "state").is_variable, f"its state {state.name!r} must be a variable tensor")
        return directions

    def _output_width(self, direction: Direction, x: Tensor) -> int:
        for other in filter(None, (direction.x, direction.auxiliary)):
            require(other.shape[:-1] == x.shape[:-1], f"inputs of shape {list(x.shape)} and {list(other.shape)} differ")
        batch, widths = x.shape[self.time_axis == 0], self.state_widths(direction)
        for state, width in zip(direction.states, widths, strict=True):
            fits = state.size == batch * width > 0
            require(fits, f"a state of shape {list(state.shape)} does not fit a batch of {batch} with {width} units")
        return widths[0]

    def _run(self, cell: Cell, direction: Direction, backward: bool) -> Any:
        x, axis = direction.x, self.time_axis
        states: Sequence[Any] = [state.reshape(x.shape[axis == 0], -1) for state in direction.states]
        if axis is not None and x.shape[axis] == 0:
            return np.zeros((*x.shape[:2], states[0].shape[1]), x.dtype)
        projected = cell.project_inputs(_rows(x), None if direction.auxiliary is None else _rows(direction.auxiliary))
        steps = [projected] if axis is None else list(projected.reshape(*x.shape[:2], -1).swapaxes(0, axis))
        order = -1 if backward else 1
        outputs = []
        for step in steps[::order]:
            states = cell.step(step, states)
            outputs.append(states[0])
        for variable, state in zip(direction.states, states, strict=True):
            variable[...] = state.reshape(variable.shape)
        return outputs[0] if axis is None else np.stack(outputs[::order], axis)


@dataclass(frozen=True)
class OverSequence(Recurrent):
    time_major: bool = False

    @property
    def time_axis(self) -> int:
        return 0 if self.time_major else 1


@dataclass(frozen=True)
class Bidirectional(OverSequence):
    merge_outputs: bool = False

    @property
    def merges(self) -> bool:
        return self.merge_outputs


def both_ways(forward: Direction, backward: Direction, auxiliary: Any) -> list[Direction]:
    """The last weights of each direction are for the auxiliary input.

    Without them that input is the backward output of the layer below, and replaces the backward direction's input.
    """
    if auxiliary is not None and forward.weights[-1] is None:
        return [forward, backward._replace(x=auxiliary)]
    return [direction._replace(auxiliary=auxiliary) for direction in (forward, backward)]


def _rows(x: Any) -> Any:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
