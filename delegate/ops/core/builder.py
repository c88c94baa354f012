"""Building a graph in code."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegate.graph import Array, Graph, Node, Op, Shape, Tensor, TensorType
from delegate.ops.core.applying import output_shapes
from delegate.ops.core.base import DataDependentShape
from delegate.ops.core.strings import encode_strings


class GraphBuilder:
    """Appends nodes to a graph, inferring the shapes of their outputs."""

    def __init__(self, name: str = "main") -> None:
        self.graph = Graph(name=name)

    def input(self, shape: Shape, type: TensorType = TensorType.FLOAT32, name: str = "", **fields: Any) -> Tensor:
        """`fields` are further fields of the tensor, such as `shape_signature`."""
        tensor = self._keep(Tensor(name, type, tuple(shape), **fields), "input")
        self.graph.inputs.append(tensor)
        return tensor

    def variable(self, shape: Shape, type: TensorType = TensorType.FLOAT32, name: str = "", **fields: Any) -> Tensor:
        """State that a recurrent op updates in place."""
        return self._keep(Tensor(name, type, tuple(shape), is_variable=True, **fields), "variable")

    def constant(self, value: ArrayLike, name: str = "") -> Tensor:
        """Arrays keep their type. Python numbers, alone or in lists, become float32, complex64 or int32."""
        data = np.asarray(value)
        if TensorType.of(data.dtype) is TensorType.STRING:
            return self._keep(Tensor(name, TensorType.STRING, data.shape, encode_strings(data)), "constant")
        if not isinstance(value, np.ndarray | np.generic):
            data = _narrowed(data)
        return self._keep(Tensor.of(data, name), "constant")

    def add(self, op: Op, *inputs: Tensor | ArrayLike | None, type: TensorType | None = None) -> Tensor:
        """Append a node with one output."""
        (output,) = self.add_node(op, *inputs, type=type).outputs
        return output

    def add_node(
        self, op: Op, *inputs: Tensor | ArrayLike | None, type: TensorType | None = None, outputs: int | None = None
    ) -> Node:
        """Inputs that are not tensors become constants. Outputs take the first data input's type unless told.

        `outputs` is their number, for when the shape rule cannot tell it.
        """
        node = Node(op, [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs], [])
        if type is None:
            data = (tensor.type for tensor in node.operands if tensor not in node.static_operands)
            type = next(data, TensorType.FLOAT32)
        node.outputs = [self._keep(Tensor("", type, shape), op.name.lower()) for shape in _stored_shapes(node, outputs)]
        self.graph.nodes.append(node)
        return node

    def finish(self, *outputs: Tensor) -> Graph:
        self.graph.outputs = list(outputs)
        return self.graph

    def _keep(self, tensor: Tensor, role: str) -> Tensor:
        tensor.name = tensor.name or f"{role}_{len(self.graph.tensors)}"
        self.graph.tensors.append(tensor)
        return tensor


def _narrowed(numbers: Array) -> Array:
    kind = numbers.dtype.kind
    narrow: Array = numbers.astype({"b": np.bool_, "f": np.float32, "c": np.complex64}.get(kind, np.int32))
    if kind in "iu" and not np.array_equal(narrow, numbers):
        raise ValueError("an integer does not fit in int32: give the constant as an array of the type that you mean")
    return narrow


def _stored_shapes(node: Node, outputs: int | None) -> list[Shape]:
    """A shape that is known only at run time is stored empty, as converters do."""
    if not all(tensor.is_constant for tensor in node.static_operands):
        return [()] * (outputs or 1)
    try:
        return output_shapes(node.op, node.inputs)
    except DataDependentShape as unknown:
        return [()] * (outputs or unknown.outputs)
