"""What elementwise ops share. Each is one formula, which computes on arrays and yields OpenCL on symbolic ones."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import Any, ClassVar, cast

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import KnownOp, require, require_types
from delegate.ops.core.primitives import Symbolic, checked
from delegate.ops.quantized.fixed_point import saturate, scale_and_zero_point
from delegate.sizes import broadcast_shapes

BOOL = frozenset({TensorType.BOOL})
BYTES = frozenset({TensorType.UINT8, TensorType.INT8})
SIGNED_QUANTIZED = frozenset({TensorType.INT8, TensorType.INT16})


class Numeric(KnownOp):
    """An op with one output, which applies `evaluate` to plain values and `quantized` to quantized ones."""

    quantized_types: ClassVar[frozenset[TensorType]] = frozenset()
    """A type that is in `types` too counts as quantized only if the first input has a scale."""

    def quantized(self, *tensors: Any, **unused: Any) -> Evaluator:
        """The evaluation for these data inputs and this output."""
        raise NotImplementedError

    def is_quantized(self, x: Tensor) -> bool:
        return x.type in self.quantized_types and (x.quantization is not None or x.type not in self.types)

    def prepare(self, node: Node) -> Evaluator:
        for tensor in node.static_operands:
            require_types([tensor], frozenset({TensorType.INT32, TensorType.INT64}))
        data = [x for position, x in enumerate(node.inputs) if x is not None and position not in self.static_inputs]
        tensors = [*data, only_output(node)]
        self.check_types(*tensors)
        return self.quantized(*tensors) if self.is_quantized(tensors[0]) else self.plain(*tensors)

    def check_types(self, *tensors: Tensor) -> None:
        require_one_type(tensors, self.types | self.quantized_types)

    def plain(self, *tensors: Any, **unused: Any) -> Evaluator:
        """Like `quantized`, for values that have no scale."""
        return self._evaluate_halves if tensors[0].type is TensorType.FLOAT16 else self.evaluate

    def _evaluate_halves(self, *inputs: Any) -> Any:
        return self.evaluate(*(x.astype(np.float32) for x in inputs))


class Elementwise(Numeric):
    """Each result depends only on the values at its own position, once the inputs are broadcast."""


class Unary(Elementwise):
    def shape(self, x: Tensor) -> Shape:
        return x.shape


class Binary(Elementwise):
    def shape(self, x: Tensor, y: Tensor) -> Shape:
        return broadcast_shape(x.shape, y.shape)


class RowWise(Numeric):
    """An op that keeps the shape, and whose results depend on the whole of the last axis."""

    def shape(self, x: Tensor) -> Shape:
        require(x.rank > 0, "the input must not be a scalar")
        return x.shape


def broadcast_shape(*shapes: Shape) -> Shape:
    try:
        return broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(list(shape)) for shape in shapes)
        raise ValueError(f"the shapes {listed} do not broadcast") from None


def only_output(node: Node) -> Tensor:
    require(len(node.outputs) == 1, f"it has {len(node.outputs)} outputs, not 1")
    return node.outputs[0]


def require_one_type(tensors: Iterable[Tensor], accepted: frozenset[TensorType]) -> None:
    """Like `require_types`, for tensors that may each have a quantization of their own."""
    require_types((dataclasses.replace(tensor, quantization=None) for tensor in tensors), accepted)


def require_quantization(output: Tensor, scale: float, zero_point: int) -> None:
    """For an op whose kernel has the quantization of its output built in."""
    found_scale, found_zero_point = scale_and_zero_point(output)
    fits = math.isclose(found_scale, scale, rel_tol=1e-3) and found_zero_point == zero_point
    wanted, found = f"scale {scale} and zero point {zero_point}", f"{found_scale} and {found_zero_point}"
    require(fits, f"the output must have {wanted}, but has {found}")


def forbid(faults: Any, message: str) -> None:
    """Fail the run if any of the flags is set."""
    if isinstance(faults, Symbolic):
        checked(cast(Array, faults), 1)
    else:
        require(not faults.any(), message)


def encoding(tensor: Tensor) -> tuple[float, int]:
    """The scale as a double, which is how LiteRT computes multipliers, and the zero point."""
    scale, zero_point = scale_and_zero_point(tensor)
    limits = np.iinfo(tensor.type.dtype)
    require(limits.min <= zero_point <= limits.max, f"the zero point of {tensor.name!r} is out of range: {zero_point}")
    return float(scale), zero_point


def subtract_zero_point(x: Any, zero_point: int) -> Any:
    """`stored value - zero point`, as int32."""
    return np.subtract(x, zero_point, dtype=np.int32) if zero_point else x.astype(np.int32)


def add_zero_point(steps: Any, zero_point: int, output: Tensor, bounds: tuple[int, int] | None = None) -> Any:
    """From int32 to stored values: add the zero point, and clamp to `bounds` or else to the output's type."""
    return saturate(steps + np.int32(zero_point) if zero_point else steps, output.type.dtype, bounds)
