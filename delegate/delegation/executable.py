"""A partition that is ready to run for one set of input shapes: on the device, or on NumPy if that fails."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from delegate.compiler.plan import KernelTime, Plan
from delegate.delegation.report_builder import Outcome, reason_for
from delegate.delegation.variables import Variables
from delegate.devices.opencl import Program
from delegate.errors import DeviceError
from delegate.graph import Array, Graph, Tensor
from delegate.ops.applying import blaming, evaluator

Build: TypeAlias = Callable[[Graph, bool], tuple[Program, Plan]]
"""From a graph with inferred shapes, and a value for `Target.rearranges`, to its program and the plan behind that."""


class Executable:
    """A partition for one set of input shapes. Arrays are C-contiguous, and the caller keeps them alive."""

    def __init__(
        self, graph: Graph, build: Build, announce: Callable[[Outcome], None], resources: dict[Hashable, Any]
    ) -> None:
        self.output_shapes = [tensor.shape for tensor in graph.outputs]
        self._variables = Variables(graph, resources)
        self.outcome = Outcome()
        self._graph, self._announce = graph, announce
        self._states = [position for position, tensor in enumerate(graph.inputs) if tensor.is_variable]
        self._program: Program | None = None
        results = [*graph.outputs, *(graph.inputs[position] for position in self._states)]
        if all(tensor.is_constant for tensor in results):
            self._graph = Graph.around([], graph.inputs, graph.outputs)
            return
        self._build = functools.partial(build, Graph.around(graph.nodes, graph.inputs, results))
        if built := self._built(rearranges=True):
            self._program, self.outcome = built[0], Outcome(built[1].launches)

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        """A call that reads `inputs`, updates the variable ones in place and fills `outputs`."""
        held = self._variables
        return held.around(self._bind(self._program, [*inputs, *held.inputs], [*outputs, *held.outputs]))

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[KernelTime]:
        """Fill `outputs` and time each kernel. Variable inputs keep their values."""
        self._variables.load()
        inputs, outputs = [*inputs, *self._variables.inputs], [*outputs, *self._variables.outputs]
        if self._program is None:
            return _OnNumPy(self._graph).profile([array.copy() for array in inputs], outputs)
        try:
            return self._program.profile(inputs, [*outputs, *self._new_states(inputs)])
        except IndexError as error:
            raise RuntimeError(str(error)) from error

    def _built(self, rearranges: bool) -> tuple[Program, Plan] | None:
        try:
            return self._build(rearranges)
        except Exception as error:  # A fault of the compiler must not cost the user the answer.
            self._fall_back(error)
            return None

    @functools.cached_property
    def _direct_program(self) -> Program | None:
        """For runs that meet a NaN or an infinity. Most programs never need it."""
        built = self._built(rearranges=False)
        return built[0] if built else None

    def _bind(self, program: Program | None, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        if program is not None:
            try:
                return self._bind_program(program, inputs, outputs)
            except DeviceError as error:
                self._fall_back(error)
        on_numpy = _OnNumPy(self._graph)
        return lambda: on_numpy.run(inputs, outputs)

    def _bind_program(self, program: Program, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        new_states = self._new_states(inputs)
        launch = program.bind(inputs, [*outputs, *new_states])
        updates = [(inputs[position], new) for position, new in zip(self._states, new_states, strict=True)]
        direct = functools.cache(lambda: self._bind(self._direct_program, inputs, outputs))

        def call() -> None:
            try:
                launch()
            except IndexError as error:
                raise RuntimeError(str(error)) from error
            except FloatingPointError:
                direct()()
            else:
                for state, new in updates:
                    state[...] = new

        return call

    def _new_states(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.empty_like(inputs[position]) for position in self._states]

    def _fall_back(self, error: Exception) -> None:
        self._program, self.outcome = None, Outcome(failure=reason_for(error))
        self._announce(self.outcome)


class _OnNumPy:
    """The way out for a partition that is claimed already, and the way to fill outputs that need no launch."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._steps = [(node, evaluator(node)) for node in graph.nodes if not node.is_folded]
        self._constants = {tensor: tensor.data for tensor in graph.tensors if tensor.is_constant}

    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.profile(inputs, outputs)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[KernelTime]:
        values = self._constants | dict(zip(self._graph.inputs, inputs, strict=True))
        times = list(self._evaluate(values))
        for tensor, array in zip(self._graph.outputs, outputs, strict=True):
            array[...] = values[tensor]
        return times

    def _evaluate(self, values: dict[Tensor, Array | None]) -> Iterator[KernelTime]:
        for node, evaluate in self._steps:
            start = time.perf_counter()
            with blaming(node), np.errstate(all="ignore"):
                results = evaluate(*(None if tensor is None else values[tensor] for tensor in node.inputs))
            values.update(zip(node.outputs, results, strict=True))
            yield KernelTime("numpy", (node.op.name,), time.perf_counter() - start)
