"""Lowering a whole graph."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from delegate.compiler.ir.steps import Computation
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.lowering.complex_values import from_interleaved, interleaved
from delegate.compiler.lowering.tracing import Trace, Value, refuse
from delegate.compiler.target import Target
from delegate.errors import UnsupportedError
from delegate.graph import Evaluator, Graph, Node, Tensor, TensorType


def lower_graph(graph: Graph, target: Target, states: int = 0) -> Computation:
    """Shapes must have been inferred. Raises UnsupportedError with the reason if the device cannot run a node.

    The last `states` inputs keep their values between runs, and the last `states` outputs are their new values.
    """
    lowering, fed, wanted = _Lowering(target), len(graph.inputs) - states, len(graph.outputs) - states
    inputs = [lowering.add_input(tensor, is_state=place >= fed) for place, tensor in enumerate(graph.inputs)]
    for node in graph.nodes:
        if not node.is_folded:
            lowering.add_node(node)
    producers = graph.producers()
    outputs = [lowering.add_output(tensor, producers.get(tensor)) for tensor in graph.outputs[:wanted]]
    new_states = [
        lowering.add_output(tensor, producers.get(tensor), state)
        for tensor, state in zip(graph.outputs[wanted:], inputs[fed:], strict=True)
    ]
    trace = lowering.trace
    if trace.checks:
        outputs.append(lowering.copied(np.stack(trace.checks), None))
    return Computation(trace.steps, inputs[:fed], outputs, len(trace.checks), inputs[fed:], new_states)


class _Lowering:
    def __init__(self, target: Target) -> None:
        self.trace = Trace(target)
        self._values: dict[Tensor, Any] = {}
        self._evaluators: dict[Hashable, Evaluator] = {}
        self._outputs: set[Buffer] = set()

    def add_input(self, tensor: Tensor, is_state: bool) -> Buffer:
        if tensor.type is TensorType.COMPLEX64 and not (is_state or tensor.is_variable):
            pairs = self.trace.allocate(np.float32, (*tensor.shape, 2))
            self._values[tensor] = from_interleaved(self.trace, pairs)
            return pairs.buffer
        view = self.trace.allocate(_dtype(tensor), tensor.shape)
        view.buffer.is_mutable = is_state
        self._values[tensor] = Value(self.trace, view, tensor.is_variable)
        return view.buffer

    def add_node(self, node: Node) -> None:
        operands = [tensor and self._values.get(tensor, tensor.data) for tensor in node.inputs]
        _require_traceable(node, operands)
        try:
            with self.trace.working_for([node]), np.errstate(all="ignore"):
                result = self._evaluator(node)(*operands)
                parts = result if isinstance(result, list) else [result]
                self._values.update(zip(node.outputs, map(_as_declared, parts, node.outputs), strict=True))
        except (TypeError, ValueError, IndexError) as error:
            # NumPy's own complaints about an operand that is not an array arrive as these.
            raise UnsupportedError(f"it does not lower for these operands: {error}") from error

    def add_output(self, tensor: Tensor, producer: Node | None, state: Buffer | None = None) -> Buffer:
        """The buffer of a result. Fusion removes most copies, but not one of unchanged state or of a partial update."""
        x = self._values.get(tensor, tensor.data)
        if tensor.type is TensorType.COMPLEX64:
            with self.trace.working_for([producer] if producer else []):
                x = interleaved(x)
        if isinstance(x, Value) and x.view.runs() == View.new(x.dtype, (x.view.buffer.size,)).runs():
            buffer = x.view.buffer
            if buffer is state or (buffer.base and buffer not in self._outputs):
                self._outputs.add(buffer)
                return buffer
        return self.copied(x, producer)

    def copied(self, x: Any, producer: Node | None) -> Buffer:
        """For a node that only makes a view, this copy is all the work."""
        with self.trace.working_for([producer] if producer else []):
            return self.trace.copy(x, self.trace.allocate(x.dtype, x.shape)).view.buffer

    def _evaluator(self, node: Node) -> Evaluator:
        """An unrolled loop repeats a node at each turn, and preparing it may unpack weights or fill tables."""
        if not any(tensor.quantization for tensor in node.operands):
            return node.op.prepare(node)
        key = node.op, *map(_identity, (*node.inputs, None, *node.outputs, *node.intermediates))
        if key not in self._evaluators:
            self._evaluators[key] = node.op.prepare(node)
        return self._evaluators[key]


def _identity(tensor: Tensor | None) -> Hashable:
    if tensor is None or tensor.is_constant or tensor.is_variable:
        return tensor
    return tensor.shape, tensor.type, tensor.quantization


def _require_traceable(node: Node, operands: list[Any]) -> None:
    if not node.op.is_pure and not any(tensor.is_variable for tensor in node.operands):
        refuse("kernel for this op")
    if any(isinstance(operands[position], Value) for position in node.op.static_inputs if position < len(operands)):
        raise UnsupportedError("the shape of its output depends on values that are known only at run time")


def _dtype(tensor: Tensor) -> np.dtype[Any]:
    if not tensor.type.is_native:
        refuse(f"{tensor.type.name.lower()} values")
    return tensor.type.dtype


def _as_declared(x: Any, tensor: Tensor) -> Any:
    if x.shape != tensor.shape:
        raise UnsupportedError("the shape of its output is known only at run time")
    return x.astype(_dtype(tensor)) if isinstance(x, Value) else np.asarray(x, _dtype(tensor))
