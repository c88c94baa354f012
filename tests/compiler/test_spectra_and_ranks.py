"""Complex values, the Fourier transform and top-k on the device, at the values where each could go wrong."""

import numpy as np
import pytest

from delegate.graph import TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import DEVICE_PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes

on_each_path = pytest.mark.parametrize("path", DEVICE_PATHS)


def on_device(graph, path, *feed):
    interpreter, opencl = engine(to_bytes(graph), path)
    results = run(interpreter, feed)
    assert_fully_delegated(opencl)
    return results


@on_each_path
def test_magnitudes_neither_overflow_nor_underflow(path):
    parts = np.array([0, 1.5e-37, -3e-25, 7e-19, 1, -2e18, 3e25, 2e38, np.inf, np.nan], np.float32)
    values = np.stack(np.meshgrid(parts, parts), -1).view(np.complex64)
    builder = GraphBuilder()
    x = builder.input(values.shape, TensorType.COMPLEX64)
    (got,) = on_device(builder.finish(builder.add(REGISTRY["COMPLEX_ABS"](), x, type=TensorType.FLOAT32)), path, values)
    np.testing.assert_allclose(got, np.hypot(values.real, values.imag), rtol=3e-7)


@on_each_path
def test_a_loud_tone_leaves_the_rest_of_its_spectrum_quiet(path):
    """And a NaN stays in its own frame."""
    frames = np.tile(np.cos(2 * np.pi * 37 / 2048 * np.arange(2048) + 1).astype(np.float32), (3, 1, 1))
    frames[1, 0, 5] = np.nan
    builder = GraphBuilder()
    spectra = builder.add(REGISTRY["RFFT2D"](), builder.input(frames.shape), [1, 2048], type=TensorType.COMPLEX64)
    got = on_device(builder.finish(spectra), path, frames)[0][::2]
    expected = np.fft.rfft(frames[::2].astype(np.float64))
    assert np.linalg.norm(got - expected) < 5e-7 * np.linalg.norm(expected)
    assert not got.imag[..., [0, -1]].any()


@on_each_path
def test_complex_values_move_and_cross_partitions(path):
    builder, values = GraphBuilder(), np.random.default_rng(0).normal(size=(3, 5, 2)).astype(np.float32)
    x = builder.input((3, 5, 1), TensorType.COMPLEX64)
    moved = builder.add(REGISTRY["STRIDED_SLICE"](), x, [0, 1, 0], [3, 5, 1], [2, 1, 1])
    squared = builder.add(REGISTRY["MUL"](), moved, moved)
    flat = builder.add(REGISTRY["RESHAPE"](), squared, [8])
    content, feed = to_bytes(builder.finish(builder.add(REGISTRY["EXPAND_DIMS"](), flat, 0))), values.view(np.complex64)
    interpreter, opencl = engine(content, path, exclude_ops=["RESHAPE"])
    assert_same(run(interpreter, [feed]), [np.square(feed[::2, 1:]).reshape(1, 8)])
    assert [refusal.op for refusal in opencl.report().refused] == ["RESHAPE"]


@on_each_path
def test_ranks_of_ties_infinities_and_nans(path):
    random, special = np.random.default_rng(0), np.array([np.nan, -np.inf, np.inf, 0.0, -0.0, 1], np.float32)
    rows = np.stack([random.choice(special[:kinds], 301) for kinds in range(1, 7)] + [np.full(301, np.nan, np.float32)])
    rows[-1, [300, 7, 150]] = -np.inf, 2, -np.inf
    builder = GraphBuilder()
    node = builder.add_node(REGISTRY["TOPK_V2"](), builder.input(rows.shape), 20)
    node.outputs[1].type = TensorType.INT32
    graph = builder.finish(*node.outputs)
    for got, expected in zip(on_device(graph, path, rows), run(oracle(to_bytes(graph)), [rows]), strict=True):
        assert got.tobytes() == expected.tobytes()
