"""Quantization parameters in the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from delegate.errors import ModelError
from delegate.flatbuffer.tables import Table, TableWriter, item
from delegate.graph import BlockQuantization, Quantization, Shape, Tensor

_BLOCKWISE, _MULTI_AXIS = 2, 3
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


def write_quantization(
    writer: TableWriter, quantization: Quantization | BlockQuantization, indices: Mapping[Tensor, int]
) -> int:
    if isinstance(quantization, Quantization):
        scales = np.ravel(quantization.scales)
        zero_points = np.broadcast_to(np.ravel(quantization.zero_points), scales.shape)
        return writer.table(
            "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=quantization.axis
        )
    tag = _MULTI_AXIS if quantization.axes else _BLOCKWISE
    details = writer.table(
        _DETAILS[tag],
        scales=indices[quantization.scales],
        zero_points=-1 if quantization.zero_points is None else indices[quantization.zero_points],
        block_size=quantization.block_size,
        quantized_dimensions=quantization.axes or None,
    )
    return writer.table("QuantizationParameters", details_type=tag, details=details)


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
    zero_points = details.scalar("zero_points")
    return BlockQuantization(
        item(tensors, details.scalar("scales"), "tensor"),
        None if zero_points == -1 else item(tensors, zero_points, "tensor"),
        block_size,
        axes,
    )


def _require_axis(axis: int, shape: Shape) -> None:
    # An empty shape may stand for an unknown rank.
    if axis < 0 or (shape and axis >= len(shape)):
        raise ModelError(f"it is quantized along axis {axis}, but has shape {list(shape)}")
