"""One partition, compiled for each set of input shapes that it meets."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from delegate.delegation.executable import Build, Executable
from delegate.delegation.report_builder import Outcome
from delegate.delegation.runtime_context import RuntimeContext
from delegate.graph import Graph, Node, Shape, Tensor
from delegate.passes.inlining import flattened

PLANS_KEPT = 8
"""How many sets of input shapes a runner stays compiled for."""


class Runner:
    """Sees through folded nodes: their results are constants, so they are neither among its inputs nor its outputs."""

    def __init__(
        self,
        nodes: Iterable[Node],
        outputs: Iterable[Tensor],
        build: Build,
        record: Callable[[Outcome], None],
        lent: RuntimeContext | None = None,
    ) -> None:
        lent = lent or RuntimeContext()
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
