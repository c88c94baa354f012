"""Copies of a model that show chosen inner tensors, or that take those tensors' values from the caller."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from delegate.flatbuffer import write_model
from delegate.graph import Array, Graph, Model, Node, Signature, Tensor
from delegate.ops.movement.shapes import ShapeReader
from delegate.tools.engines import Arrays
from delegate.tools.loading import LoadedModel

_SIGNATURE = "probe"


def varying_tensors(graph: Graph) -> dict[Tensor, Node]:
    """The arrays that nodes compute from the inputs' values or from state, in order and each with its node.

    What follows from constants and shapes alone is left out, since its readers may need it to be constant.
    """
    varying = {tensor for tensor in graph.tensors if tensor.is_variable} | set(graph.inputs)
    for node in graph.nodes:
        if not isinstance(node.op, ShapeReader) and not (node.op.is_pure and varying.isdisjoint(node.operands)):
            varying.update(node.outputs)
    producers = graph.producers().items()
    return {x: node for x, node in producers if x in varying and x.size and x.type.is_native and not x.is_variable}


class Probes:
    """Two models with the nodes of the original. Each gives the original's outputs, and the values of `tensors`.

    `tapped` computes as the original does. In `forced`, the readers of those tensors read new inputs instead. Given the
    values from `tapped`, it redoes each run of nodes between them, and no error passes from one run to the next.
    """

    def __init__(self, loaded: LoadedModel, tensors: Sequence[Tensor]) -> None:
        self._loaded, self._graph = loaded, loaded.model.subgraphs[loaded.subgraph]
        self._indices = self._graph.tensor_indices()
        prefix = "".join((*loaded.inputs, *loaded.outputs)) + "#"  # Longer than any name that is taken.
        self.names = {tensor: f"{prefix}{self._indices[tensor]}" for tensor in tensors}
        self.tapped, self.forced = self._copy(is_forced=False), self._copy(is_forced=True)

    def forced_feed(self, feed: Mapping[str, Array], values: Mapping[str, Array]) -> Arrays:
        """`values` are the outputs of `tapped` for that feed."""
        return {name: feed[name] if name in feed else values[name] for name in self.forced.inputs}

    def _copy(self, is_forced: bool) -> LoadedModel:
        loaded, graph = self._loaded, self._graph.copy()

        def twins(named: Mapping[str, Tensor]) -> dict[str, Tensor]:
            return {name: graph.tensors[self._indices[tensor]] for name, tensor in named.items()}

        taps = twins({name: tensor for tensor, name in self.names.items()})
        inputs = twins(loaded.inputs) | (_cut_edges(graph, taps) if is_forced else {})
        graph.outputs = list(dict.fromkeys((*graph.outputs, *taps.values())))
        subgraphs = [graph if each is self._graph else each for each in loaded.model.subgraphs]
        model = Model(subgraphs, {_SIGNATURE: Signature(loaded.subgraph, inputs, twins(loaded.outputs) | taps)})
        return LoadedModel(loaded.name, model, {"model_content": write_model(model)}, _SIGNATURE)


def _cut_edges(graph: Graph, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Gives the readers of each tensor a new input of the graph in its place, and returns those inputs."""
    readers = graph.consumers()
    inputs: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        for node in readers[tensor]:
            given = inputs.setdefault(name, dataclasses.replace(tensor, data=None))
            node.inputs = [given if operand is tensor else operand for operand in node.inputs]
    graph.tensors += inputs.values()
    graph.inputs += inputs.values()
    return inputs
