"""Weight-only quantization: a DEQUANTIZE of constant weights joins the nodes that read them, and expands nothing."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from delegate.graph import Array, BlockQuantization, Evaluator, Graph, Node, Quantization, Tensor, TensorType
from delegate.ops.core.layer import Layer
from delegate.ops.core.primitives import block_matmul
from delegate.ops.core.storage import channel_scales, plain_values
from delegate.ops.core.weighted import Formula
from delegate.ops.nn.convolution import FullyConnected
from delegate.ops.nn.embedding import EmbeddingLookup
from delegate.ops.quantized.blockwise import Runs, has_block_shape
from delegate.passes.constant_folding import is_weight_only


@dataclass(frozen=True)
class WeightOnlyProduct(FullyConnected):
    """Its input stays float32, unlike that of a dynamic-range layer."""

    def float_product(self, layer: Layer) -> Evaluator:
        values = plain_values(layer.weights).T
        if has_block_shape(layer.weights):
            scales = Runs.of(layer.weights).scales.reshape(values.shape[1], -1).T
            return lambda x, _: block_matmul(x, values, scales)
        return lambda x, _: block_matmul(x, values, None) * channel_scales(layer.weights, 0)

    def activator(self, layer: Layer, bias: Array) -> Formula:
        """As for float weights."""
        return super().activator(replace(layer, weights=replace(layer.weights, type=TensorType.FLOAT32)), bias)


def with_quantized_weights(graph: Graph) -> Graph:
    """The same graph, in which products and look-ups read quantized weights themselves."""
    stored = {node.outputs[0]: node.operands[0] for node in graph.nodes if is_weight_only(node) and _is_symmetric(node)}
    nodes = [_reading(node, stored) for node in graph.nodes]
    needed = {*graph.outputs, *(tensor for node in nodes for tensor in node.operands)}
    return replace(graph, nodes=[node for node in nodes if not _is_unread(node, stored, needed)])


def _is_unread(node: Node, stored: dict[Tensor, Tensor], needed: set[Tensor]) -> bool:
    return any(tensor in stored and tensor not in needed for tensor in node.outputs)


def _is_symmetric(node: Node) -> bool:
    weights = node.operands[0]
    found = weights.quantization
    if isinstance(found, BlockQuantization):
        return has_block_shape(weights) and Runs.of(weights).zero_points is None
    if not isinstance(found, Quantization):
        return False
    is_by_row = found.scales.size == 1 or found.axis == 0
    return is_by_row and not found.zero_points.any() and bool(np.all(found.scales >= 0))


def _reading(node: Node, stored: dict[Tensor, Tensor]) -> Node:
    if len(node.inputs) < 2 or (weights := node.inputs[1]) not in stored or weights is None:
        return node
    inputs = [node.inputs[0], stored[weights], *node.inputs[2:]]
    if type(node.op) is FullyConnected and node.operands[0].type is TensorType.FLOAT32:
        return replace(node, op=WeightOnlyProduct(**vars(node.op)), inputs=inputs)
    return replace(node, inputs=inputs) if type(node.op) is EmbeddingLookup else node
