"""The same bits on every device, although drivers may round quotients loosely and fuse products into sums."""

import re
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

from delegate.compiler.codegen.prelude import prelude_for
from delegate.graph import Quantization, TensorType
from delegate.passes import infer_shapes
from tests.compiler.compiling import compiled, opencl_device
from tests.compiler.gpu import models
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.support.comparing import compare
from tests.support.engines import DEVICE_PATHS
from tests.support.rewriting import Sketch

SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, 1 - 2**-24, 2 - 2**-23, 3e38, 2e-38], np.float32)


def loosely(call, places, *operands):
    """A call's results on a device whose own quotients and roots are so many places out."""
    lanes = int(re.search(r"\d+", call)[0])
    kind = f"float{lanes}".removesuffix("1")
    body = f"__kernel void run(__global {kind} *x, __global {kind} *y) {{ int i = get_global_id(0); x[i] = {call}; }}"
    prelude, count = re.subn(
        r"(inverse|estimate) = (.*);",
        rf"\1 = as_{kind}(as_{kind.replace('float', 'int')}(\2) + {places});",
        prelude_for(body, []),
    )
    assert count == 1
    device, results = opencl_device(), np.empty_like(operands[0])
    queue = device.memory.queue
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for x in operands]
    cl.Kernel(device.build(prelude + body), "run")(queue, (results.size // lanes,), None, *buffers)
    cl.enqueue_copy(queue, results, buffers[0])
    return results


def floats(seed):
    rng = np.random.default_rng(seed)
    return np.ldexp(rng.uniform(-2, 2, 2**18), rng.integers(-40, 40, 2**18)).astype(np.float32)


@pytest.mark.parametrize(("lanes", "places"), [(4, -3), (1, 0), (4, 3)])
def test_quotients_are_rounded_to_nearest(lanes, places):
    whole = np.arange(1, 513, dtype=np.float32)
    pairs = [(floats(0), floats(1)), np.meshgrid(SPECIAL[:-2], SPECIAL[:-2]), np.meshgrid(whole, whole)]
    x, y = (np.concatenate([each.ravel() for each in side]) for side in zip(*pairs, strict=True))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(loosely(f"rounded_quotient{lanes}(x[i], y[i])", places, x, y), x / y)


@pytest.mark.parametrize(("lanes", "places"), [(4, -3), (1, 0), (4, 3)])
def test_roots_are_rounded_to_nearest(lanes, places):
    x = np.concatenate([floats(0), SPECIAL, np.arange(4096, dtype=np.float32) ** 2])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(loosely(f"rounded_root{lanes}(x[i])", places, x, x), np.sqrt(x))


def test_a_picture_is_quantized_exactly_where_division_is_loose(monkeypatch):
    pose_as(monkeypatch, TARGETS["mali"])
    build = opencl_device().build
    # Some GPUs multiply by the reciprocal.
    monkeypatch.setattr(opencl_device(), "build", lambda x: build(re.sub(r"(loaded\d+) / (.*);", r"\1 * (1 / \2);", x)))
    sketch = Sketch()
    graph = sketch.finish(sketch("QUANTIZE", sketch.input(256), type=TensorType.INT8))
    graph.outputs[0].quantization = Quantization(np.float32([2 / 255]), np.int64([-1]))
    compare(graph, "gpu-schedules", [[np.arange(256, dtype=np.float32) / np.float32(127.5) - 1]])


def source_of(graph, target):
    infer_shapes(graph)
    return compiled(graph, target).plan.source


@pytest.mark.parametrize(("op", "is_corrected"), [("SQRT", True), ("RSQRT", True), ("LOGISTIC", False)])
def test_only_results_that_could_be_exact_are_corrected(op, is_corrected):
    sketch = Sketch()
    graph = sketch.finish(sketch(op, sketch.input(16)))
    assert ("rounded_" in source_of(graph, TARGETS["mali"])) == is_corrected
    assert "rounded_" not in source_of(graph, TARGETS["nvidia"])


@pytest.mark.parametrize("path", DEVICE_PATHS)
@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_a_constant_divisor_may_be_zero(path, zero):
    sketch = Sketch()
    x = sketch.input(8)
    dividends = x, sketch("SIN", x)
    graph = sketch.finish(*(sketch("DIV", each, np.float32(zero)) for each in dividends))
    compare(graph, path, [[np.float32([0, 1, -1, 2, 0.5, -3, 7, 1e30])]])


def enlargement():
    sketch = Sketch(np.uint8)
    graph = sketch.finish(sketch("RESIZE_BILINEAR", sketch.input(1, 30, 30, 8), [100, 100]))
    graph.outputs[0].quantization = graph.inputs[0].quantization
    return graph


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_truncated_blends_are_exact(path):
    """Fused multiply-adds would change some tens of these values."""
    compare(enlargement(), path)


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_contraction_is_off_for_formulas_and_on_for_sums_of_products(family):
    target = replace(TARGETS["nvidia"], family=family)
    assert re.search(r"\{\n *#pragma OPENCL FP_CONTRACT OFF\n", source_of(enlargement(), target))
    assert "FP_CONTRACT" not in source_of(models.separable(), target)
