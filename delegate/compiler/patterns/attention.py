"""Finding attention: a product, perhaps scaled and masked, then a softmax, and then another product."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delegate.compiler.lowering.attention import attend
from delegate.graph import Evaluator, Graph, Node, Op, Shape, Tensor, TensorType
from delegate.ops.core.options import Activation
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.softmax import Softmax
from delegate.sizes import estimate, is_open

_LEAST_BETA = 1e-3
"""With less, a hidden key might keep some weight."""
_NARROW_HEAD, _LEAST_NARROW_KEYS = 32, 512
"""With narrow heads the softmax is much of the work, and plain steps do it sooner while the scores stay in cache."""
_WIDEST_HEAD = 512
"""A kernel keeps whole rows of queries and results on the stack or in local memory."""


@dataclass(frozen=True)
class FusedAttention(Op):
    """Takes the first product's operands, the second one's right operand, and perhaps a mask."""

    name = "ATTENTION"
    first: BatchMatMul
    second: BatchMatMul
    scale: float
    beta: float
    shapes: tuple[Shape, Shape, Shape]
    """Of the scores: as the first product gives them, where they are masked, and as the second takes them."""
    hidden_scores: tuple[float, bool] | None
    """For a boolean mask: what a hidden score becomes, and the value of the mask that hides it."""

    def prepare(self, node: Node) -> Evaluator:
        def evaluate(queries: Any, keys: Any, values: Any, mask: Any = None) -> Any:
            scores, masked, weights = self.shapes
            queries = queries.swapaxes(-1, -2) if self.first.adj_x else queries
            keys, values = self.first.arrange(keys).swapaxes(-1, -2), self.second.arrange(values)
            queries, keys = (np.broadcast_to(x, scores[:-2] + x.shape[-2:]) for x in (queries, keys))
            values = np.broadcast_to(values, weights[:-2] + values.shape[-2:]).reshape(scores[:-2] + values.shape[-2:])
            masking = None if mask is None else (mask, masked, self.hidden_scores)
            return attend(queries, keys, values, masking, self.scale, self.beta).reshape(node.outputs[0].shape)

        return evaluate


def with_fused_attention(graph: Graph, least_keys: int) -> Graph:
    """The same graph with one node for each float attention over at least that many keys."""
    matcher, replacements = _Matcher(graph), dict[Node, Node | None]()
    for node in graph.nodes:
        if (found := matcher.match(node)) and _is_long(node, least_keys):
            replacements |= dict.fromkeys(found[1]) | {node: found[0]}
    return replace(graph, nodes=[kept for node in graph.nodes if (kept := replacements.get(node, node))])


def _is_long(second: Node, least_keys: int) -> bool:
    is_narrow = second.outputs[0].shape[-1] < _NARROW_HEAD
    return estimate(second.operands[0].shape[-1]) >= (max(least_keys, _LEAST_NARROW_KEYS) if is_narrow else least_keys)


class _Matcher:
    """Walks back from the second product. Each tensor on the way must have no other use."""

    def __init__(self, graph: Graph) -> None:
        self._producers = graph.producers()
        self._uses = Counter([*graph.outputs, *(tensor for node in graph.nodes for tensor in node.operands)])

    def match(self, second: Node) -> tuple[Node, list[Node]] | None:
        """The fused node, and the others that it replaces."""
        if not _is_float_product(second) or not isinstance(second.op, BatchMatMul) or second.op.adj_x:
            return None
        self._passed: list[Node] = []
        weights, values = second.operands
        if not (softmax := self._source(weights, "SOFTMAX")) or not isinstance(softmax.op, Softmax):
            return None
        scores, mask, masked, hidden = self._before_mask(softmax.operands[0])
        scores, scale = self._before_scaling(scores)
        first = self._source(scores, "BATCH_MATMUL")
        if not first or not _is_float_product(first) or not isinstance(first.op, BatchMatMul):
            return None
        shapes = first.outputs[0].shape, masked, weights.shape
        if not _fits(first, second) or not _LEAST_BETA <= softmax.op.beta < np.inf:
            return None
        op = FusedAttention(first.op, second.op, scale, softmax.op.beta, shapes, hidden)
        return Node(op, [*first.operands, values, *filter(None, [mask])], second.outputs), self._passed

    def _source(self, tensor: Tensor, *names: str) -> Node | None:
        """The node with one of these ops that makes the tensor, perhaps through reshapes that keep its rows whole."""
        passed = []
        while (node := self._producers.get(tensor)) and self._uses[tensor] == 1 and tensor.type is TensorType.FLOAT32:
            passed.append(node)
            if (
                node.op.name in names
                and getattr(node.op, "fused_activation_function", Activation.NONE) is Activation.NONE
            ):
                self._passed += passed
                return node
            if node.op.name != "RESHAPE" or node.operands[0].shape[-1:] != tensor.shape[-1:]:
                break
            tensor = node.operands[0]
        return None

    def _before_mask(self, tensor: Tensor) -> tuple[Tensor, Tensor | None, Shape, tuple[float, bool] | None]:
        """The scores, the mask, the shape in which they meet, and `FusedAttention.hidden_scores`."""
        if not (node := self._source(tensor, "ADD", "SELECT_V2", "SELECT")):
            return tensor, None, tensor.shape, None
        shape, (*condition, one, other) = node.outputs[0].shape, node.operands
        scores, rest = (one, other) if self._leads_to_product(one) else (other, one)
        if scores.size != math.prod(shape):
            return node.outputs[0], None, shape, None
        if not condition:
            return scores, rest, shape, None
        # Zero stands for a score that is kept, and SELECT's short condition would pick along the first axis.
        if not (number := _only_value(rest)) or (node.op.name == "SELECT" and condition[0].shape != shape):
            return node.outputs[0], None, shape, None
        return scores, condition[0], shape, (number, rest is one)

    def _before_scaling(self, tensor: Tensor) -> tuple[Tensor, float]:
        scale = 1.0
        while node := self._source(tensor, "MUL", "DIV"):
            one, other = node.operands
            scores, factor = (other, one) if one.is_constant and node.op.name == "MUL" else (one, other)
            if not (number := _only_value(factor)) or scores.size != node.outputs[0].size or not np.isfinite(number):
                return node.outputs[0], scale
            tensor, scale = scores, scale * number if node.op.name == "MUL" else scale / number
        return tensor, scale

    def _leads_to_product(self, tensor: Tensor) -> bool:
        while (node := self._producers.get(tensor)) and node.op.name in ("RESHAPE", "MUL", "DIV"):
            tensor = next((operand for operand in node.operands if not operand.is_constant), node.operands[0])
        return node is not None and node.op.name == "BATCH_MATMUL"


def _fits(first: Node, second: Node) -> bool:
    """Whether the scores keep their rows, the values add nothing to the batch, and the heads are of a usual size."""
    scores, weights, result = first.outputs[0].shape, second.operands[0].shape, second.outputs[0].shape
    depth = first.operands[0].size // max(math.prod(first.operands[0].shape[:-2]) * scores[-2], 1)
    is_same_batch = math.prod(result[:-2]) == math.prod(weights[:-2])
    is_usual = (
        0 not in (depth, *result, *scores)
        and not is_open((depth, result[-1]))
        and max(depth, result[-1]) <= _WIDEST_HEAD
    )
    return scores[-2:] == weights[-2:] and is_same_batch and is_usual


def _is_float_product(node: Node) -> bool:
    tensors = (*node.operands, *node.outputs)
    return type(node.op) is BatchMatMul and all(x.type is TensorType.FLOAT32 and not x.is_constant for x in tensors)


def _only_value(tensor: Tensor) -> float | None:
    """That of a float constant whose values are all the same."""
    data = tensor.data if tensor.is_constant and not tensor.sparsity else None
    return float(data.flat[0]) if data is not None and data.size and (data == data.flat[0]).all() else None
