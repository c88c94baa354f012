"""Tensors too large for the device's indices, or for any machine."""

import tracemalloc

import numpy as np
import pytest

from delegate.graph import validation
from tests.support.engines import DEVICE_PATHS, PATHS, engine, to_bytes
from tests.support.rewriting import Sketch


def padded(add, side):
    return add("PAD", add.input(1, 1), [[0, side - 1]] * 2)


def broadcast(add, side):
    return add("BROADCAST_TO", add.input(1, 1), [side, side])


def outer_sum(add, side):
    return add("ADD", add.input(side, 1), add.input(1, side))


def tiled(add, side):
    return add("TILE", add.input(1, 1), [side, side])


def filled(add, side):
    return add("ADD", add("FILL", [side, side], 1.0), add.input(1))


def content_of(grow, side, dtype=np.float32):
    add = Sketch(dtype)
    return to_bytes(add.finish(add("REDUCE_MAX", grow(add, side), [0, 1])))


@pytest.mark.parametrize("path", PATHS[:-1])
@pytest.mark.parametrize("grow", [padded, broadcast, outer_sum, tiled, filled])
def test_an_enormous_result_is_refused_before_memory_is_taken(path, grow, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(validation, "MAX_VALUES", 2**40)
        content = content_of(grow, 2**17)
    engine(content_of(grow, 2), "numpy")[0].allocate_tensors()
    tracemalloc.start()
    try:
        with pytest.raises((ValueError, RuntimeError), match="131072, 131072"):
            engine(content, path)[0].allocate_tensors()
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("path", DEVICE_PATHS)
@pytest.mark.parametrize("grow", [padded, broadcast, outer_sum, tiled])
def test_a_tensor_past_32_bit_indices_stays_off_the_device(path, grow):
    """It is never invoked, so its 2 GiB are never touched."""
    interpreter, opencl = engine(content_of(grow, 46341, np.int8), path)
    if path != "host":
        interpreter.allocate_tensors()
    report = opencl.report()
    assert report.delegated_nodes == 0
    assert {refusal.reason for refusal in report.refused} == {
        f"the device has no tensors of more than {2**31 - 1} elements"
    }
