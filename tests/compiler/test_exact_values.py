"""Random networks on masks, counts and outliers, value by value. A norm over noise would hide these faults."""

import collections

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.compiler.lowering import pixel_packing, products, winograd
from delegate.compiler.target import Target
from delegate.ops.core.applying import evaluator
from tests.compiler.compiling import checked, compiled, device_target, execute
from tests.compiler.networks import integer_networks, networks
from tests.support.engines import oracle, run, to_bytes


@pytest.fixture
def uses(monkeypatch):
    """Makes small layers take Winograd and pixel packing too, and counts how often they do."""
    counts = collections.Counter()
    monkeypatch.setattr(pixel_packing, "LEAST_WORK", 0)
    monkeypatch.setattr(Target, "least_winograd_work", 0)
    monkeypatch.setattr(winograd, "_FOR_FLOATS", winograd._FOR_FLOATS._replace(direct=winograd._Cycles(1e6, 0)))
    for owner, name in [(winograd, "convolve"), (products, "packed_pixels")]:
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, f=function, name=name: counts.update([name]) or f(*given))
    return counts


def reach(graph, marks):
    """For each output value, the sum of the input's marks over its receptive field."""
    graph = graph.copy()
    values = {graph.inputs[0]: marks}
    for node in graph.nodes:
        if node.op.name.endswith("CONV_2D"):
            _, weights, bias = node.inputs
            weights.data, bias.data = np.ones_like(weights.data), np.zeros_like(bias.data)
        operands = [values.get(x, x.data) for x in node.inputs]
        is_threshold = node.op.name in ("GREATER", "CAST")
        values[node.outputs[0]] = operands[0] if is_threshold else evaluator(node)(*operands)[0]
    return [values[x] for x in graph.outputs]


@pytest.mark.parametrize(
    ("family", "first_layer", "way"),
    [
        ("cpu", (19, 21), "convolve"),
        ("gpu", (8, 16), "convolve"),
        ("cpu", (1, 3), "packed_pixels"),
        ("gpu", (1, 3), None),
    ],
    ids=["winograd-cpu", "winograd-gpu", "packed-pixels", "few-channels-gpu"],
)
def test_whole_numbers_are_exact_and_an_outlier_stays_in_its_receptive_field(family, first_layer, way, uses):
    target = device_target(family)

    @settings(max_examples=10)
    @given(integer_networks(first_layer), st.randoms(use_true_random=False))
    def check(example, random):
        graph, [[clean]] = example.graph, example.feeds
        plan, reference = compiled(graph, target).plan, oracle(to_bytes(graph))
        for got, want in zip(execute(graph, plan, [clean]), run(reference, [clean]), strict=True):
            np.testing.assert_array_equal(got, want)
        marks = np.zeros_like(clean)
        marks.flat[[random.randrange(marks.size) for _ in range(2)]] = 1
        for outlier in np.float32([-1e9, 1e20, np.inf, np.nan]):
            feed = [np.where(marks, outlier, clean)]
            results = execute(graph, plan, feed), run(reference, feed), reach(graph, marks)
            for got, want, paths in zip(*results, strict=True):
                np.testing.assert_array_equal(got[paths == 0], want[paths == 0])
                uses["values beyond reach"] += np.count_nonzero(paths == 0)
                if np.isfinite(outlier):
                    assert (np.abs(got - want) <= 1e-6 * abs(outlier) * paths).all()

    check()
    assert uses["values beyond reach"]
    assert way is None or uses[way]


@pytest.mark.parametrize("family", ["cpu", "gpu"])
def test_float_and_int8_networks_with_rearranged_convolutions(family, uses):
    @settings(max_examples=10)
    @given(networks(most_layers=3))
    def check(example):
        checked(example.graph, device_target(family))

    check()
