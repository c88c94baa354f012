"""Whole built-in models on the device, against LiteRT's reference kernels."""

import functools

import numpy as np
import pytest

from delegate import tools, zoo
from delegate.tools.benchmarking.checking import rounding_tolerance
from delegate.zoo.pictures import seeded_picture
from tests.support.engines import assert_fully_delegated, engine, oracle, run, to_bytes

FAMILIES = ["cpu-schedules", "gpu-schedules"]


@functools.lru_cache(1)
def reference(name):
    """The model, an input in the range that the manual states, and LiteRT's answer."""
    model = zoo.build(name)
    (tensor,), random = model.subgraphs[0].inputs, np.random.default_rng(1)
    x = (
        random.integers(30000, size=tensor.shape, dtype=np.int32)
        if name == "bert"
        else seeded_picture(tensor.shape, random)
    )
    (expected,) = run(oracle(content := to_bytes(model)), [x])
    return content, x, expected


def on_the_device(content, x, path, **options):
    interpreter, opencl = engine(content, path, **options)
    (answer,) = run(interpreter, [x])
    assert_fully_delegated(opencl)
    return answer


# Inception amplifies roundings: LiteRT's own optimized kernels are 3e-5 from XNNPACK's.
@pytest.mark.parametrize("path", FAMILIES)
@pytest.mark.parametrize(("name", "limit"), [("efficientnet_b0", 2e-5), ("inception_v3", 2e-4), ("bert", 2e-5)])
def test_every_value_is_that_of_litert(name, limit, path):
    content, x, expected = reference(name)
    np.testing.assert_allclose(on_the_device(content, x, path), expected, rtol=0, atol=limit * np.abs(expected).max())


@pytest.mark.parametrize("name", ["mobilenet_v1", "resnet50"])
def test_half_storage_errs_no_more_than_rounding_accounts_for(name):
    content, x, expected = reference(name)
    tolerance = rounding_tolerance(tools.load(name), "float16", {"image": x}, {"logits": expected})
    difference = tolerance.compare(on_the_device(content, x, "cpu-schedules", precision="float16"), expected)
    assert 0 < difference.error <= difference.allowed < 0.05


def test_the_gates_of_efficientnet_open_and_close():
    """Gates that all stay near 0.5 would hide an error in what computes them."""
    (graph,) = (model := zoo.build("efficientnet_b0")).subgraphs
    gates = [node.outputs[0] for node in graph.nodes if node.op.name == "LOGISTIC" and node.outputs[0].shape[1] == 1]
    graph.outputs[:] = gates[1::2]  # The others are the swishes of the squeezed channels.
    model.signatures.clear()
    answers = run(oracle(to_bytes(model), "AUTO"), [seeded_picture(graph.inputs[0].shape, np.random.default_rng(1))])
    assert len(answers) == 16 and all(gate.min() < 0.3 and gate.max() > 0.7 for gate in answers)
