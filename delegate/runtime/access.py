"""Reading, writing and resizing tensors on the user's behalf, with LiteRT's checks and exception types."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegate.execution.evaluation import read_only
from delegate.graph import Array, Tensor, TensorType
from delegate.ops.core.strings import as_strings, decode_strings
from delegate.runtime.session import Session


def write(session: Session, subgraph: int, index: int, value: ArrayLike) -> None:
    array, buffer = np.asarray(value), session.buffer(subgraph, index)
    if buffer is None or array.dtype != buffer.dtype or array.shape != buffer.shape or buffer.dtype.hasobject:
        array = _accepted(session, subgraph, index, array)
        if buffer is None:
            raise ValueError(f"Cannot set tensor {index}: {_why_absent(session, subgraph, index)}")
    buffer[...] = array


def view(session: Session, subgraph: int, index: int) -> Array:
    """The tensor's present value, not copied. Only an array that the interpreter will read from can be written."""
    if (buffer := session.buffer(subgraph, index)) is not None:
        return buffer
    tensor = session.stored(subgraph, index)
    value = session.value(subgraph, index)
    if value is None and tensor.data is not None:
        value = decode_strings(tensor.data, tensor.shape) if tensor.type is TensorType.STRING else tensor.data
    if value is None:
        raise ValueError(f"Tensor data is null for tensor {index}: {_why_absent(session, subgraph, index)}")
    return read_only(value)


def read(session: Session, subgraph: int, index: int) -> Any:
    """A copy of the tensor. As in LiteRT, a number of rank 0 comes as a NumPy scalar."""
    if (value := session.buffer(subgraph, index)) is None:
        value = view(session, subgraph, index)
    return value.copy() if value.ndim or value.dtype.hasobject else value[()]


def resize(session: Session, subgraph: int, index: int, size: ArrayLike, strict: bool) -> None:
    sizes = np.array(size, np.int32)
    if sizes.ndim != 1:
        raise ValueError(f"Shape should be 1D instead of {sizes.ndim}.")
    try:
        tensor = session.stored(subgraph, index)
    except ValueError as error:
        raise RuntimeError(str(error)) from None
    shape = tuple(map(int, sizes))
    if min(shape, default=0) < 0:
        raise RuntimeError(f"Cannot resize tensor {index} to {list(shape)}: a size is negative")
    if strict:
        allowed = tensor.shape_signature or session.shape(subgraph, index)
        if len(allowed) != len(shape) or any(fixed not in (-1, new) for fixed, new in zip(allowed, shape, strict=True)):
            raise RuntimeError(
                f"Cannot resize tensor {index} to {list(shape)}: "
                f"a strict resize may change only the sizes that are -1 in {list(allowed)}"
            )
    if tensor.is_constant and tensor not in session.subgraphs[subgraph].inputs and shape != tensor.shape:
        raise RuntimeError(f"Cannot resize tensor {index}: it is a constant")
    session.resize(subgraph, index, shape)


def _accepted(session: Session, subgraph: int, index: int, array: Array) -> Array:
    tensor, shape = session.stored(subgraph, index), session.shape(subgraph, index)
    target = f"for input {index}, name: {tensor.name!r}"
    if not _is_of_type(array, tensor):
        got = "STRING" if array.dtype.kind in "OSU" else array.dtype.name.upper()
        raise ValueError(f"Cannot set tensor: Got value of type {got} but expected type {tensor.type.name} {target}")
    if array.shape != shape:
        raise ValueError(
            f"Cannot set tensor: Dimension mismatch. Got {list(array.shape)} but expected {list(shape)} {target}"
        )
    return as_strings(array) if tensor.type is TensorType.STRING else array


def _is_of_type(array: Array, tensor: Tensor) -> bool:
    if tensor.type is TensorType.STRING:
        return array.dtype.kind in "OSU"
    return array.dtype.newbyteorder("=") == tensor.type.dtype


def _why_absent(session: Session, subgraph: int, index: int) -> str:
    tensor, graph = session.stored(subgraph, index), session.subgraphs[subgraph]
    if tensor in graph.inputs or tensor.is_variable:
        return "it is unallocated. Call allocate_tensors() first"
    if tensor.is_constant:
        return "it is a constant"
    if tensor in graph.outputs:
        return "it has no value yet. Call allocate_tensors() and invoke() first"
    return "it is an intermediate, and those are kept only with experimental_preserve_all_tensors=True"
