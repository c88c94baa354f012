"""One subgraph as a list of steps over a memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeAlias

from delegate.graph import Array, Graph, Node, Quantization, Tensor, TensorType
from delegate.ops.applying import NodeEvaluator
from delegate.runtime.memory import OMITTED, Memory
from delegate.runtime.steps import DeviceStep, NodeStep

if TYPE_CHECKING:
    from delegate.opencl.delegate import Claim
    from delegate.opencl.forms.plan import KernelTime

Prepare: TypeAlias = Callable[[Node, bool], NodeEvaluator]
"""From a node, and whether its operands' shapes have been checked already, to its evaluation."""


class Executor:
    """Runs a graph on which shapes were inferred, all but the `unknown` ones.

    The shapes of an `entry` subgraph are final, and its inputs and outputs have homes for the user to reach. Those of
    a subgraph that nodes call are only a forecast. The graph is not kept, so constants that no step reads are freed.
    """

    def __init__(
        self, graph: Graph, unknown: set[Tensor], claim: Claim | None, prepare: Prepare, *, entry: bool, preserve: bool
    ) -> None:
        self.memory = Memory([tensor.type for tensor in graph.tensors])
        slots = graph.tensor_indices()
        self.shapes = {slot: tensor.shape for tensor, slot in slots.items() if tensor not in unknown}
        self._inputs = [slots[tensor] for tensor in graph.inputs]
        self._outputs = [slots[tensor] for tensor in graph.outputs]
        positions = {tensor: position for position, tensor in enumerate(graph.inputs)}
        self._sources = [positions.get(tensor) for tensor in graph.outputs]
        """For each output that is an input as well, its position among the inputs."""
        self._variables = {slot: _initial_value(tensor) for tensor, slot in slots.items() if tensor.is_variable}

        computed = [tensor for node in graph.nodes for tensor in node.outputs]
        kept = dict.fromkeys((*graph.outputs, *(computed if preserve else ())))
        planner = _Planner(self.memory, slots, unknown, prepare, entry)
        planner.add_sources(graph)
        self._steps = list(planner.steps(graph, claim, kept))
        planner.load_constants(kept)
        _mark_dead(self._steps, {slots[tensor] for tensor in kept})

        shown = [tensor for tensor in kept if entry and not tensor.is_constant]
        self._unsettled = [slots[tensor] for tensor in shown if slots[tensor] not in planner.resident]
        for tensor in shown:
            if tensor not in unknown:
                self.memory.reserve(slots[tensor], tensor.shape)
        self._use(self._steps)
        self.reset_variables()

    def run(self) -> None:
        """Call it under `np.errstate(all="ignore")` if it `uses_numpy`."""
        for run in self._runs:
            run()
        if self._has_initializers:
            self._use([step for step in self._steps if not step.runs_once])

    def profile(self) -> list[KernelTime]:
        times = [time for step in self._steps for time in step.profile()]
        for slot in self._unsettled:
            self.memory.settle(slot)
        return times

    def call(self, *inputs: Array) -> list[Array]:
        """Run as a function. The results stay as they are through later calls."""
        values = self.memory.values
        for slot, value in zip(self._inputs, inputs, strict=True):
            values[slot] = value
        self.run()
        pairs = zip(self._outputs, self._sources, strict=True)
        return [self._result(slot) if source is None else inputs[source] for slot, source in pairs]

    def reset_variables(self) -> None:
        for slot, value in self._variables.items():
            self.memory.homes[slot][...] = value

    def _use(self, steps: list[NodeStep | DeviceStep]) -> None:
        self._steps, self._has_initializers = steps, any(step.runs_once for step in steps)
        self.uses_numpy = any(isinstance(step, NodeStep) for step in steps)
        self._runs: list[Callable[[], object]] = [step.shortest_call() for step in steps]
        self._runs += [functools.partial(self.memory.settle, slot) for slot in self._unsettled]

    def _result(self, slot: int) -> Array:
        value = self.memory.values[slot]
        assert value is not None
        return value.copy() if self.memory.homes else value


class _Planner:
    """Makes the steps, and gives the memory what they need from the start."""

    def __init__(self, memory: Memory, slots: dict[Tensor, int], unknown: set[Tensor], prepare: Prepare, entry: bool):
        self._memory, self._slots, self._unknown, self._prepare, self._entry = memory, slots, unknown, prepare, entry
        self.resident: set[int] = set()
        """The slots whose homes never move and are the only place where their values are written."""

    def add_sources(self, graph: Graph) -> None:
        """Give homes to the tensors that are neither constant nor computed."""
        supplied = {*graph.inputs, *graph.producers()}
        read = (*graph.outputs, *(tensor for node in graph.nodes for tensor in node.operands))
        empty = [x for x in read if x not in supplied and not x.is_constant and not x.is_variable]
        variables = [tensor for tensor in graph.tensors if tensor.is_variable]
        for tensor in (*(graph.inputs if self._entry else ()), *variables, *empty):
            self._memory.reserve(self._slots[tensor], tensor.shape)
            self.resident.add(self._slots[tensor])

    def load_constants(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor.is_constant:
                self._memory.values[self._slots[tensor]] = tensor.data

    def steps(self, graph: Graph, claim: Claim | None, kept: dict[Tensor, None]) -> Iterator[NodeStep | DeviceStep]:
        if claim is None:
            yield from self._node_steps(graph.nodes)
            return
        for partition in claim.partitions:
            if partition.delegated:
                wanted = [tensor for node in partition.nodes for tensor in node.outputs if tensor in kept]
                yield from self._device_steps(claim, partition.nodes, [*partition.outputs, *wanted])
            else:
                yield from self._node_steps(partition.nodes)

    def _node_steps(self, nodes: Iterable[Node]) -> Iterator[NodeStep]:
        for node in nodes:
            if not node.is_folded:
                self.load_constants(node.operands)
                checked = self._entry and self._unknown.isdisjoint((*node.operands, *node.outputs))
                evaluate = self._prepare(node, checked)
                yield NodeStep(node, evaluate, self._memory, self._slots_of(node.inputs), self._slots_of(node.outputs))

    def _device_steps(self, claim: Claim, nodes: list[Node], outputs: list[Tensor]) -> Iterator[DeviceStep]:
        if all(node.is_folded for node in nodes):
            return
        runner = claim.runner(nodes, [tensor for tensor in dict.fromkeys(outputs) if not tensor.is_constant])
        step = DeviceStep(runner, self._memory, self._slots_of(runner.inputs), self._slots_of(runner.outputs))
        if self._unknown.isdisjoint(runner.inputs):
            step.bind([tensor.shape for tensor in runner.inputs])
            if self._entry:
                step.fix(self.resident)
                self.resident.update(step.outputs)
        yield step

    def _slots_of(self, tensors: Iterable[Tensor | None]) -> list[int]:
        return [OMITTED if tensor is None else self._slots[tensor] for tensor in tensors]


def _mark_dead(steps: list[NodeStep | DeviceStep], kept: set[int]) -> None:
    """Have each array that NumPy makes dropped after its last use."""
    last_use = {slot: step for step in steps for slot in (*step.inputs, *step.outputs)}
    for slot in {slot for step in steps if isinstance(step, NodeStep) for slot in step.outputs} - kept:
        if isinstance(last := last_use[slot], NodeStep):
            last.dead.append(slot)


def _initial_value(variable: Tensor) -> int:
    """As in LiteRT, only int8 state starts at its zero point."""
    if variable.type is TensorType.INT8 and isinstance(variable.quantization, Quantization):
        return int(variable.quantization.zero_points[0])
    return 0
