"""Quantization parameters in the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from delegate.errors import ModelError
from delegate.flatbuffer.tables import StoredTable, Table, item
from delegate.graph import BlockQuantization, Quantization, Shape, Tensor

_CUSTOM, _BLOCKWISE, _MULTI_AXIS = 1, 2, 3
_DETAILS = {_BLOCKWISE: "BlockwiseQuantization", _MULTI_AXIS: "MultiAxisQuantization"}


def read_quantization(table: Table, shape: Shape, tensors: Sequence[Tensor]) -> Quantization | BlockQuantization | None:
    if (tag := table.scalar("details_type")) in _DETAILS:
        return _read_blocks(table.table("details", _DETAILS[tag]), tag, shape, tensors)
    if "scale" not in table or not len(scales := table.array("scale")):
        return None
    zero_points = table.array("zero_point")
    if len(zero_points) != len(scales):
        raise ModelError(f"it has {len(scales)} scales but {len(zero_points)} zero points")
    # Some converters gave a bias the axis of its weights. It has only one that they could mean.
    axis = 0 if len(shape) == 1 else table.scalar("quantized_dimension")
    _require_axis(axis, shape)
    if shape and len(scales) not in (1, shape[axis]):
        raise ModelError(f"it has {len(scales)} scales for axis {axis} of shape {list(shape)}")
    return Quantization(scales, zero_points, axis)


def unread_quantization(tensor: Table) -> str | None:
    """Names the part of a tensor's quantization that we do not understand, if it has one."""
    if (table := tensor.table("quantization", "QuantizationParameters")) is None:
        return None
    tag = table.scalar("details_type")
    if tag and tag not in _DETAILS:
        found = "CustomQuantization" if tag == _CUSTOM else f"quantization details of the unknown kind {tag}"
        return f"{found} in tensor {tensor.text('name')!r}"
    for part in (table, table.table("details", _DETAILS[tag]) if tag else None):
        if part and part.unknown_slots:
            return f"the unknown field {part.unknown_slots[0]} of {part.kind} in tensor {tensor.text('name')!r}"
    return None


def quantization_fields(
    quantization: Quantization | BlockQuantization | None, indices: Mapping[Tensor, int]
) -> dict[str, Any]:
    """The values of its QuantizationParameters table."""
    if quantization is None:
        return {}
    if isinstance(quantization, Quantization):
        scales = np.ravel(quantization.scales)
        zero_points = np.broadcast_to(np.ravel(quantization.zero_points), scales.shape)
        return {
            "scale": tuple(scales.tolist()),
            "zero_point": tuple(zero_points.tolist()),
            "quantized_dimension": quantization.axis,
        }
    tag = _MULTI_AXIS if quantization.axes else _BLOCKWISE
    details = {
        "scales": indices[quantization.scales],
        "zero_points": -1 if quantization.zero_points is None else indices[quantization.zero_points],
        "block_size": quantization.block_size,
        "quantized_dimensions": quantization.axes or None,
        "block_shape": quantization.block_shape or None,
    }
    present = tuple((name, value) for name, value in details.items() if value is not None)
    return {"details_type": tag, "details": StoredTable(_DETAILS[tag], present)}


def stored_details(table: Table) -> StoredTable | None:
    """The member `details` of a QuantizationParameters table, as the file has it."""
    if not (tag := table.scalar("details_type")) or "details" not in table:
        return None
    kind = "CustomQuantization" if tag == _CUSTOM else _DETAILS.get(tag)
    details = table.table("details", kind) if kind else None
    return details.stored() if details else StoredTable(None)


def _read_blocks(details: Table | None, tag: int, shape: Shape, tensors: Sequence[Tensor]) -> BlockQuantization:
    if details is None:
        raise ModelError("the details of its quantization are missing")
    axes = details.integers("quantized_dimensions") if tag == _MULTI_AXIS else ()
    if tag == _MULTI_AXIS and not axes:
        raise ModelError("its multi-axis quantization names no axis")
    for axis in axes:
        _require_axis(axis, shape)
    if (block_size := details.scalar("block_size")) < 0:
        raise ModelError(f"its block size is {block_size}")
    block_shape = details.integers("block_shape") if tag == _BLOCKWISE else ()
    if block_shape and (min(block_shape) < 1 or (shape and len(block_shape) != len(shape))):
        raise ModelError(f"its block shape is {list(block_shape)}, but it has shape {list(shape)}")
    zero_points = details.scalar("zero_points")
    return BlockQuantization(
        item(tensors, details.scalar("scales"), "tensor"),
        None if zero_points == -1 else item(tensors, zero_points, "tensor"),
        block_size,
        axes,
        block_shape,
    )


def _require_axis(axis: int, shape: Shape) -> None:
    # An empty shape may stand for an unknown rank.
    if axis < 0 or (shape and axis >= len(shape)):
        raise ModelError(f"it is quantized along axis {axis}, but has shape {list(shape)}")
