"""Resource variables as state that a partition reads and writes."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from delegate.compiler.plan import aligned, aligned_zeros
from delegate.graph import Array, Graph, Node, Tensor, TensorType
from delegate.ops.applying import blaming
from delegate.ops.base import require
from delegate.ops.resources import AssignVariable, ReadVariable, held_value
from delegate.passes.inlining import copying
from delegate.passes.matching import values


def accessed(node: Node) -> Tensor | None:
    """The value that a node reads or assigns, if it does so to a variable that is known before the run.

    A variable that goes by a number does not count: the partitioner does not keep the nodes that use it in order.
    """
    if not isinstance(node.op, ReadVariable | AssignVariable) or len(touched := node.operands + node.outputs) != 2:
        return None
    handle, value = touched
    return value if handle.type is TensorType.RESOURCE and handle.is_constant and not value.is_variable else None


class Variables:
    """Rewrites a graph: the first read of each variable becomes an input, and its last assignment an output.

    The arrays behind those inputs stand in `resources` as the variables' values, so that an invoke copies nothing in
    unless someone else has assigned since the last one.
    """

    def __init__(self, graph: Graph, resources: dict[Hashable, Any]) -> None:
        self._resources = resources
        self._reads: dict[Hashable, Node] = {}
        assigned = self._rewrite(graph)
        read = {key: node.outputs[0] for key, node in self._reads.items()}
        # Those that keep their form come first on both sides, so that one copy updates them all.
        kept = [key for key in read if key in assigned and _form(read[key]) == _form(assigned[key])]
        read, assigned = ({key: side[key] for key in (*kept, *side)} for side in (read, assigned))
        graph.inputs += read.values()
        graph.outputs += assigned.values()
        self.inputs, self._before = _arrays(list(read.values()), len(kept))
        self.outputs, self._after = _arrays(list(assigned.values()), len(kept))
        self._held = dict(zip(read, self.inputs, strict=True))
        self._updated = {key: self._held[key] for key in kept}
        self._replaced = list(zip(assigned, self.outputs, strict=True))[len(kept) :]

    def load(self) -> None:
        """Raises RuntimeError if a variable does not hold what is read from it."""
        for key, array in self._held.items():
            if self._resources.get(key) is not array:
                with blaming(self._reads[key]):
                    value = held_value(self._resources, key, array.dtype, array.shape)
                array[...] = value.reshape(array.shape)
                if value.shape == array.shape:
                    self._resources[key] = array

    def around(self, launch: Callable[[], None]) -> Callable[[], None]:
        """`launch` reads `inputs` and fills `outputs`."""
        if not self.inputs and not self.outputs:
            return launch
        resources, keys, before, after = self._resources, list(self._held), self._before, self._after

        def call() -> None:
            if not all(map(operator.is_, map(resources.get, keys), self.inputs)):
                self.load()
            launch()
            before[:] = after
            resources.update(self._updated)
            for key, array in self._replaced:
                resources[key] = array.copy()

        return call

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
                with blaming(node):
                    fits = (present.type, present.size) == (value.type, value.size)
                    require(fits, f"{key} holds {_form(present)}, not {_form(value)}")
                nodes.append(copying(present, value))
            else:
                self._reads[key] = node
        graph.nodes = nodes
        return assigned


def _form(tensor: Tensor) -> str:
    return f"{tensor.type.dtype} {list(tensor.shape)}"


def _arrays(tensors: Sequence[Tensor], leading: int) -> tuple[list[Array], memoryview]:
    """An array for each tensor, all in one block, and the bytes of the `leading` ones."""
    starts = list(itertools.accumulate((aligned(x.size * x.type.dtype.itemsize) for x in tensors), initial=0))
    block = aligned_zeros(starts[-1])
    arrays = [np.ndarray(x.shape, x.type.dtype, block, start) for x, start in zip(tensors, starts, strict=False)]
    return arrays, block[: starts[leading]].data
