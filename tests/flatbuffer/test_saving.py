"""`load` and then `save` loses nothing, as LiteRT's schema sees the two files."""

import os
import stat
import tracemalloc
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import delegate
from delegate.flatbuffer import write_model, writer
from delegate.graph import NO_EXTRAS, Editor, Model, Node, Quantization, Tensor, TensorType
from delegate.ops import REGISTRY, Opaque
from tests.flatbuffer.models import dense_model, full_model
from tests.support.engines import oracle
from tests.support.schema import all_fields, pack, unpack
from tests.support.shared import FOLDER


@pytest.fixture
def saved(tmp_path):
    def save(model):
        delegate.save(model, tmp_path / "saved.tflite")
        return (tmp_path / "saved.tflite").read_bytes()

    return save


def attachments(path):
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.tflite")), ids=lambda path: path.stem)
def test_a_real_model_keeps_every_field(path, saved, tmp_path):
    assert all_fields(saved(delegate.load(path))) == all_fields(path.read_bytes())
    assert attachments(tmp_path / "saved.tflite") == attachments(path)


def unusual_model():
    """With a value in each field that bears on no result, and in some that we refuse to run."""
    model = unpack(write_model(full_model()))
    graph = model.subgraphs[0]
    (x, weights, y), (node,) = graph.tensors, graph.operators
    model.buffers += [schema.BufferT(np.arange(size, dtype=np.uint8)) for size in (3, 24)]
    model.metadataBuffer, x.buffer, model.description = [len(model.buffers) - 2], len(model.buffers) - 1, None
    model.metadata.reverse()
    model.externalBufferGroups = [schema.ExternalBufferGroupT("weights.bin")]
    model.externalBuffers = [schema.ExternalBufferT(1, 0, 64, 128, "plain")]
    graph.debugMetadataIndex, node.debugMetadataIndex, node.mutatingVariableInputs = 0, 4, [False, True, False]
    node.outputs, node.customOptions, node.customOptionsFormat = [2, -1], np.uint8([1, 2]), 1
    x.quantization, x.name, x.hasRank = schema.QuantizationParametersT(min=[-1.0], max=[3.0]), b"caf\xe9", False
    y.variantTensors, y.shapeSignature = [schema.VariantSubTypeT([2, 3], 9, True)], []
    weights.quantization = schema.QuantizationParametersT(zeroPoint=[3], quantizedDimension=1)
    _, add = model.subgraphs[1].operators
    add.builtinOptionsType = schema.BuiltinOptions.CastOptions
    add.builtinOptions = schema.CastOptionsT(schema.TensorType.INT8, schema.TensorType.INT16)
    custom = schema.QuantizationParametersT(detailsType=1, details=schema.CustomQuantizationT(np.uint8([5, 6])))
    model.subgraphs[2].tensors[-1].quantization = custom
    return model


def test_an_unusual_model_keeps_every_field(saved):
    content = pack(unusual_model())
    assert all_fields(saved(delegate.load(content))) == all_fields(content)


def test_a_node_that_we_refuse_is_saved_as_it_was(saved):
    model = unpack(write_model(dense_model()))
    model.subgraphs[0].operators[0].builtinOptions.quantSpec, model.operatorCodes[0].version = np.uint8([1, 2, 3]), 99
    assert all_fields(saved(delegate.load(pack(model)))) == all_fields(pack(model))


def test_control_edges_that_do_not_parse_are_kept(saved):
    model = dense_model()
    model.metadata["model_control_dependencies"] = b"\x07\x01\x00"
    assert all_fields(saved(delegate.load(write_model(model)))) == all_fields(write_model(model))


def test_an_edit_wins_over_what_the_file_had(saved):
    model = delegate.load(pack(unusual_model()))
    graph = model.subgraphs[0]
    graph.tensors[0].name = "renamed"
    graph.tensors[0].quantization = Quantization(np.float32([0.5]), np.int64([1]))
    with Editor(model) as editor:
        editor.set_options(graph.nodes[0], keep_num_dims=True)
    graph.nodes[0].inputs.pop()
    result = unpack(saved(graph.copy())).subgraphs[0]
    x, (node,) = result.tensors[0], result.operators
    assert (x.name, x.quantization.scale.tolist(), x.quantization.max.tolist()) == (b"renamed", [0.5], [3])
    assert (node.builtinOptions.keepNumDims, node.mutatingVariableInputs, node.debugMetadataIndex) == (True, None, 4)


