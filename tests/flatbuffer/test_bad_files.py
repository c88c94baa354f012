import dataclasses
import gzip
import io
import os
import struct
import zipfile

import numpy as np
import pytest

from delegate.errors import ModelError
from delegate.flatbuffer import read_model, write_model
from delegate.flatbuffer.operators import CUSTOM
from delegate.flatbuffer.tables import TableWriter
from delegate.graph import SparseDimension
from delegate.ops import Opaque
from tests.flatbuffer.models import dense_model, full_model, sparse_model


def zipped(content, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("model.tflite", content)
    return file.getvalue()


def crafted(tensor=(), operator=(), **model):
    """A model of one tensor and one node. `tensor` and `operator` are fields of those."""
    writer = TableWriter()
    fields = {name: value(writer) if callable(value) else value for name, value in dict(tensor).items()}
    graph = writer.table(
        "SubGraph",
        tensors=[writer.table("Tensor", name="t", **fields)],
        operators=[writer.table("Operator", **dict(operator))],
    )
    buffers = [writer.table("Buffer"), writer.table("Buffer", **model.pop("buffer", {"data": bytes(8)}))]
    parts = {"version": 3, "operator_codes": [writer.table("OperatorCode")], "subgraphs": [graph], "buffers": buffers}
    return writer.finish(writer.table("Model", **parts | model), b"TFL3")


def quantized(**fields):
    return {"shape": (2, 3), "quantization": lambda writer: writer.table("QuantizationParameters", **fields)}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html lang='en'>", "web page"),
        (b"\xef\xbb\xbf<HTML><body>404", "web page"),
        (zipped(b"anything"), "zip archive"),
        (b"\0\0" + zipped(b"anything"), r"\.task bundle"),
        (gzip.compress(b"anything"), "gzip archive"),
        (b"\x08\x07\x12\x07pytorch\x1a\x051.13.1:", "ONNX model"),
        (b"\x08\x01\x12\xc5\x8f\x03\n", "SavedModel"),
        (b"\x89HDF\r\n\x1a\n\0\0", "Keras model"),
        (b"some notes", "identifier TFL3 is missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_model_is_named_for_what_it_is(tmp_path, content, complaint):
    (path := tmp_path / "download.tflite").write_bytes(content)
    with pytest.raises(ValueError, match=f"download.tflite: not a TFLite model: .*{complaint}"):
        read_model(path)
    with pytest.raises(ValueError, match=complaint):
        read_model(content)


@pytest.mark.parametrize("name", ["absent.tflite", "."])
def test_a_path_that_cannot_be_read_is_a_value_error(tmp_path, name):
    with pytest.raises(ValueError, match="could not open"):
        read_model(tmp_path / name)


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({"version": 2}, "schema version 2"),
        ({"subgraphs": None}, "no subgraph"),
        ({"buffer": {"offset": 2**63, "size": 2**63}}, "truncated or corrupt"),
        ({"tensor": {"shape": (2, -3)}}, r"subgraph 0: tensor 0 \('t'\): .*negative"),
        ({"tensor": {"shape": (1,) * 40}}, "rank 40 is over the limit"),
        ({"tensor": {"shape": (0, 2**31 - 1, 2**31 - 1, 2**31 - 1), "buffer": 1}}, "over the limit"),
        ({"tensor": {"shape": (3,), "buffer": 1}}, "8 bytes are too few for FLOAT32"),
        ({"tensor": {"shape": (17,), "type": 17, "buffer": 1}}, "8 bytes are too few for INT4"),
        ({"tensor": {"buffer": 2}}, "no buffer 2"),
        ({"tensor": {"type": 99}}, "no tensor type 99"),
        ({"tensor": quantized(scale=[1, 2], zero_point=[0])}, "2 scales but 1 zero points"),
        ({"tensor": quantized(scale=[1, 2], zero_point=[0, 0], quantized_dimension=1)}, "2 scales for axis 1"),
        ({"tensor": quantized(scale=[1], zero_point=[0], quantized_dimension=2)}, "along axis 2"),
        ({"tensor": quantized(details_type=2)}, "details of its quantization are missing"),
        ({"operator": {"opcode_index": 1}}, "node 0: there is no op code 1"),
        ({"operator": {"inputs": (-2,)}}, "node 0: there is no tensor -2"),
        ({"operator": {"outputs": (1,)}}, "node 0: there is no tensor 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_model_that_contradicts_itself_says_where(parts, complaint):
    with pytest.raises(ModelError, match=complaint):
        read_model(crafted(**parts))


def compressed(segments, indices):
    return SparseDimension(0, np.array(segments, np.int32), np.array(indices, np.int32))


@pytest.mark.parametrize(
    ("position", "level"),
    [
        (0, SparseDimension(2**31 - 1)),
        (2, SparseDimension(0)),
        (2, SparseDimension(4)),
        (1, compressed([0, 2, 4], [0, 2, 1, 2])),
        (1, compressed([0, 3, 2, 3, 4], [0, 2, 1, 2])),
        (1, compressed([0, 2, 2, 3, 5], [0, 2, 1, 2])),
        (1, compressed([0, 2, 2, 3, 4], [0, 3, 1, 2])),
        (1, compressed([0, 2, 2, 3, 4], [0, -1, 1, 2])),
        (1, compressed([0, 2, 2, 3, 5], [0, 2, 1, 1, 2])),
    ],
)
def test_a_sparse_index_must_place_its_values_inside_the_tensor(position, level):
    model = sparse_model()
    weights = model.subgraphs[0].tensors[0]
    levels = list(weights.sparsity.dimensions)
    levels[position] = level
    weights.sparsity = dataclasses.replace(weights.sparsity, dimensions=levels)
    with pytest.raises(ModelError, match=r"tensor 0 .*(sparse index does not fit|too few)"):
        read_model(write_model(model))


def many_subgraphs(writer):
    return {"subgraphs": [writer.table("SubGraph", tensors=[writer.table("Tensor")] * 5000)] * 5000}


def many_names(writer):
    return {"subgraphs": [writer.table("SubGraph", tensors=[writer.table("Tensor", name="n" * 10**5)] * 10**4)]}


def many_entries(writer):
    buffers, entries = [writer.table("Buffer", data=bytes(10**5))], [writer.table("Metadata")] * 10**4
    return {"subgraphs": [writer.table("SubGraph")], "buffers": buffers, "metadata": entries}


@pytest.mark.parametrize("parts", [many_subgraphs, many_names, many_entries])
def test_a_small_file_cannot_unfold_into_a_huge_model(parts):
    writer = TableWriter()
    with pytest.raises(ModelError, match="same parts over and over"):
        read_model(writer.finish(writer.table("Model", version=3, **parts(writer)), b"TFL3"))


def test_custom_options_cannot_unfold_into_a_huge_value():
    # A flexbuffer of 40 vectors, each of which holds the one before it twice.
    vector = 10 << 2
    nested = b"\0" + bytes([2, 1, 2, vector, vector]) + bytes([2, 5, 6, vector, vector]) * 39 + bytes([4, vector, 1])
    model = dense_model()
    model.subgraphs[0].nodes[0].op = Opaque("TFLite_Detection_PostProcess", CUSTOM, custom_options=nested)
    with pytest.raises(ModelError, match="options of TFLite_Detection_PostProcess are invalid"):
        read_model(write_model(model))


def test_attachments_that_could_unpack_without_bound_are_ignored(caplog):
    honest = zipped(b"small", zipfile.ZIP_DEFLATED)
    boasting = honest.replace(
        struct.pack("<IH", 5, len("model.tflite")), struct.pack("<IH", 2**31, len("model.tflite"))
    )
    assert read_model(write_model(dense_model()) + honest).files == {"model.tflite": b"small"}
    for archive, complaint in [(boasting, "unpack to over"), (zipped(b"small", zipfile.ZIP_BZIP2), "neither stored")]:
        assert read_model(write_model(dense_model()) + archive).files == {}
        assert complaint in caplog.text


@pytest.mark.parametrize("by_offset", [False, True])
def test_a_download_that_was_cut_short_is_refused(by_offset):
    content = write_model(dense_model(), by_offset=by_offset)
    # The last few bytes may be padding.
    for length in range(len(content) - 16):
        with pytest.raises(ModelError):
            read_model(content[:length])


@pytest.mark.parametrize("by_offset", [False, True])
def test_a_mutated_file_is_read_or_refused(by_offset):
    content, random, refused = write_model(full_model(), by_offset=by_offset), np.random.default_rng(0), 0
    for position in range(0, len(content) - 4, 2):
        word = random.choice([0, 1, 8, 255, 2**16 - 1, 2**31 - 1, 2**31, 2**32 - 1, random.integers(2**32)])
        try:
            read_model(content[:position] + struct.pack("<I", word) + content[position + 4 :])
        except ModelError:
            refused += 1
    assert 0 < refused < len(content) // 2


@pytest.mark.skipif(os.name != "posix", reason="it opens a pipe by way of /dev/fd")
def test_a_pipe_is_not_taken_for_an_empty_file():
    source, sink = os.pipe()
    with os.fdopen(source, "rb"), os.fdopen(sink, "wb"), pytest.raises(ModelError, match="it is a pipe"):
        read_model(f"/dev/fd/{source}")
