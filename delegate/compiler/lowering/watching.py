"""Noticing a NaN or an infinity on its way to a rearranged convolution, which would spread it to other outputs.

To test each such layer's input would cost a pass over it. Most ops make no such value out of modest numbers, so it is
enough to test where one can come in: at the graph's inputs, and after the other ops.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from delegate.compiler.lowering.tracing import Trace, Value
from delegate.graph import Graph, Node, Tensor, TensorType
from delegate.ops.rearranging import Rearranging
from delegate.passes.matching import PADS

_TAME = {"CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "Convolution2DTransposeBias"}
_TAME |= {"MAX_POOL_2D", "AVERAGE_POOL_2D", "MEAN", "SUM", "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "DEQUANTIZE"}
_TAME |= {"RELU", "RELU6", "PRELU", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH", "GELU"}
_TAME |= {*PADS, "CONCATENATION", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}


def alarm(trace: Trace, graph: Graph, values: Mapping[Tensor, Any]) -> Any:
    """A flag that is set if a rearranged layer may have met such a value. None if none can."""
    layers = (node for node in graph.nodes if id(node.op) in trace.rearranged)
    watched = [x for tensor in _entrances(graph, layers) if isinstance(x := values.get(tensor), Value)]
    if not watched:
        return None
    buffers, steps = {x.view.buffer for x in watched}, trace.steps
    # The test comes as early as it can, so that it keeps no buffer alive.
    ready = max((n for n, step in enumerate(steps, 1) if any(x.buffer in buffers for x, _ in step.stores)), default=0)
    later, steps[ready:] = steps[ready:], []
    with trace.working_for([]):
        # Squares also give away a number so large that a transform could overflow on it.
        flag = ~np.isfinite(sum(np.sum(x * x) for x in watched))
    steps += later
    return flag


def _entrances(graph: Graph, layers: Iterable[Node]) -> list[Tensor]:
    needed, found = {tensor for layer in layers for tensor in layer.operands}, []
    for node in reversed(graph.nodes):
        if results := [tensor for tensor in node.outputs if tensor in needed and _is_computed_float(tensor)]:
            if _is_tame(node):
                needed.update(node.operands)
            else:
                found += results
    return found + [tensor for tensor in graph.inputs if tensor in needed and _is_computed_float(tensor)]


def _is_computed_float(tensor: Tensor) -> bool:
    return tensor.type is TensorType.FLOAT32 and not tensor.is_constant


def _is_tame(node: Node) -> bool:
    constants = (tensor.data for tensor in node.operands if tensor.data is not None and tensor.data.dtype.kind == "f")
    return (node.op.name in _TAME or isinstance(node.op, Rearranging)) and all(np.isfinite(x).all() for x in constants)
