"""Tensors and nodes as the dictionaries that LiteRT gives."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from delegate.graph import Array, BlockQuantization, Graph, Quantization, SparseDimension, Sparsity, Tensor, TensorType
from delegate.runtime.session import Session

Details: TypeAlias = dict[str, Any]

_STAND_INS: dict[TensorType, type[np.generic]] = {
    TensorType.STRING: np.bytes_,
    TensorType.RESOURCE: np.object_,
    TensorType.VARIANT: np.object_,
    TensorType.INT4: np.int8,
    TensorType.INT2: np.int8,
    TensorType.FLOAT8_E4M3FN: np.int8,
    TensorType.FLOAT8_E5M2: np.int8,
}


def tensor_details(session: Session, subgraph: int, index: int) -> Details:
    tensor, shape = session.stored(subgraph, index), session.shape(subgraph, index)
    return {
        "name": tensor.name,
        "index": int(index),
        "shape": _integers(shape),
        "shape_signature": _integers(tensor.shape_signature or shape),
        "dtype": _scalar_type(tensor),
        "quantization": _single_pair(tensor),
        "quantization_parameters": _quantization(tensor),
        "sparsity_parameters": _sparsity(tensor.sparsity) if tensor.sparsity else {},
    }


def node_details(graph: Graph) -> list[Details]:
    indices = graph.tensor_indices()
    return [
        {
            "index": index,
            "op_name": node.op.name,
            "inputs": _integers(-1 if tensor is None else indices[tensor] for tensor in node.inputs),
            "outputs": _integers(indices[tensor] for tensor in node.outputs),
            "operand_types": [_scalar_type(tensor) for tensor in node.operands],
            "result_types": [_scalar_type(tensor) for tensor in node.outputs],
        }
        for index, node in enumerate(graph.nodes)
    ]


def _integers(values: Iterable[int]) -> Array:
    return np.array(list(values), np.int64).astype(np.int32)


def _scalar_type(tensor: Tensor) -> type[np.generic]:
    own: type[np.generic] = tensor.type.dtype.type
    return _STAND_INS.get(tensor.type, own)


def _single_pair(tensor: Tensor) -> tuple[float, int]:
    if isinstance(found := tensor.quantization, Quantization) and found.scales.size == 1:
        return float(found.scales[0]), int(found.zero_points[0])
    return 0.0, 0


def _quantization(tensor: Tensor) -> Details:
    scales, zero_points, axis, block_size = np.zeros(0, np.float32), _integers(()), 0, 0
    match tensor.quantization:
        case Quantization() as found:
            scales, zero_points, axis = found.scales.astype(np.float32), found.zero_points.astype(np.int32), found.axis
        case BlockQuantization() as blocks if not (blocks.axes or blocks.block_shape):
            scales, block_size = _flat_values(blocks.scales), blocks.block_size
            if blocks.zero_points:
                zero_points = _flat_values(blocks.zero_points).astype(np.int32)
    return {"scales": scales, "zero_points": zero_points, "quantized_dimension": axis, "block_size": block_size}


def _flat_values(tensor: Tensor) -> Array:
    return np.zeros(tensor.size, tensor.type.dtype) if tensor.data is None else tensor.data.flatten()


def _sparsity(sparsity: Sparsity) -> Details:
    blocks = {"block_map": _integers(sparsity.block_map)} if sparsity.block_map else {}
    levels = [_sparse_level(level) for level in sparsity.dimensions]
    return {"traversal_order": _integers(sparsity.traversal_order), **blocks, "dim_metadata": levels}


def _sparse_level(level: SparseDimension) -> Details:
    if level.segments is None or level.indices is None:
        return {"format": 0, "dense_size": level.dense_size}
    segments, indices = level.segments.astype(np.int32), level.indices.astype(np.int32)
    return {"format": 1, "array_segments": segments, "array_indices": indices}