def custom_model(name, options):
    model = dense_model()
    x, _, y = model.subgraphs[0].tensors
    model.subgraphs[0].nodes = [Node(Opaque(name, schema.BuiltinOperator.CUSTOM, custom_options=options), [x], [y])]
    return delegate.load(write_model(model))


def saved_options(content):
    return bytes(unpack(content).subgraphs[0].operators[0].customOptions)


def test_a_custom_op_keeps_the_keys_that_we_do_not_read(saved):
    builder = flexbuffers.Builder()
    with builder.Map():
        builder.Int("hadamard_size", 2)
        builder.String("note", "kept")
        builder.VectorFromElements("random_binary_vector", [1, -1])
        builder.TypedVectorFromElements("typed", [3, 4])
    options = bytes(builder.Finish())
    model = custom_model("aeq.hadamard_rotation", options)
    assert saved_options(saved(model)) == options
    model.subgraphs[0].nodes[0].op = REGISTRY["aeq.hadamard_rotation"](hadamard_size=1)
    edited = flexbuffers.GetRoot(saved_options(saved(model)))
    assert edited.Value == flexbuffers.Loads(options) | {"hadamard_size": 1}
    assert edited.AsMap["typed"].IsTypedVector


def test_a_custom_op_keeps_the_rest_of_its_struct(saved):
    kind = REGISTRY["MaxPoolingWithArgmax2D"]
    model = custom_model(kind.name, kind().to_custom_options() + b"rest")
    model.subgraphs[0].nodes[0].op = kind(stride_w=2)
    assert saved_options(saved(model)) == kind(stride_w=2).to_custom_options() + b"rest"


TABLES = """
    Model SubGraph Tensor Operator OperatorCode Buffer Metadata SignatureDef TensorMap QuantizationParameters
    BlockwiseQuantization MultiAxisQuantization CustomQuantization SparsityParameters DimensionMetadata Uint8Vector
    VariantSubType ExternalBuffer FullyConnectedOptions CastOptions StablehloCustomCallOptions
"""


@pytest.mark.parametrize("table", TABLES.split())
def test_a_field_newer_than_our_schema_is_not_dropped_in_silence(table, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(content := pack(unusual_model(), table))
    with pytest.raises(ValueError, match=f"saving would lose .*(unknown field 20 of {table}|newer than our schema)"):
        delegate.save(delegate.load(path), path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (content, [path])


def test_what_cannot_be_saved_can_be_given_up(saved):
    content = write_model(dense_model())
    model = delegate.load(pack(unpack(content), "SubGraph"))
    model.subgraphs[0].extras = NO_EXTRAS
    assert all_fields(saved(model)) == all_fields(content)


def test_a_second_entry_of_one_name_is_not_dropped_in_silence(saved):
    model = unusual_model()
    model.metadata.append(schema.MetadataT("nothing", 1))
    with pytest.raises(ValueError, match="2 entries named 'nothing'"):
        saved(delegate.load(pack(model)))


def test_attachments_that_cannot_be_read_are_not_dropped_in_silence(saved):
    with pytest.raises(ValueError, match="attached files that could not be read"):
        saved(delegate.load(write_model(full_model()).replace(b"cat\ndog", b"cow\ndog")))


@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX permissions")
@pytest.mark.parametrize(("mode", "of_copy"), [(0o600, 0o600), (0o666, 0o644), (0o440, 0o640), (0o755, 0o644)])
def test_a_file_keeps_its_mode_and_a_copy_is_no_more_open(tmp_path, request, mode, of_copy):
    umask = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(umask))
    delegate.save(dense_model(), path := tmp_path / "model.tflite")
    path.chmod(mode)
    for target in (path, copy := tmp_path / "copy.tflite"):
        delegate.save(delegate.load(path), target)
    assert [stat.S_IMODE(file.stat().st_mode) for file in (path, copy)] == [mode, of_copy]


@pytest.mark.parametrize("limit", [1 << 30, 0], ids=["inside", "by-offset"])
def test_saving_copies_no_constant(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(writer, "_INSIDE_LIMIT", limit)
    table = np.arange(1 << 24, dtype=np.float32).reshape(4096, 4096)
    graph = dense_model().subgraphs[0]
    graph.tensors += [Tensor("table", TensorType.FLOAT32, table.shape, data) for data in (table, table.T)]
    tracemalloc.start()
    try:
        delegate.save(Model([graph]), path := tmp_path / "large.tflite")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < table.nbytes // 3
    interpreter = oracle(path.read_bytes())
    assert np.array_equal(interpreter.get_tensor(3), table)
    assert np.array_equal(interpreter.get_tensor(4), table.T)
