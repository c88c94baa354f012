"""Lowering a whole graph."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from delegate.cancelling import stop_if_unwanted
from delegate.compiler.ir.steps import Computation
from delegate.compiler.ir.views import Buffer, View
from delegate.compiler.lowering.complex_values import from_interleaved, interleaved
from delegate.compiler.lowering.tracing import Trace, Value, refuse
from delegate.compiler.target import Target
from delegate.errors import UnknownSizeError, UnsupportedError
from delegate.graph import Evaluator, Graph, Node, Tensor, TensorType
from delegate.passes.size_folding import holds_sizes, involves_open_sizes
from delegate.sizes import scope_of


def lower_graph(graph: Graph, target: Target, states: int = 0) -> Computation:
    """Shapes must have been inferred. Raises UnsupportedError with the reason if the device cannot run a node.

    The last `states` inputs keep their values between runs, and the last `states` outputs are their new values.
    """
    lowering, fed, wanted = (
        _Lowering(Trace(target, states > 0)),
        len(graph.inputs) - states,
        len(graph.outputs) - states,
    )
    if scope := scope_of(size for tensor in graph.inputs for size in tensor.shape):
        scope.tracer = lowering.trace
    inputs = [lowering.add_input(tensor, is_state=place >= fed) for place, tensor in enumerate(graph.inputs)]
    for node in graph.nodes:
        stop_if_unwanted()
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
    return Computation(trace.steps, inputs[:fed], outputs, len(trace.checks), inputs[fed:], new_states, scope=scope)


class _Lowering:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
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
        try:
            with self.trace.working_for([node]), np.errstate(all="ignore"):
                operands = self._operands(node)
                _require_traceable(node, operands)
                result = self._evaluator(node)(*operands)
                parts = result if isinstance(result, list) else [result]
                self._values.update(zip(node.outputs, map(_as_declared, parts, node.outputs), strict=True))
        except UnknownSizeError:
            raise UnsupportedError(f"{node.op.name} needs to know a size that varies") from None
        except (TypeError, ValueError, IndexError) as error:
            # NumPy's own complaints about an operand that is not an array arrive as these.
            raise UnsupportedError(f"it does not lower for these operands: {error}") from error

    def add_output(self, tensor: Tensor, producer: Node | None, state: Buffer | None = None) -> Buffer:
        """The buffer of a result. Fusion removes most copies, but not one of unchanged state or of a partial update."""
        with self.trace.working_for([producer] if producer else []):
            x = interleaved(self._value(tensor)) if tensor.type is TensorType.COMPLEX64 else self._value(tensor)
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

    def _operands(self, node: Node) -> list[Any]:
        """NumPy cannot give constants an open shape, so a node that reads nothing else gets them as symbolic arrays."""
        static = node.op.static_inputs
        operands: list[Any] = [
            x and (self._values.get(x, x.data) if n in static else self._value(x)) for n, x in enumerate(node.inputs)
        ]
        if any(isinstance(x, Value) for x in operands) or not involves_open_sizes(node):
            return operands
        return [x if x is None or n in static else self.trace.value(x) for n, x in enumerate(operands)]

    def _value(self, tensor: Tensor) -> Any:
        if tensor not in self._values and tensor.data is not None and holds_sizes(tensor):
            sizes = np.stack([self.trace.scalar(size) for size in tensor.data.flat])
            return sizes.reshape(tensor.shape).astype(tensor.type.dtype)
        return self._values.get(tensor, tensor.data)

    def _evaluator(self, node: Node) -> Evaluator:
        """An unrolled loop repeats a node at each turn, and preparing it may unpack weights or fill tables."""
        node = _with_sizes_fed(node)
        if not any(tensor.quantization for tensor in node.operands):
            return node.op.prepare(node)
        key = node.op, *map(_identity, (*node.inputs, None, *node.outputs, *node.intermediates))
        if key not in self._evaluators:
            self._evaluators[key] = node.op.prepare(node)
        return self._evaluators[key]


def _with_sizes_fed(node: Node) -> Node:
    """Preparing an op may read its constants. Open sizes have values only at run time, so they must not seem to be."""
    if not any(map(holds_sizes, node.operands)):
        return node
    static = node.static_operands
    inputs = [replace(x, data=None) if x and holds_sizes(x) and x not in static else x for x in node.inputs]
    return replace(node, inputs=inputs)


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
