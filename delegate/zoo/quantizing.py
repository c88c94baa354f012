"""Post-training quantization, in the forms that TFLite's converter and the AI Edge Quantizer give."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from delegate.graph import Array, BlockQuantization, Graph, Quantization, Tensor, TensorType
from delegate.ops.core.weighted import Weighted
from delegate.ops.movement.padding import Pad
from delegate.ops.nn.pooling import MaxPool2D
from delegate.zoo.network import rounded

_KEEPS_SCALE = (Pad, MaxPool2D)
_BLOCK_SIZE = 32


def quantize(graph: Graph, calibration: Mapping[Tensor, Array]) -> None:
    """In place. `calibration` has what each input and computed tensor held in a run of the float graph."""
    scales = {tensor: _covering(calibration[tensor]) for tensor in graph.inputs}
    for node in graph.nodes:
        (output,), x = node.outputs, node.operands[0]
        scales[output] = scales[x] if isinstance(node.op, _KEEPS_SCALE) else _covering(calibration[output])
        if isinstance(node.op, Weighted):
            _, weights, bias = node.operands
            _quantize_layer(weights, bias, scales[x], node.op.channel_axis)
    for tensor, quantization in scales.items():
        tensor.type, tensor.quantization = TensorType.INT8, quantization


def quantize_rows_to_int8(matrix: Tensor) -> None:
    """In place, with a scale for each row. Activations stay floats, as in dynamic-range quantization."""
    _quantize_channels(matrix, axis=0)


def quantize_blocks_to_int4(matrix: Tensor) -> BlockQuantization:
    """In place, with a float16 scale for each block of a row."""
    assert matrix.data is not None
    blocks = matrix.data.reshape(len(matrix.data), -1, _BLOCK_SIZE)
    scales = (np.abs(blocks).max(axis=2) / 7).astype(np.float16)
    nibbles = np.rint(blocks / scales[..., None]).astype(np.int8).ravel().view(np.uint8) & 0xF
    matrix.type, matrix.data = TensorType.INT4, nibbles[0::2] | nibbles[1::2] << 4
    matrix.quantization = BlockQuantization(Tensor.of(scales, f"{matrix.name}_scales"), None, _BLOCK_SIZE)
    return matrix.quantization


def _covering(values: Array) -> Quantization:
    low, high = rounded(values.min(initial=0)), rounded(values.max(initial=0))
    scale = (high - low) / 255
    return Quantization(np.array([scale], np.float32), np.array([round(-128 - low / scale)], np.int64))


def _quantize_layer(weights: Tensor, bias: Tensor, x: Quantization, axis: int) -> None:
    assert bias.data is not None
    _store(bias, TensorType.INT32, bias.data, _quantize_channels(weights, axis) * x.scales, 0)


def _quantize_channels(weights: Tensor, axis: int) -> Array:
    """Returns the scales."""
    assert weights.data is not None
    others = tuple(other for other in range(weights.rank) if other != axis)
    scales = np.abs(weights.data).max(axis=others, keepdims=True) / 127
    _store(weights, TensorType.INT8, weights.data, scales, axis)
    return np.ravel(scales)


def _store(tensor: Tensor, type: TensorType, values: Array, scales: Array, axis: int) -> None:
    tensor.type, tensor.data = type, np.rint(values / scales).astype(type.dtype)
    tensor.quantization = Quantization(scales.ravel(), np.zeros(scales.size, np.int64), axis)
