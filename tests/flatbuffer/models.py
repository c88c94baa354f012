"""Small models that between them use every part of the format."""

import numpy as np

from delegate.flatbuffer.operators import CUSTOM
from delegate.flatbuffer.tables import StoredTable
from delegate.graph import (
    BlockQuantization,
    Model,
    Node,
    Quantization,
    Signature,
    SparseDimension,
    Sparsity,
    Tensor,
    TensorType,
)
from delegate.ops import REGISTRY, GraphBuilder, Opaque

WEIGHTS = np.arange(1, 25, dtype=np.float32).reshape(4, 6)
SPARSE_WEIGHTS = WEIGHTS * np.repeat([[1, 0, 1], [0, 0, 0], [0, 1, 0], [0, 0, 1]], 2, axis=1).astype(np.float32)


def dense_model():
    """x @ WEIGHTS.T"""
    builder = GraphBuilder()
    x = builder.input((1, 6), name="x", shape_signature=(-1, 6))
    y = builder.add(REGISTRY["FULLY_CONNECTED"](), x, WEIGHTS, None)
    return Model([builder.finish(y)], {"serve": Signature(0, {"features": x}, {"scores": y})})


def sparse_model(index_type=np.uint8):
    """x + SPARSE_WEIGHTS, which are stored in blocks of two."""
    builder = GraphBuilder()
    weights = builder.constant(SPARSE_WEIGHTS)
    dense = builder.add(REGISTRY["DENSIFY"](), weights)
    rows = SparseDimension(0, np.array([0, 2, 2, 3, 4], index_type), np.array([0, 2, 1, 2], index_type))
    weights.sparsity = Sparsity((0, 1, 2), (1,), (SparseDimension(4), rows, SparseDimension(2)))
    weights.data = SPARSE_WEIGHTS[SPARSE_WEIGHTS != 0]
    return Model([builder.finish(builder.add(REGISTRY["ADD"](), builder.input((4, 6)), dense))])


def unknown_ops_graph():
    builder = GraphBuilder("größe 模型")
    scales = builder.constant(np.ones((2, 2), np.float16))
    per_axis = Quantization(np.array([0.5, 0.25], np.float32), np.array([1, -1]), 1)
    x = builder.input((3, 2), TensorType.INT8, quantization=per_axis)
    packed = Tensor("packed", TensorType.INT4, (2, 4), np.arange(4, dtype=np.uint8), BlockQuantization(scales, None, 2))
    tiled = Tensor("tiled", TensorType.INT2, (4, 4), packed.data, BlockQuantization(scales, scales, 2, (0, 1)))
    state = Tensor("state", TensorType.FLOAT32, (2,), is_variable=True)
    middle, y, spare = (Tensor(name, TensorType.FLOAT32, (), has_rank=False) for name in ("middle", "y", "spare"))
    builder.graph.tensors += [packed, tiled, state, middle, y, spare]
    values = {"call_target_name": "f", "has_side_effect": True, "api_version": 2, "called_computations": (0,)}
    options = StoredTable("StablehloCustomCallOptions", tuple(values.items()))
    first = Node(Opaque("MyOp", CUSTOM, custom_options=b"\0\1 bytes"), [x, None, packed, state], [middle], [spare], 3)
    second = Node(Opaque("STABLEHLO_CUSTOM_CALL", 173, options), [middle, tiled], [y])
    builder.graph.nodes += [first, second, Node(Opaque("BUILTIN_999", 999), [y], [])]
    builder.graph.control_edges = [(first, second)]
    return builder.finish(y)


def full_model():
    model = dense_model()
    model.subgraphs += [*sparse_model().subgraphs, unknown_ops_graph()]
    for graph in model.subgraphs[:2]:
        graph.control_edges = []
    model.metadata = {"min_runtime_version": b"2.14.0\0\0", "nothing": b""}
    model.files = {"labels.txt": b"cat\ndog\n"}
    model.description = "a little of everything"
    return model
