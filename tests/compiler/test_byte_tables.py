"""A chain of 8-bit elementwise ops on one value is one look-up, with the same bits."""

import numpy as np
import pytest

from delegate.compiler.patterns.byte_tables import ByteTable, with_byte_tables
from delegate.devices.native.processors import usable_processors
from tests.compiler.compiling import checked, device_target, processor_target
from tests.compiler.networks import Layers
from tests.support.case import fed

FAMILIES = pytest.mark.parametrize("family", ["cpu", "gpu"])


def swish(add, x):
    gate = add("LOGISTIC", x)
    gate.quantization = fed(dtype=np.int8, scale=1 / 256, zero_point=-128).quantization
    return add("MUL", x, gate), gate


def tables(graph):
    return [node for node in with_byte_tables(graph).nodes if isinstance(node.op, ByteTable)]


@FAMILIES
@pytest.mark.parametrize("shape", [(256,), (3, 7, 19), (1, 16, 16, 32), (300, 1)])
def test_every_byte(family, shape):
    add = Layers(np.int8)
    graph = add.finish(add("ADD", swish(add, add.input(*shape))[0], add.constant(1)))
    found = checked(graph, device_target(family), [np.resize(np.arange(256, dtype=np.uint8).view(np.int8), shape)])
    assert len(found.steps) == 1
    assert {node.inputs[0] for node in tables(graph)} == {graph.inputs[0]}


@FAMILIES
@pytest.mark.parametrize("channels", [5, 8, 16, 24, 43])
@pytest.mark.parametrize("name", ["swish", "HARD_SWISH", "LEAKY_RELU"])
def test_in_the_epilogue_of_a_layer(family, channels, name):
    add = Layers(np.int8)
    x = add.input(1, 9, 11, 12)
    for layer in (lambda x: add.convolve(x, channels), add.depthwise):
        x = swish(add, layer(x))[0] if name == "swish" else add(name, layer(x))
    graph = add.finish(x)
    checked(graph, device_target(family))
    assert len(tables(graph)) == 2


@FAMILIES
def test_a_link_can_be_an_output_too(family):
    add = Layers(np.int8)
    graph = add.finish(*swish(add, add.input(4, 100)))
    checked(graph, device_target(family))
    assert len(tables(graph)) == 1


@pytest.mark.parametrize("other", ["input", "constant"])
def test_a_second_value_ends_the_chain(other):
    add = Layers(np.int8)
    x = add("RELU", add.input(4, 100))
    graph = add.finish(add("MUL", x, getattr(add, other)(100)))
    checked(graph, device_target())
    assert not tables(graph)


@pytest.mark.parametrize("processor", [each.name for each in usable_processors()])
@pytest.mark.parametrize("shape", [(256,), (37, 7), (1, 9, 11, 48)])
def test_each_processor_that_runs_here(processor, shape):
    add = Layers(np.int8)
    x = swish(add, add.input(*shape))[0]
    graph = add.finish(x, *swish(add, add.depthwise(x))[:1]) if len(shape) == 4 else add.finish(x)
    checked(graph, processor_target(processor), [np.resize(np.arange(256, dtype=np.uint8).view(np.int8), shape)])
