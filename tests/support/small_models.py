"""Small models, written to the current folder."""

from pathlib import Path

import numpy as np

from delegate.flatbuffer import write_model
from delegate.flatbuffer.generated.tflite_metadata_generated import AssociatedFileType, ProcessUnitOptions
from delegate.flatbuffer.metadata import METADATA_KEY
from delegate.flatbuffer.tables import TableWriter
from delegate.graph import Model, Quantization, Signature, TensorType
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
