"""Small models, written to the current folder."""

from pathlib import Path

import numpy as np

from delegate.flatbuffer import write_model
from delegate.flatbuffer.generated.tflite_metadata_generated import AssociatedFileType, ProcessUnitOptions
from delegate.flatbuffer.metadata import METADATA_KEY
from delegate.flatbuffer.tables import TableWriter
from delegate.graph import Model, Node, Quantization, Signature, Tensor, TensorType
from delegate.ops import REGISTRY, GraphBuilder


def saved(model):
    Path("model.tflite").write_bytes(write_model(model))
    return "model.tflite"


def identity(shape, type=TensorType.FLOAT32, scale=None, zero_point=0, **fields):
    """Its output is its input, so it shows what a file was made into."""
    builder = GraphBuilder()
    quantization = scale and Quantization(np.float32([scale]), np.int64([zero_point]))
    x = builder.input(shape, type, "x", quantization=quantization, **fields)
    y = builder.add(REGISTRY["TRANSPOSE"](), x, list(range(len(shape))))
    y.name, y.quantization = "y", quantization
    return Model([builder.finish(y)])


def colour_classifier():
    """Scores are the means of the channels. Its metadata maps pixels to 0 to 1, and names the colours."""
    builder = GraphBuilder()
    scores = builder.add(REGISTRY["MEAN"](), builder.input((1, 4, 4, 3), name="x"), [1, 2])
    scores.name = "y"
    writer = TableWriter()
    options = writer.table("NormalizationOptions", mean=[0], std=[255])
    unit = writer.table("ProcessUnit", options_type=ProcessUnitOptions.NormalizationOptions, options=options)
    labels = writer.table("AssociatedFile", name="colours", type=AssociatedFileType.TENSOR_AXIS_LABELS)
    main = writer.table(
        "SubGraphMetadata",
        input_tensor_metadata=[writer.table("TensorMetadata", process_units=[unit])],
        output_tensor_metadata=[writer.table("TensorMetadata", associated_files=[labels])],
    )
    metadata = writer.finish(writer.table("ModelMetadata", subgraph_metadata=[main]), b"M001")
    return Model([builder.finish(scores)], metadata={METADATA_KEY: metadata}, files={"colours": b"red\ngreen\nblue\n"})


def chain(name="y"):
    """-tanh(|a - b|), in nodes 0 to 3, with a signature."""
    builder = GraphBuilder()
    a, b = builder.input((1, 8), name="a:0"), builder.input((1, 8), name="b:0")
    x = builder.add(REGISTRY["SUB"](), a, b)
    for op in ("ABS", "TANH", "NEG"):
        x = builder.add(REGISTRY[op](), x)
    x.name = name
    return Model([builder.finish(x)], {"gap": Signature(0, {"left": a, "right": b}, {"result": x})})


def rounding_network(seed=0):
    """Dynamic-range layers, so steep that a few flipped roundings change the whole answer.

    Nodes 0 to 3 make sure of those: they take a small difference of TANH, whose last bit varies among engines.
    """
    builder, random = GraphBuilder(), np.random.default_rng(seed)

    def add(op, *inputs):
        return builder.add(REGISTRY[op](), *inputs)

    x = add("SUB", add("TANH", add("ADD", add("MUL", builder.input((64, 64), name="x"), 0.004), 1.0)), 0.7616)
    for layer in range(8):
        weights = builder.constant(random.integers(-127, 128, (64, 64), np.int8), f"weights {layer}")
        weights.quantization = Quantization(np.float32([0.02 if layer else 20]), np.int64([0]))
        x = add("TANH", add("FULLY_CONNECTED", x, weights, random.normal(0, 0.1, 64).astype(np.float32)))
    x.name = "y"
    return Model([builder.finish(x)])


def running_sum():
    """The sum of all its inputs so far, which it keeps in a resource variable."""
    start = GraphBuilder()
    start.add_node(REGISTRY["ASSIGN_VARIABLE"](), _handle(start), np.zeros((1, 4), np.float32))
    builder = GraphBuilder()
    x = builder.input((1, 4), name="x")
    builder.add_node(REGISTRY["CALL_ONCE"](init_subgraph_index=1))
    handle, held = _handle(builder), Tensor("held", TensorType.FLOAT32, (1, 4))
    builder.graph.tensors.append(held)
    builder.graph.nodes.append(Node(REGISTRY["READ_VARIABLE"](), [handle], [held]))
    y = builder.add(REGISTRY["ADD"](), x, held)
    y.name = "y"
    builder.add_node(REGISTRY["ASSIGN_VARIABLE"](), handle, y)
    return Model([builder.finish(y), start.finish()])


def _handle(builder):
    return builder.add(REGISTRY["VAR_HANDLE"](shared_name="sum"), type=TensorType.RESOURCE)
