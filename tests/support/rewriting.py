"""Checking that passes keep a graph's answer."""

import numpy as np

from delegate.graph import TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.core.applying import evaluator
from delegate.passes import PASSES, infer_shapes, optimize
from tests.support.case import fed, stored
from tests.support.engines import assert_same, oracle, run, to_bytes


def evaluate(graph, feed):
    """Node by node, since a rewritten graph may hold ops that no file can."""
    values = {x: x.data for x in graph.tensors if x.is_constant} | dict(zip(graph.inputs, feed, strict=True))
    with np.errstate(all="ignore"):
        for node in graph.nodes:
            values.update(zip(node.outputs, evaluator(node)(*(x and values[x] for x in node.inputs)), strict=True))
            assert [values[x].shape for x in node.outputs] == [x.shape for x in node.outputs]
    return [values[x] for x in graph.outputs]


def seeded_feed(graph):
    random = np.random.default_rng(0)
    return [fed(*x.shape, dtype=x.type.dtype).sample(random) for x in graph.inputs]


def rewritten(graph, passes=PASSES):
    """The names of the ops that are left, once the rewritten graph has given LiteRT's answer for the original."""
    feed, interface = seeded_feed(graph), (list(graph.inputs), list(graph.outputs))
    expected = run(oracle(to_bytes(graph)), feed)
    assert not infer_shapes(graph)
    optimize(graph, passes)
    assert (graph.inputs, graph.outputs) == interface
    assert_same(evaluate(graph, feed), expected)
    return [node.op.name for node in graph.nodes]


class Sketch:
    """A short way to write a graph in float32 or, with one scale throughout, in int8."""

    def __init__(self, dtype=np.float32):
        self.builder, self.random = GraphBuilder(), np.random.default_rng(1)
        self.is_float = dtype is np.float32
        self.fields = {} if self.is_float else {"dtype": dtype, "scale": 0.05, "zero_point": -9}

    def input(self, *shape):
        return fed(*shape, **self.fields).add_to(self.builder, self.random)

    def constant(self, *shape, **fields):
        return stored(*shape, **fields or self.fields).add_to(self.builder, self.random)

    def __call__(self, name, *inputs, type=None, **options):
        result = self.builder.add(REGISTRY[name](**options), *inputs, type=type)
        result.quantization = fed(**self.fields).quantization if result.type is TensorType.INT8 else None
        return result

    def layer(self, name, x, *shape, dynamic_range=False, **options):
        channels = shape[-1] if name == "DEPTHWISE_CONV_2D" else shape[0]
        small = {"dtype": np.int8, "low": -127, "scale": 0.002}
        weights = self.constant(*shape, **small if dynamic_range or not self.is_float else {})
        bias = self.constant(channels, **{} if self.is_float else {"dtype": np.int32, "scale": 0.0001})
        return self(name, x, weights, bias, **options)

    def convolve(self, x, taps=3, **options):
        return self.layer("CONV_2D", x, 4, taps, taps, x.shape[3], **options)

    def finish(self, *outputs):
        return self.builder.finish(*outputs)
