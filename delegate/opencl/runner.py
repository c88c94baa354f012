"""Running one partition: compiled for each set of input shapes that it meets, and on NumPy if that fails."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from delegate.errors import DeviceError
from delegate.graph import Array, Graph, Node, Shape, Tensor
from delegate.opencl.device import Program
from delegate.opencl.forms.plan import KernelTime, Plan
from delegate.opencl.report import Outcome, reason_for
from delegate.opencl.surroundings import Surroundings
from delegate.opencl.variables import Variables
from delegate.ops.applying import blaming, evaluator
from delegate.passes.inlining import flattened

PLANS_KEPT = 8
"""How many sets of input shapes a runner stays compiled for."""

Build: TypeAlias = Callable[[Graph], tuple[Program, Plan]]
"""From a graph with inferred shapes to its program, and the plan behind that."""


class Runner:
    """Sees through folded nodes: their results are constants, so they are neither among its inputs nor its outputs."""

    def __init__(
        self,
        nodes: Iterable[Node],
        outputs: Iterable[Tensor],
        build: Build,
        record: Callable[[Outcome], None],
        lent: Surroundings | None = None,
    ) -> None:
        lent = lent or Surroundings()
        self._subgraphs, self._resources = lent.subgraphs, lent.resources
        working = [node for node in nodes if not node.is_folded]
        computed = {tensor for node in working for tensor in node.outputs}
        read = dict.fromkeys(tensor for node in working for tensor in node.operands)
        self.inputs = [tensor for tensor in read if tensor not in computed and not tensor.is_constant]
        self.outputs = [tensor for tensor in outputs if not tensor.is_constant]
        self._graph = Graph.around(working, self.inputs, self.outputs)
        self._build, self._announce = build, record
        self._executables: OrderedDict[tuple[Shape, ...], Executable] = OrderedDict()

    def prepare(self, input_shapes: Iterable[Sequence[int]]) -> Executable:
        """Raises PreparationError if the nodes cannot take these shapes."""
        shapes = tuple(tuple(map(int, shape)) for shape in input_shapes)
        if shapes not in self._executables:
            self._executables[shapes] = Executable(self._shaped(shapes), self._build, self._announce, self._resources)
            if len(self._executables) > PLANS_KEPT:
                self._executables.popitem(last=False)
        self._executables.move_to_end(shapes)
        executable = self._executables[shapes]
        self._announce(executable.outcome)
        return executable

    def _shaped(self, shapes: Sequence[Shape]) -> Graph:
        graph = self._graph.copy()
        for tensor, shape in zip(graph.inputs, shapes, strict=True):
            tensor.shape = shape
        return flattened(graph, self._subgraphs)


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
        try:
            self._program, plan = build(Graph.around(graph.nodes, graph.inputs, results))
            self.outcome = Outcome(plan.launches)
        except Exception as error:  # A fault of the compiler must not cost the user the answer.
            self._fall_back(error)

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        """A call that reads `inputs`, updates the variable ones in place and fills `outputs`."""
        held = self._variables
        return held.around(self._bind([*inputs, *held.inputs], [*outputs, *held.outputs]))

    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        if self._program is not None:
            try:
                return self._bind_program(self._program, inputs, outputs)
            except DeviceError as error:
                self._fall_back(error)
        on_numpy = _OnNumPy(self._graph)
        return lambda: on_numpy.run(inputs, outputs)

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

    def _bind_program(self, program: Program, inputs: Sequence[Array], outputs: Sequence[Array]) -> Callable[[], None]:
        new_states = self._new_states(inputs)
        launch = program.bind(inputs, [*outputs, *new_states])
        updates = [(inputs[position], new) for position, new in zip(self._states, new_states, strict=True)]

        def call() -> None:
            try:
                launch()
            except IndexError as error:
                raise RuntimeError(str(error)) from error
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
