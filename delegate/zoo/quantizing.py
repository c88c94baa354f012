"""Post-training quantization to int8, in the form that TFLite's converter gives."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from delegate.graph import Array, Graph, Quantization, Tensor, TensorType
from delegate.ops.core.weighted import Weighted
from delegate.ops.movement.padding import Pad
from delegate.ops.nn.pooling import MaxPool2D
from delegate.zoo.network import rounded

_KEEPS_SCALE = (Pad, MaxPool2D)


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


def _covering(values: Array) -> Quantization:
    low, high = rounded(values.min(initial=0)), rounded(values.max(initial=0))
    scale = (high - low) / 255
    return Quantization(np.array([scale], np.float32), np.array([round(-128 - low / scale)], np.int64))


def _quantize_layer(weights: Tensor, bias: Tensor, x: Quantization, axis: int) -> None:
    assert weights.data is not None and bias.data is not None
    others = tuple(other for other in range(weights.rank) if other != axis)
    scales = np.abs(weights.data).max(axis=others, keepdims=True) / 127
    _store(weights, TensorType.INT8, weights.data, scales, axis)
    _store(bias, TensorType.INT32, bias.data, scales.ravel() * x.scales, 0)


def _store(tensor: Tensor, type: TensorType, values: Array, scales: Array, axis: int) -> None:
    tensor.type, tensor.data = type, np.rint(values / scales).astype(type.dtype)
    tensor.quantization = Quantization(scales.ravel(), np.zeros(scales.size, np.int64), axis)
