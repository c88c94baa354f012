"""One partition, compiled for each set of input shapes that it meets."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching.origins import Deferred
from delegate.delegation.executable import Executable
from delegate.delegation.report_builder import PartitionRecord
from delegate.delegation.runtime_context import RuntimeContext
from delegate.execution.partitions import InPlace
from delegate.graph import Graph, Node, Shape, Tensor
from delegate.importing import without_collections
from delegate.passes.inlining import inline_control_flow
from delegate.recent import Recent


class Runner:
    """Sees through folded nodes: their results are constants, so they are neither among its inputs nor its outputs."""

    def __init__(
        self,
        nodes: Iterable[Node],
        outputs: Iterable[Tensor],
        builder: ProgramBuilder,
        record: PartitionRecord,
        context: RuntimeContext,
    ) -> None:
        working = [node for node in nodes if not node.is_folded]
        computed = {tensor for node in working for tensor in node.outputs}
        read = dict.fromkeys(tensor for node in working for tensor in node.operands)
        self.inputs = [tensor for tensor in read if tensor not in computed and not tensor.is_constant]
        self.outputs = [tensor for tensor in outputs if not tensor.is_constant]
        self._graph = Graph.around(working, self.inputs, self.outputs)
        self._builder, self._record = builder, record
        self._subgraphs, self._resources = context.subgraphs, context.resources
        is_settled = context.origin and all(tensor not in context.guessed for tensor in (*read, *computed))
        self._origin = (context.origin, record.nodes) if is_settled else None
        self._executables = Recent[Executable]()

    def prepare(self, input_shapes: Iterable[Sequence[int]], in_place: InPlace = ()) -> Executable:
        """Raises PreparationError if the nodes cannot take these shapes."""
        shapes = tuple(tuple(map(int, shape)) for shape in input_shapes)
        executable = self._executables.get((shapes, in_place), functools.partial(self._compile, shapes, in_place))
        self._record.note(executable.outcome)
        return executable

    @without_collections()
    def _compile(self, shapes: Sequence[Shape], in_place: InPlace) -> Executable:
        expand = functools.partial(inline_control_flow, subgraphs=self._subgraphs)
        if self._origin and list(shapes) == [tensor.shape for tensor in self._graph.inputs]:
            # Every shape is right already, so the graph is expanded only if the cache has no plan for it.
            graph, deferred = dataclasses.replace(self._graph), Deferred((self._origin, in_place), expand)
        else:
            graph, deferred = self._graph.copy(), None
            for tensor, shape in zip(graph.inputs, shapes, strict=True):
                tensor.shape = shape
            graph = expand(graph)
        return Executable(graph, self._builder, self._record, self._resources, in_place, deferred)
