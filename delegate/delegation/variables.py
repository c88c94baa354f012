"""Resource variables as state that a partition reads and writes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from delegate.alignment import aligned_zeros
from delegate.graph import Graph, Node, Shape, Tensor, TensorType
from delegate.ops.control.resources import AssignVariable, ReadVariable, held_value
from delegate.ops.core.applying import errors_attributed_to
from delegate.ops.core.base import require
from delegate.passes.inlining import copy_node
from delegate.passes.matching import values
from delegate.state import State


def accessed(node: Node) -> Tensor | None:
    """The value that a node reads or assigns, if it does so to a variable that is known before the run.

    A variable that goes by a number does not count: the partitioner does not keep the nodes that use it in order.
    """
    if not isinstance(node.op, ReadVariable | AssignVariable) or len(touched := node.operands + node.outputs) != 2:
        return None
    handle, value = touched
    return value if handle.type is TensorType.RESOURCE and handle.is_constant and not value.is_variable else None


class _Slot(NamedTuple):
    """A variable at one type and shape. Its State is kept in `resources` under this too."""

    key: Hashable
    type: TensorType
    shape: Shape

    @classmethod
    def of(cls, key: Hashable, value: Tensor) -> _Slot:
        return cls(key, value.type, value.shape)


class ResourceVariables:
    """Rewrites a graph so that each variable is a state: its first read an input, and its last assignment an output.

    All the partitions of an interpreter share one State for each variable, which stands in `resources` as its value. So
    nothing is copied unless a node on NumPy has assigned the variable since, or it changes its shape.
    """

    def __init__(self, graph: Graph, resources: dict[Hashable, Any]) -> None:
        self._resources = resources
        self._reads: dict[Hashable, Node] = {}
        assigned = self._rewrite(graph)
        read = {key: node.outputs[0] for key, node in self._reads.items()}
        before, after = ({_Slot.of(key, value): value for key, value in side.items()} for side in (read, assigned))
        slots = list(before | after)
        self.inputs = [before.get(slot) or Tensor("", slot.type, slot.shape) for slot in slots]
        self.outputs = [after.get(slot, tensor) for slot, tensor in zip(slots, self.inputs, strict=True)]
        self.states: list[State] = [resources.get(slot) or self._new_state(slot) for slot in slots]
        self._read, self._assigned = ({slot.key: resources[slot] for slot in side} for side in (before, after))

    def load(self) -> None:
        """Raises RuntimeError if a variable does not hold what is read from it."""
        for key, state in self._read.items():
            if self._resources.get(key) is not state:
                array = state.on_host()
                with errors_attributed_to(self._reads[key]):
                    value = held_value(self._resources, key, array.dtype, array.shape)
                array[...] = value.reshape(array.shape)
                if value.shape == array.shape:
                    self._resources[key] = state

    def around(self, run: Callable[[], None]) -> Callable[[], None]:
        """`run` reads and writes `states`."""
        if not self.states:
            return run
        resources, keys, states, assigned = self._resources, list(self._read), self._read.values(), self._assigned

        def call() -> None:
            if not all(map(operator.is_, map(resources.get, keys), states)):
                self.load()
            run()
            resources.update(assigned)

        return call

    def _new_state(self, slot: _Slot) -> State:
        self._resources[slot] = state = State(aligned_zeros(slot.shape, slot.type.dtype))
        return state

    def _rewrite(self, graph: Graph) -> dict[Hashable, Tensor]:
        """Returns the last value that each variable is assigned."""
        assigned: dict[Hashable, Tensor] = {}
        nodes = []
        for node in graph.nodes:
            if (value := accessed(node)) is None:
                nodes.append(node)
                continue
            key = values(node.operands[0]).item()
            if isinstance(node.op, AssignVariable):
                assigned[key] = value
            elif key in assigned or key in self._reads:
                present = assigned.get(key) or self._reads[key].outputs[0]
                with errors_attributed_to(node):
                    fits = (present.type, present.size) == (value.type, value.size)
                    require(fits, f"{key} holds {_form(present)}, not {_form(value)}")
                nodes.append(copy_node(present, value))
            else:
                self._reads[key] = node
        graph.nodes = nodes
        return assigned


def _form(tensor: Tensor) -> str:
    return f"{tensor.type.dtype} {list(tensor.shape)}"
