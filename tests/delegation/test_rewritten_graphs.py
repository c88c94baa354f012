"""The passes run before the compiler, and the device runs what they leave."""

import numpy as np
import pytest

from delegate.compiler import pipeline
from delegate.ops import Activation, Padding
from tests.support.comparing import compare
from tests.support.engines import DEVICE_PATHS
from tests.support.rewriting import Sketch


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_only_the_layers_reach_the_compiler(monkeypatch, path, dtype):
    compile_graph, compiled = pipeline.compile_graph, []

    def recording(graph, *rest):
        compiled.extend(node.op.name for node in graph.nodes)
        return compile_graph(graph, *rest)

    monkeypatch.setattr(pipeline, "compile_graph", recording)
    add, ring = Sketch(dtype), [[0, 0], [1, 1], [1, 1], [0, 0]]
    strided = {"padding": Padding.VALID, "stride_h": 2, "stride_w": 2}
    x = add.convolve(add("PAD", add.input(2, 16, 16, 3), ring), fused_activation_function=Activation.RELU, **strided)
    x = add("MAX_POOL_2D", add("PAD", x, ring), filter_height=3, filter_width=3, **strided)
    x = add("TRANSPOSE", add("SUB", add("TRANSPOSE", x, [0, 3, 1, 2]), add.constant(4, 1, 1)), [0, 2, 3, 1])
    x = add("SPACE_TO_BATCH_ND", x, [2, 2], [[2, 2], [2, 2]])
    x = add.layer("DEPTHWISE_CONV_2D", x, 1, 3, 3, 4, padding=Padding.VALID)
    compare(add.finish(add("BATCH_TO_SPACE_ND", x, [2, 2], [[0, 0], [0, 0]])), path)
    # A float may be NaN, which the zeros around it beat in the pool.
    padding = ["PAD"] if dtype is np.float32 else []
    assert compiled == ["CONV_2D", *padding, "MAX_POOL_2D", "SUB", "DEPTHWISE_CONV_2D"]
