"""Resource variables, which outlive an invoke. A handle holds the key of its resource."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Graph, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import (
    MOVABLE,
    Context,
    Contextual,
    DataDependentShape,
    SubgraphShapes,
    require,
    require_types,
)
from delegate.state import State

HANDLE = frozenset({TensorType.RESOURCE})


@dataclass(frozen=True)
class VarHandle(Contextual):
    name = "VAR_HANDLE"
    options_table = "VarHandleOptions"
    container: str = ""
    shared_name: str = ""

    @property
    def handle(self) -> Array:
        return np.array(f"variable {self.shared_name!r} in container {self.container!r}", object)

    def shape(self) -> Shape:
        return ()

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.outputs, HANDLE)
        return lambda: self.handle


class AssignVariable(Contextual):
    name = "ASSIGN_VARIABLE"

    def shape(self, handle: Tensor, value: Tensor) -> list[Shape]:
        require_handle(handle)
        return []

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require_types(node.operands[1:], MOVABLE)
        resources = context.resources

        def assign(handle: Array, value: Array) -> list[Array]:
            # A new array each time: `value` may be a buffer that is reused, and earlier reads may still be in use.
            resources[handle.item()] = value.copy()
            return []

        return assign


class ReadVariable(Contextual):
    """As in LiteRT, the file states the shape of the result unless it stores that of a scalar."""

    name = "READ_VARIABLE"

    def shape(self, handle: Tensor) -> Shape:
        require_handle(handle)
        raise DataDependentShape

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        shapes = [tensor.shape for tensor in node.outputs]
        return shapes if all(shapes) else None

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        (output,), resources = node.outputs, context.resources
        dtype, stated = output.type.computed_dtype, output.shape

        def read(handle: Array) -> Array:
            # A copy, since a partition updates the variables that it holds in place.
            value = held_value(resources, handle.item(), dtype, stated).copy()
            return value.reshape(stated) if stated else value

        return read


def held_value(resources: Mapping[Hashable, Any], key: Hashable, dtype: np.dtype[Any], stated: Shape) -> Array:
    value = resources.get(key)
    value = value.on_host() if isinstance(value, State) else value
    if not isinstance(value, np.ndarray):
        raise ValueError(f"{key} is read before it is assigned")
    if value.dtype != dtype or (stated and value.size != math.prod(stated)):
        raise ValueError(f"{key} holds {value.dtype} {list(value.shape)}, not {dtype} {list(stated)}")
    return value


def fold_handles(graph: Graph) -> None:
    """Make the handles of variables constants, which they are. No file can store the result."""
    for node in graph.nodes:
        if isinstance(node.op, VarHandle) and not node.inputs and [x.type for x in node.outputs] == [*HANDLE]:
            node.outputs[0].shape, node.outputs[0].data = (), node.op.handle


def require_handle(handle: Tensor) -> None:
    # Early converters numbered their variables with int32 constants.
    is_handle = handle.type in (TensorType.RESOURCE, TensorType.INT32) and handle.size == 1
    require(is_handle, f"its first input must be one handle, not {handle.type.name} {list(handle.shape)}")
