"""Mending a fault of the exporter's, by which a boolean mask hides nothing."""

from __future__ import annotations

import numpy as np

from delegate.graph import Graph, Model, Node, Tensor, TensorType
from delegate.language.masks import hidden_score
from delegate.ops.elementwise.logic import SelectV2


def repair_boolean_masks(model: Model) -> bool:
    """In place. Returns whether there was anything to mend.

    With `use_bool_mask` and no attention composite, litert-torch 0.10 casts the mask to 1 and 0 and adds that to the
    scores, so each token sees the whole cache. We add 0 and a very low score instead, as a float mask does.
    """
    masks = (signature.inputs.get("mask") for signature in model.signatures.values())
    if not any(mask is not None and mask.type is TensorType.BOOL for mask in masks):
        return False
    casts = [(graph, node) for graph in model.subgraphs for node in _casts_added_to_scores(graph)]
    for graph, node in casts:
        dtype = node.outputs[0].type.dtype
        scores = [Tensor.of(np.array(score, dtype)) for score in (0, hidden_score(dtype))]
        graph.tensors += scores
        node.op, node.inputs, node.version = SelectV2(), [*node.inputs, *scores], 1
    if casts:
        model.content = None  # Or plans would be filed under the file, which says something else.
    return bool(casts)


def _casts_added_to_scores(graph: Graph) -> list[Node]:
    consumers = graph.consumers()

    def feeds_only(node: Node, name: str, *later: str) -> bool:
        readers = consumers[node.outputs[0]]
        return bool(readers) and all(
            each.op.name == name and (not later or feeds_only(each, *later)) for each in readers
        )

    return [
        node
        for node in graph.nodes
        if node.op.name == "CAST"
        and [tensor.type for tensor in node.operands] == [TensorType.BOOL]
        and feeds_only(node, "ADD", "SOFTMAX")
    ]
