"""Weights of a few bits stay packed, and weights that are only stored quantized are never expanded."""

from dataclasses import replace

import numpy as np
import pytest

from delegate.compiler.instructions import DOT_CODES
from delegate.graph import BlockQuantization, Quantization, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.passes import constant_folding
from tests.compiler.compiling import checked, device_target
from tests.compiler.networks import Layers
from tests.support.comparing import compare
from tests.support.engines import PATHS

TARGETS = {
    "bytes": device_target,
    "floats": lambda: replace(device_target(), instructions=()),
    "narrow": lambda: device_target(lanes=4),
    "gpu": lambda: device_target("gpu"),
    "mali": lambda: device_target("gpu", has_local_memory=False),
}


def quantized(add, type, outputs, inputs, block=None, has_block_shape=False):
    random, bits = np.random.default_rng(0), PACKED_BITS.get(type, 8)
    data = random.integers(0, 256, outputs * inputs * bits // 8, np.uint8)
    data = data if bits < 8 else np.maximum(data.view(np.int8), -127).reshape(outputs, inputs)
    weights = Tensor("weights", type, (outputs, inputs), data)
    if block:
        scales = add.builder.constant(random.uniform(0.01, 0.1, (outputs, inputs // block)).astype(np.float16))
        weights.quantization = BlockQuantization(scales, None, block, block_shape=(1, block) if has_block_shape else ())
    else:
        weights.quantization = Quantization(random.uniform(0.01, 0.1, outputs).astype("f"), np.zeros(outputs, int))
    add.builder.graph.tensors.append(weights)
    return weights


def held_bytes(plan):
    return plan.constants.nbytes + sum(weight.data.nbytes for weight in plan.weights)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("type", "block", "rows", "asymmetric"),
    [
        (TensorType.INT4, 32, 1, False),
        (TensorType.INT4, 64, 13, False),
        (TensorType.INT4, 16, 5, False),
        (TensorType.INT4, None, 7, True),
        (TensorType.INT2, None, 1, False),
        (TensorType.INT8, None, 9, True),
    ],
)
def test_dynamic_range(target, type, block, rows, asymmetric):
    add = Layers()
    weights = quantized(add, type, 301, 320, block, has_block_shape=block == 16)
    x = add.input(rows, 320)
    graph = add.finish(add("FULLY_CONNECTED", x, weights, add.constant(301), asymmetric_quantize_inputs=asymmetric))
    # Only LiteRT's optimized kernel takes blocks without a block shape.
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES" if block else "BUILTIN_REF"
    found = checked(graph, target := TARGETS[target](), resolver=resolver)
    assert held_bytes(found.plan) < 1.45 * weights.data.nbytes
    in_bytes = target.has(DOT_CODES) and type is not TensorType.INT8 and block != 16
    assert (f"= {DOT_CODES}" in found.plan.source) == in_bytes


def weight_only(type, block, rows):
    add = Layers()
    weights = quantized(add, type, 301, 320, block, has_block_shape=True)
    table = add("DEQUANTIZE", weights, type=TensorType.FLOAT32)
    rows = add("EMBEDDING_LOOKUP", add.builder.input((rows,), TensorType.INT32), table, type=TensorType.FLOAT32)
    return add.finish(add("FULLY_CONNECTED", add("TANH", rows), table, None)), weights


@pytest.mark.parametrize("target", ["bytes", "gpu"])
@pytest.mark.parametrize(
    ("type", "block", "rows"), [(TensorType.INT8, None, 1), (TensorType.INT8, None, 9), (TensorType.INT4, None, 5)]
)
def test_weight_only(target, type, block, rows):
    graph, weights = weight_only(type, block, rows)
    constant_folding.fold_constants(graph)
    found = checked(graph, TARGETS[target](), [np.arange(300, 300 - rows, -1, dtype=np.int32)])
    assert held_bytes(found.plan) < 2.3 * weights.data.nbytes  # The table as it is, and packed for the product.


@pytest.mark.parametrize("path", PATHS)
def test_weight_only_on_each_path(path):
    compare(weight_only(TensorType.INT8, None, 3)[0], path, [[np.int32([0, 300, 7])]])
