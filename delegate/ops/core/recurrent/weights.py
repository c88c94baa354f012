"""What recurrent ops share: the checks of weights, their float and dynamic-range products, and float activations."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, require
from delegate.ops.core.options import Activation
from delegate.ops.core.primitives import matmul
from delegate.ops.core.storage import channel_scales, plain_values
from delegate.ops.quantized.hybrid import HybridWeights, signed
from delegate.ops.quantized.row_quantization import quantize_rows

Function: TypeAlias = Callable[[Any], Any]
Operands: TypeAlias = Sequence[Tensor | None]
_Built = TypeVar("_Built")

_HYBRID = frozenset({TensorType.INT8, TensorType.UINT8})


def present(tensor: Tensor | None, role: str) -> Tensor:
    if tensor is None:
        raise ValueError(f"it cannot do without its {role}")
    return tensor


def require_shape(tensor: Tensor | None, shape: Shape, role: str) -> None:
    """An omitted operand passes."""
    if tensor is not None:
        require(tensor.shape == shape, f"the {role} must have shape {list(shape)}, not {list(tensor.shape)}")


def require_type(tensors: Iterable[Tensor | None], accepted: Collection[TensorType]) -> None:
    for tensor in filter(None, tensors):
        if tensor.type not in accepted:
            wanted = " or ".join(sorted(type.name for type in accepted))
            raise UnsupportedError(f"{tensor.name!r} is {tensor.type.name}, and only {wanted} is implemented there")


def require_real_weights(tensors: Iterable[Tensor | None]) -> None:
    """They are all float or all dynamic-range."""
    listed = list(filter(None, tensors))
    require_type(listed, _HYBRID if listed[0].type in _HYBRID else FLOAT)


def from_weights(tensors: Operands, build: Callable[[Operands], _Built]) -> Callable[[Sequence[Any]], _Built]:
    """From the operands' arrays to what `build` makes of tensors that hold them. For constants it builds just once."""
    if all(tensor.is_constant for tensor in filter(None, tensors)):
        built = build(tensors)
        return lambda _: built

    def filled(tensor: Tensor | None, array: Any) -> Tensor | None:
        if tensor is None or tensor.is_constant:
            return tensor
        return dataclasses.replace(tensor, shape=array.shape, data=array)

    return lambda arrays: build(list(map(filled, tensors, arrays)))


def stacked(tensors: Sequence[Tensor]) -> Any:
    """The values of several tensors, one after another along the first axis."""
    values = [plain_values(tensor) for tensor in tensors]
    return np.concatenate(values) if len(values) > 1 else values[0]


def real_values(tensor: Tensor) -> Any:
    """Dequantized weights, for the products in which LiteRT does not quantize the other factor."""
    values = plain_values(tensor)
    return signed(values).astype(np.float32) * channel_scales(tensor, -1) if tensor.type in _HYBRID else values


def product(matrices: Sequence[Tensor], asymmetric: bool) -> Function:
    """From float rows to their products with each of the matrices, side by side."""
    if matrices[0].type not in _HYBRID:
        transposed = stacked(matrices).T
        return lambda rows: matmul(rows, transposed)
    scales = np.concatenate([np.broadcast_to(channel_scales(matrix, 0), matrix.shape[:1]) for matrix in matrices])
    weights = HybridWeights(signed(stacked(matrices)), scales)
    return lambda rows: weights.multiply(quantize_rows(rows, asymmetric))


def activate(activation: Activation, x: Any) -> Any:
    """Recurrent ops are the only ones in which LiteRT applies every kind of fused activation."""
    if activation is Activation.TANH:
        return np.tanh(x)
    if activation is Activation.SIGN_BIT:
        return (np.copysign(np.float32(1), x) < 0).astype(np.float32)
    return activation.clamp(x)
