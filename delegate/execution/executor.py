"""One subgraph as a list of calls over a tensor store."""

from __future__ import annotations

import functools
from collections.abc import Callable

from delegate.compiler.plan import KernelTime
from delegate.execution.binding import Binding, Given
from delegate.execution.call_builder import CallBuilder, Prepare, mark_dead
from delegate.execution.calls import NodeCall, PartitionCall
from delegate.execution.partitions import Claim
from delegate.execution.tensor_store import TensorStore
from delegate.graph import Array, Graph, Quantization, Tensor, TensorType


class Executor:
    """Runs a graph on which shapes were inferred, all but the `unknown` ones.

    The shapes of an `entry` subgraph are final, and its inputs and outputs have buffers for the user to reach. Those
    of a subgraph that nodes call may change. The graph is not kept, so constants that no call reads are freed.
    If `lazy`, a partition is compiled only when a run needs it.
    """

    def __init__(
        self,
        graph: Graph,
        unknown: set[Tensor],
        claim: Claim | None,
        prepare: Prepare,
        *,
        entry: bool,
        preserve: bool,
        lazy: bool = False,
    ) -> None:
        self.store = TensorStore([tensor.type for tensor in graph.tensors])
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
        builder = CallBuilder(self.store, slots, unknown, prepare, entry, lazy)
        builder.add_sources(graph)
        shown = [tensor for tensor in kept if entry and not tensor.is_constant]
        for tensor in shown:
            if tensor not in unknown:
                self.store.reserve(slots[tensor], tensor.shape, may_go_unused=True)
        self._calls = list(builder.calls(graph, claim, kept))
        builder.make_readable(kept)
        mark_dead(self._calls, {slots[tensor] for tensor in kept})

        self._copied_out = [slots[tensor] for tensor in shown if slots[tensor] not in builder.pinned]
        """The slots that the user may read, and whose values must be copied to their buffers after each run."""
        self._use(self._calls)
        self.reset_variables()

    @property
    def nbytes(self) -> int:
        """In its buffers and its partitions."""
        partitions = (call for call in self._calls if isinstance(call, PartitionCall))
        return sum(buffer.nbytes for buffer in self.store.buffers.values()) + sum(call.nbytes for call in partitions)

    @property
    def only_run(self) -> Callable[[], object] | None:
        """What `run` calls, if that is one partition and nothing else."""
        return self._runs[0] if len(self._runs) == 1 and not self.uses_numpy else None

    def run(self) -> None:
        """Call it under `np.errstate(all="ignore")` if it `uses_numpy`."""
        for run in self._runs:
            run()
        if self._has_initializers:
            self._use([call for call in self._calls if not call.runs_once])

    def bind(self, inputs: Given, outputs: Given) -> Callable[[], None]:
        """A run of an entry subgraph on the caller's memory. Call it as `run` is called."""
        return Binding(self._calls, self.store, self.shapes, inputs, outputs).run

    def profile(self) -> list[KernelTime]:
        times = [time for call in self._calls for time in call.profile()]
        for slot in self._copied_out:
            self.store.move_to_buffer(slot)
        return times

    def call(self, *inputs: Array) -> list[Array]:
        """Run as a function. The results stay as they are through later calls."""
        self.feed(*inputs)
        self.run()
        return self.results(*inputs)

    def feed(self, *inputs: Array) -> None:
        values = self.store.values
        for slot, value in zip(self._inputs, inputs, strict=True):
            values[slot] = value

    def results(self, *inputs: Array) -> list[Array]:
        pairs = zip(self._outputs, self._sources, strict=True)
        return [self._result(slot) if source is None else inputs[source] for slot, source in pairs]

    def reset_variables(self) -> None:
        for slot, value in self._variables.items():
            self.store.states[slot].on_host()[...] = value

    def _use(self, calls: list[NodeCall | PartitionCall]) -> None:
        self._calls, self._has_initializers = calls, any(call.runs_once for call in calls)
        self.uses_numpy = any(isinstance(call, NodeCall) for call in calls)
        self._runs: list[Callable[[], object]] = [call.fast_path() for call in calls]
        self._runs += [functools.partial(self.store.move_to_buffer, slot) for slot in self._copied_out]

    def _result(self, slot: int) -> Array:
        value = self.store.values[slot]
        assert value is not None
        return value.copy() if self.store.buffers else value


def _initial_value(variable: Tensor) -> int:
    """As in LiteRT, only int8 state starts at its zero point."""
    if variable.type is TensorType.INT8 and isinstance(variable.quantization, Quantization):
        return int(variable.quantization.zero_points[0])
    return 0
