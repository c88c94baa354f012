"""One partition, ready for each set of input shapes that it meets."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Sequence

from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching.open_plan_cache import Shapes
from delegate.delegation.caching.origins import Deferred
from delegate.delegation.executable import Executable
from delegate.delegation.provisional import Provisional
from delegate.delegation.report_builder import PartitionRecord
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.varying import VaryingSizes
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
        graph, self._record = Graph.around(working, self.inputs, self.outputs), record
        is_settled = context.origin and all(tensor not in context.guessed for tensor in (*read, *computed))
        origin = (context.origin, record.nodes) if is_settled else None
        # Keeping `guessed` would keep the whole subgraph, and constants that no call reads.
        self._exact = _ExactPlans(graph, builder, record, RuntimeContext(context.subgraphs, context.resources), origin)
        self._stored_shapes, self._sizes_vary = tuple(tensor.shape for tensor in self.inputs), context.sizes_vary
        self._executables: Recent[Executable | Provisional] = Recent(lambda executable: executable.nbytes)
        self._varying: VaryingSizes | None = None

    def prepare(self, input_shapes: Iterable[Sequence[int]], in_place: InPlace = ()) -> Executable | Provisional:
        """Raises PreparationError if the nodes cannot take these shapes."""
        shapes = tuple(tuple(map(int, shape)) for shape in input_shapes)
        executable = self._executables.get((shapes, in_place), functools.partial(self._make, shapes, in_place))
        self._record.note(executable.outcome)
        return executable

    def output_shapes(self, input_shapes: Iterable[Sequence[int]]) -> list[Shape]:
        """Like those of `prepare`, without compiling."""
        return self._exact.at(tuple(map(tuple, input_shapes)), compiles=False).output_shapes

    def _make(self, shapes: Shapes, in_place: InPlace) -> Executable | Provisional:
        is_fixed = shapes == self._stored_shapes and not self._sizes_vary and self._varying is None
        if is_fixed or in_place or not self._exact.builder.options.opens_sizes:
            return self._exact.at(shapes, in_place=in_place)
        if self._varying is None:
            exact, seen = self._exact, [self._stored_shapes] if self._sizes_vary else []
            self._varying = VaryingSizes(
                exact.graph, exact.context.subgraphs, exact.builder, self._record, exact.at, seen
            )
        return self._varying.executable(shapes)


@dataclasses.dataclass(frozen=True)
class _ExactPlans:
    """It knows nothing of its runner, so that dropping an interpreter frees its plans at once."""

    graph: Graph
    builder: ProgramBuilder
    record: PartitionRecord
    context: RuntimeContext
    origin: Hashable

    @without_collections()
    def at(self, shapes: Shapes, compiles: bool = True, in_place: InPlace = ()) -> Executable:
        expand = functools.partial(inline_control_flow, subgraphs=self.context.subgraphs)
        if self.origin and list(shapes) == [tensor.shape for tensor in self.graph.inputs]:
            # Every shape is right already, so the graph is expanded only if the cache has no plan for it.
            graph, deferred = dataclasses.replace(self.graph), Deferred((self.origin, in_place), expand)
        else:
            graph, deferred = self.graph.copy(), None
            for tensor, shape in zip(graph.inputs, shapes, strict=True):
                tensor.shape = shape
            graph = expand(graph)
        return Executable(graph, self.builder, self.record, self.context.resources, in_place, deferred, compiles)
