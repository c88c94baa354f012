"""What the ops that move values about, and never compute with them, have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from delegate.graph import Array, Evaluator, Node, Quantization, Shape, Tensor
from delegate.ops.core.base import MOVABLE, NATIVE, KnownOp, integers, require, require_types

INTEGERS = frozenset(member for member in NATIVE if member.dtype.kind in "iu")


class Moving(KnownOp):
    """As in LiteRT, stored values move as they are, whatever the quantization of the output."""

    types = MOVABLE
    index_inputs: ClassVar[tuple[int, ...]] = ()
    """Positions of the inputs that say where values go, but have no say in the shapes of the outputs."""

    def prepare(self, node: Node) -> Evaluator:
        self.require_operands(node, node.outputs)
        return self.evaluate

    def require_operands(self, node: Node, results: Iterable[Tensor]) -> None:
        """Indices and sizes must be integers. The other inputs and `results` must share one of `types`."""
        data = list(results)
        for position, tensor in enumerate(node.inputs):
            if tensor is not None and position in self.static_inputs + self.index_inputs:
                require_types([tensor], INTEGERS)
            elif tensor is not None:
                data.append(tensor)
        found = sorted({tensor.type.name for tensor in data})
        require(len(found) <= 1, f"its values must all have one type, not {' and '.join(found)}")
        for tensor in data:
            require_types([tensor], self.types)


def read_shape(sizes: Array) -> Shape:
    require(sizes.ndim == 1, f"a shape must be given as a vector, not as an array of rank {sizes.ndim}")
    shape = tuple(integers(sizes))
    require(all(size >= 0 for size in shape), f"{list(shape)} is not a shape")
    return shape


def read_integer(value: Array, role: str) -> int:
    require(value.size == 1, f"the {role} must be a single number, but has shape {list(value.shape)}")
    return integers(value)[0]


def read_count(value: Array, role: str) -> int:
    count = read_integer(value, role)
    require(count >= 0, f"the {role} must not be negative, but is {count}")
    return count


def require_scalar(tensor: Tensor, role: str) -> None:
    require(tensor.size == 1, f"the {role} must be a single number, but has shape {list(tensor.shape)}")


def stored_zero(tensor: Tensor) -> int:
    """The stored value that stands for zero."""
    found, dtype = tensor.quantization, tensor.type.dtype
    if dtype.kind not in "iu" or not isinstance(found, Quantization) or found.zero_points.size != 1:
        return 0
    zero = int(found.zero_points[0])
    require(found.zero_points.astype(dtype)[0] == zero, f"the zero point {zero} of {tensor.name!r} is out of range")
    return zero


def along(x: Array, axis: int, entry: slice | int) -> Array:
    """Basic indexing of one axis."""
    return x[(*[slice(None)] * axis, entry, ...)]


def with_axis(shape: Shape, axis: int, *sizes: int) -> Shape:
    """`shape` with any number of axes in the place of one."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
