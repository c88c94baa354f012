"""Whether each partition could serve sizes that vary from one plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from delegate import passes
from delegate.compiler.pipeline import lower_and_fuse
from delegate.compiler.target import Target
from delegate.delegation.report import PartitionReport, VaryingPartition
from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Array, Graph
from delegate.ops.control.resources import fold_handles
from delegate.passes.inlining import inline_control_flow
from delegate.passes.opening import longer_than_one, marked_axes, opened, require_stateless, varying_axes
from delegate.sizes import is_open
from delegate.tools.loading import LoadedModel


def varying_partitions(
    loaded: LoadedModel, feed: Mapping[str, Array], partitions: Sequence[PartitionReport]
) -> list[VaryingPartition]:
    """For the axes that the file marks, and those on which the feed differs from it. An axis of 1 is taken to stay."""
    subgraphs = loaded.model.subgraphs
    graph, fed = (
        subgraphs[loaded.subgraph].copy(),
        {tensor.name: feed[name].shape for name, tensor in loaded.inputs.items()},
    )
    example = [fed.get(tensor.name, tensor.shape) for tensor in graph.inputs]
    axes = marked_axes(graph) | varying_axes([[tensor.shape for tensor in graph.inputs], example])
    own = [part for part in partitions if part.delegated and part.subgraph == loaded.subgraph]
    if not (axes := longer_than_one(axes, example)):
        return []

    def infer(copy: Graph) -> Graph:
        passes.infer_shapes(copy, subgraphs)
        return copy

    fold_handles(graph)
    try:
        inferred, _ = opened(graph, example, axes, infer, needed=axes)
    except (UnsupportedError, PreparationError) as error:
        return [VaryingPartition(part.subgraph, part.nodes, "exact", str(error)) for part in own]
    return list(filter(None, (_examined(inferred, subgraphs, part) for part in own)))


def _examined(graph: Graph, subgraphs: Sequence[Graph], part: PartitionReport) -> VaryingPartition | None:
    inputs, outputs = ([graph.tensors[index] for index in side] for side in (part.inputs, part.outputs))
    inputs, nodes = [x for x in inputs if not x.is_constant], [graph.nodes[index] for index in part.nodes]
    if not any(is_open(tensor.shape) for tensor in inputs):
        return None
    try:
        require_stateless(partition := Graph.around(nodes, inputs, outputs).copy())
        passes.optimize(partition := inline_control_flow(partition, subgraphs))
        lower_and_fuse(partition, Target())
    except (UnsupportedError, PreparationError) as error:
        return VaryingPartition(part.subgraph, part.nodes, "exact", str(error))
    return VaryingPartition(part.subgraph, part.nodes, "open", None)
