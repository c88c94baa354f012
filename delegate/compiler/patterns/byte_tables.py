"""Any chain of elementwise ops on one 8-bit value is a table of 256 entries, as swish is in a quantized detector."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Array, Evaluator, Graph, Node, Op, Quantization, Tensor
from delegate.ops.core.applying import evaluator
from delegate.ops.core.elementwise import BYTES, Elementwise
from delegate.ops.core.primitives import take
from delegate.sizes import estimate

_LONG_FORMULAS = frozenset({"HARD_SWISH", "LEAKY_RELU", "PRELU"})
"""Ops that take longer than a look-up even alone."""
_LEAST_VALUES = 256


@dataclass(frozen=True)
class ByteTable(Op):
    name = "BYTE_TABLE"
    table: bytes

    def prepare(self, node: Node) -> Evaluator:
        table = np.frombuffer(self.table, node.outputs[0].type.dtype)
        return lambda x: take(table, x.astype(np.uint8))


class _Chain(NamedTuple):
    source: Tensor
    values: Array
    """For each byte of the source."""


def with_byte_tables(graph: Graph) -> Graph:
    """The same graph, in which the end of each chain reads its source. Fusion drops the links that nothing needs."""
    chains: dict[Tensor, _Chain] = {}
    nodes = []
    for node in graph.nodes:
        if chain := _extended(chains, node):
            chains[node.outputs[0]] = chain
        if chain and (any(x in chains for x in node.operands) or node.op.name in _LONG_FORMULAS):
            nodes.append(Node(ByteTable(chain.values.tobytes()), [chain.source], node.outputs))
        else:
            nodes.append(node)
    return replace(graph, nodes=nodes)


def _extended(chains: dict[Tensor, _Chain], node: Node) -> _Chain | None:
    fed = [tensor for tensor in node.operands if not tensor.is_constant]
    if not (fed and _is_pointwise(node)) or estimate(fed[0].size) < _LEAST_VALUES:
        return None
    known = {x: chains.get(x) or _Chain(x, np.arange(256, dtype=np.uint8).view(x.type.dtype)) for x in fed}
    source = known[fed[0]].source
    if any(chain.source is not source for chain in known.values()) or source.shape != node.outputs[0].shape:
        return None
    # An op that some bytes make fail, such as a division, keeps its check.
    with contextlib.suppress(ValueError, PreparationError, UnsupportedError), np.errstate(all="ignore"):
        operands = (known[x].values if x.data is None else x.data.ravel() for x in node.operands)
        (values,) = evaluator(node)(*operands)
        return _Chain(source, values)
    return None


def _is_pointwise(node: Node) -> bool:
    """Whether it does the same to every value."""
    tensors = (*node.operands, *node.outputs)
    has_one_scale = all(isinstance(x.quantization, Quantization) and x.quantization.scales.size == 1 for x in tensors)
    is_plain = all(x.type in BYTES and not x.is_variable and (x.size == 1 or not x.is_constant) for x in tensors)
    return (isinstance(node.op, Elementwise) or node.op.name == "QUANTIZE") and has_one_scale and is_plain
