"""Timing a device and this machine's NumPy, once."""

from __future__ import annotations

import functools

import numpy as np

from delegate.cache import key_of
from delegate.compiler.target import Target
from delegate.delegation.trial_data import least_microseconds
from delegate.devices.interface import Calibration, Device
from delegate.graph import Graph
from delegate.importing import import_threadpoolctl
from delegate.ops import REGISTRY, GraphBuilder
from delegate.version import VERSION

_KERNELS = 32
_WIDTH = 256
_VALUES = 2**18
_LEAST_SHARE = 1 / 20
"""Of a time, what is taken to lie beyond a part of it that noise makes seem as long."""
_DEVICE_MEMORY_GAIN = 10
"""How much quicker a GPU's own memory is than its bus, by published figures."""


@functools.cache
def calibrated(device: Device, target: Target) -> Calibration:
    """Measured unless the device's cache has them."""
    key = key_of("calibration", VERSION, Calibration._fields, device.identity, target)
    if (record := device.cache.get(key)) is not None:
        return Calibration(*np.frombuffer(record, np.float64).tolist())
    found = _measure(device, target)
    device.cache.put(key, np.array(found, np.float64).tobytes())
    return found


def _measure(device: Device, target: Target) -> Calibration:
    from delegate.compiler.pipeline import compile_graph  # A warm start does without the compiler.

    def time(graph: Graph) -> float:
        inputs, outputs = (
            [np.ones(tensor.shape, np.float32) for tensor in side] for side in (graph.inputs, graph.outputs)
        )
        return least_microseconds(device.load(compile_graph(graph, target, device.weights)).bind(inputs, outputs))

    def beyond(whole: float, part: float) -> float:
        return max(whole - part, whole * _LEAST_SHARE)

    rows, layers = (96, 2) if device.is_cpu else (1024, _KERNELS)
    start, streamed = time(_layers(1, 16, 1)), time(_negation())
    kernel = beyond(time(_layers(1, 16, 1 + _KERNELS)), start) / _KERNELS
    byte = beyond(streamed, start) / (8 * _VALUES)
    # Where tensors are copied, that is nearly all of this time, and the device's own memory is far quicker.
    byte, copied_byte = (byte, 0.0) if device.is_cpu else (byte / _DEVICE_MEMORY_GAIN, byte)
    overhead = start + layers * kernel + 8 * rows * _WIDTH * copied_byte
    multiply_add = beyond(time(_layers(rows, _WIDTH, layers)), overhead) / (layers * rows * _WIDTH**2)
    return Calibration(start, kernel, multiply_add, byte, copied_byte, *_measure_numpy())


def _measure_numpy() -> tuple[float, float, float]:
    square, (source, result) = np.ones((_WIDTH, _WIDTH), np.float32), np.ones((2, _VALUES), np.float32)
    with import_threadpoolctl().threadpool_limits(1, "blas"):
        product = least_microseconds(lambda: square @ square) / _WIDTH**3
    byte = least_microseconds(lambda: np.negative(source, result)) / (8 * _VALUES)
    return least_microseconds(lambda: source[:16] + 1), product, byte


def _layers(rows: int, width: int, count: int) -> Graph:
    builder = GraphBuilder()
    x, weights = builder.input((rows, width)), builder.constant(np.eye(width, dtype=np.float32))
    for _ in range(count):
        x = builder.add(REGISTRY["FULLY_CONNECTED"](), x, weights)
    return builder.finish(x)


def _negation() -> Graph:
    builder = GraphBuilder()
    return builder.finish(builder.add(REGISTRY["NEG"](), builder.input((_VALUES,))))
