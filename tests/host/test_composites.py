"""Composite ops inside a host: taken into partitions where their decompositions lower, and else left to it."""

import pytest

from delegate.graph import Model, Signature
from delegate.ops import GraphBuilder
from delegate.ops.control.subgraphs import Composite
from tests.host.models import assert_right, delegated_partitions, dense, host, noise, op, opencl
from tests.support.engines import assert_fully_delegated, assert_same, oracle, to_bytes
from tests.support.hosts import HOST
from tests.support.subgraphs import call, subgraph

pytestmark = pytest.mark.skipif(HOST == "tflite-runtime", reason="it is older than the op, and cannot load the models")


def batch(builder):
    return builder.input((1, 8), shape_signature=(-1, 8))


def crossed(builder, first, unused, last):
    """Its lists of inputs and outputs are not in the order of their tensors."""
    builder.graph.inputs.reverse()
    difference = builder.add(op("SUB"), first, builder.add(op("TANH"), last))
    return [builder.add(op("MUL"), difference, 3.0), difference]


def layers_around_a_composite(nested=False):
    builder = GraphBuilder()
    x = batch(builder)
    y = dense(builder, x)
    scaled, difference = call(builder, Composite(1, "test.crossed"), [x, y, y], like=[x, x])
    main = builder.finish(builder.add(op("SUB"), dense(builder, scaled), difference))
    outer = subgraph([x] * 3, lambda inner, *given: call(inner, Composite(2, "test.inner"), given, like=[x, x]))
    return to_bytes(Model([main, *([outer] if nested else []), subgraph([x] * 3, crossed)]))


@pytest.mark.parametrize("nested", [False, True])
def test_a_composite_does_not_cut_the_partition_and_its_decomposition_is_left_alone(nested):
    content, ours = layers_around_a_composite(nested), opencl()
    interpreter = host(content, ours)
    for rows in (1, 5, 1):
        assert_right(interpreter, content, noise(rows, 8))
    assert delegated_partitions(ours) == [(0, [0, 1, 2, 3])]
    assert_fully_delegated(ours)


def test_a_composite_that_the_device_cannot_run_stays_with_the_host_and_its_decomposition_is_delegated():
    content, ours = layers_around_a_composite(), opencl(exclude_ops="TANH")
    assert_right(host(content, ours), content, noise(1, 8))
    assert [(refusal.subgraph, refusal.op) for refusal in ours.report().refused] == [(0, Composite.name), (1, "TANH")]
    assert delegated_partitions(ours) == [(0, [0]), (0, [2, 3]), (1, [1, 2])]


def test_a_decomposition_that_is_a_signature_too_is_delegated_for_itself():
    builder = GraphBuilder()
    x = batch(builder)
    main, called = builder.finish(*call(builder, Composite(1, "test.dense"), [x], like=[x])), subgraph([x], dense)
    signatures = {
        key: Signature(index, {"x": graph.inputs[0]}, {"y": graph.outputs[0]})
        for index, (key, graph) in enumerate({"main": main, "called": called}.items())
    }
    content, ours = to_bytes(Model([main, called], signatures)), opencl()
    interpreters = host(content, ours), oracle(content)
    for key in signatures:
        assert_same(*([each.get_signature_runner(key)(x=noise(1, 8))["y"]] for each in interpreters))
    assert delegated_partitions(ours) == [(0, [0]), (1, [0])]
