"""Lowering a whole graph."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import Buffer
from delegate.compiler.lowering.repeats import Repeats
from delegate.compiler.lowering.tracing import Trace, Value, refuse
from delegate.compiler.lowering.watching import alarm
from delegate.compiler.target import Target
from delegate.errors import UnsupportedError
from delegate.graph import Graph, Node, Tensor


@dataclass(frozen=True)
class Lowered:
    steps: list[Step]
    inputs: list[Buffer]
    outputs: list[Buffer]
    """The graph's, and then the flags of the checks if there are any."""
    checks: int
    has_alarm: bool = False


def lower_graph(graph: Graph, target: Target) -> Lowered:
    """Shapes must have been inferred. Raises UnsupportedError with the reason if the device cannot run a node."""
    trace = Trace(target)
    values: dict[Tensor, Any] = {tensor: _input(trace, tensor) for tensor in graph.inputs}
    given = {tensor: x.copy() for tensor, x in values.items()}
    inputs = [given[tensor].view.buffer for tensor in graph.inputs]
    repeats = Repeats(trace, _lower)
    for node in graph.nodes:
        if not node.is_folded:
            operands = [tensor and values.get(tensor, tensor.data) for tensor in node.inputs]
            with trace.working_for([node]):
                values.update(zip(node.outputs, repeats.lower(node, operands), strict=True))
    producers = graph.producers()
    outputs = [_output(trace, values.get(tensor, tensor.data), producers.get(tensor)) for tensor in graph.outputs]
    flag = alarm(trace, graph, values | given)
    trace.checks += [] if flag is None else [flag]
    outputs += [_output(trace, np.stack(trace.checks), None)] if trace.checks else []
    return Lowered(trace.steps, inputs, outputs, len(trace.checks), flag is not None)


def _output(trace: Trace, x: Any, producer: Node | None) -> Buffer:
    """For a node that only makes a view, this copy is all the work."""
    with trace.working_for([producer] if producer else []):
        return trace.copy(x, trace.allocate(x.dtype, x.shape)).view.buffer


def _input(trace: Trace, tensor: Tensor) -> Value:
    return Value(trace, trace.allocate(_dtype(tensor), tensor.shape), tensor.is_variable)


def _dtype(tensor: Tensor) -> np.dtype[Any]:
    if not tensor.type.is_native:
        refuse(f"{tensor.type.name.lower()} values")
    return tensor.type.dtype


def _lower(node: Node, operands: list[Any]) -> list[Any]:
    if not node.op.is_pure and not any(tensor.is_variable for tensor in node.operands):
        refuse("kernel for this op")
    if any(isinstance(operands[position], Value) for position in node.op.static_inputs if position < len(operands)):
        raise UnsupportedError("the shape of its output depends on values that are known only at run time")
    try:
        with np.errstate(all="ignore"):
            result = node.op.prepare(node)(*operands)
    except (TypeError, ValueError, IndexError) as error:
        # NumPy's own complaints about an operand that is not an array arrive as these.
        raise UnsupportedError(f"it does not lower for these operands: {error}") from error
    parts = result if isinstance(result, list) else [result]
    return [_as_declared(part, tensor) for part, tensor in zip(parts, node.outputs, strict=True)]


def _as_declared(x: Any, tensor: Tensor) -> Any:
    if x.shape != tensor.shape:
        raise UnsupportedError("the shape of its output is known only at run time")
    return x.astype(_dtype(tensor)) if isinstance(x, Value) else np.asarray(x, _dtype(tensor))
