"""Conversion from one type of number to another."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.ops.core.base import NATIVE, DataDependentShape, KnownOp, require, require_types
from delegate.ops.core.elementwise import Unary, only_output, require_one_type
from delegate.ops.core.storage import reader


class Cast(KnownOp):
    """To the type of its output. It converts stored values, whatever their scales."""

    name = "CAST"

    def shape(self, x: Tensor) -> Shape:
        return x.shape

    def prepare(self, node: Node) -> Evaluator:
        (x,), output = node.operands, only_output(node)
        require_types([x], NATIVE | set(PACKED_BITS))
        require_types([output], NATIVE)
        return reader(x, lambda values: _convert(values, output.type.dtype))


class Bitcast(KnownOp):
    """The same bytes as another type. A last axis counts the narrower values that make up a wider one."""

    name = "BITCAST"

    def shape(self, x: Tensor) -> Shape:
        # It follows from the type of the output, which shape rules do not see.
        raise DataDependentShape

    def prepare(self, node: Node) -> Evaluator:
        (x,), output = node.operands, only_output(node)
        for tensor in (x, output):
            require_types([tensor], NATIVE)
        dtype = output.type.dtype

        def evaluate(values: Array) -> Array:
            if values.itemsize > dtype.itemsize:
                return np.ascontiguousarray(values[..., None]).view(dtype)
            if values.itemsize == dtype.itemsize:
                return values.view(dtype)
            parts = dtype.itemsize // values.itemsize
            require(values.shape[-1:] == (parts,), f"the last axis of shape {list(values.shape)} must be {parts} long")
            return np.ascontiguousarray(values).view(dtype)[..., 0]

        return evaluate


class ComplexPart(Unary):
    types = frozenset({TensorType.COMPLEX64, TensorType.COMPLEX128})

    def check_types(self, *tensors: Tensor) -> None:
        x, output = tensors
        super().check_types(x)
        require_one_type([output], frozenset({TensorType.of(np.finfo(x.type.dtype).dtype)}))


class Real(ComplexPart):
    name = "REAL"
    evaluate = staticmethod(np.real)


class Imag(ComplexPart):
    name = "IMAG"
    evaluate = staticmethod(np.imag)


class ComplexAbs(ComplexPart):
    name = "COMPLEX_ABS"
    evaluate = staticmethod(np.absolute)


def _convert(x: Any, dtype: np.dtype[Any]) -> Any:
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    # As in LiteRT, floats saturate, and NaN becomes the greatest integer.
    limits, x = np.iinfo(dtype), x.astype(np.promote_types(x.dtype, np.float32), copy=False)
    least, beyond = x.dtype.type(limits.min), x.dtype.type(limits.max + 1)
    return np.where(x < beyond, np.maximum(x, least).astype(dtype), dtype.type(limits.max))
