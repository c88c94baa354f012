"""A node with a version, an option or a quantization that we do not understand is refused, or left to the host."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import delegate
from delegate.flatbuffer import read_model
from delegate.graph import Quantization, TensorType
from delegate.host.reader import read_graph
from delegate.ops import REGISTRY, GraphBuilder
from tests.host.probe import look
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.schema import pack, unpack
from tests.support.weights import packed, tiled

X = np.random.default_rng(0).standard_normal((8, 128), np.float32)
SPEC = flexbuffers.Dumps({"spec": "cint2_fp32_int4_e8m0_drq", "act_dilation": 0.0})


def product(weights=None):
    """ABS of a FULLY_CONNECTED, whose weights are tensor 1."""
    builder = GraphBuilder()
    x = builder.input(X.shape)
    stored = (weights or packed(64, 128, type=TensorType.INT2)).add_to(builder, np.random.default_rng(1))
    stored.quantization = stored.quantization or Quantization(np.full(64, 0.1, np.float32), np.zeros(64, np.int64))
    y = builder.add(REGISTRY["FULLY_CONNECTED"](), x, stored, None)
    return unpack(to_bytes(builder.finish(builder.add(REGISTRY["ABS"](), y))))


def with_quant_spec(spec=SPEC):
    model = product()
    model.subgraphs[0].operators[0].builtinOptions.quantSpec = np.frombuffer(bytes(spec), np.uint8)
    return pack(model)


def with_details(tag):
    model = product()
    quantization = model.subgraphs[0].tensors[1].quantization
    quantization.detailsType, quantization.details = tag, schema.CustomQuantizationT(np.uint8([1, 2]))
    return pack(model)


def with_options(tag, future_table=None):
    model = product()
    node = model.subgraphs[0].operators[1]
    node.builtinOptionsType, node.builtinOptions = tag, schema.AbsOptionsT()
    return pack(model, future_table)


UNREAD = [
    (with_quant_spec(), "FULLY_CONNECTED", "the option quant_spec"),
    (pack(product(), "FullyConnectedOptions"), "FULLY_CONNECTED", "the unknown field 20 of FullyConnectedOptions"),
    (with_options(schema.BuiltinOptions.AbsOptions, "AbsOptions"), "ABS", "the unknown field 20 of AbsOptions"),
    (with_options(200), "ABS", "options of the unknown kind 200"),
    (pack(product(), "QuantizationParameters"), "FULLY_CONNECTED", "the unknown field 20 of QuantizationParameters"),
    (
        pack(product(tiled((64, 128), (2, 16))), "BlockwiseQuantization"),
        "FULLY_CONNECTED",
        "the unknown field 20 of BlockwiseQuantization",
    ),
    (with_details(schema.QuantizationDetails.CustomQuantization), "FULLY_CONNECTED", "CustomQuantization in tensor"),
    (with_details(9), "FULLY_CONNECTED", "quantization details of the unknown kind 9"),
]
EACH_UNREAD = pytest.mark.parametrize(("content", "op", "cause"), UNREAD, ids=[cause for *_, cause in UNREAD])


@EACH_UNREAD
def test_our_interpreter_refuses_it_by_name(content, op, cause):
    with pytest.raises(delegate.UnsupportedError, match=f"'{op}' with {cause}"):
        delegate.Interpreter(model_content=content).allocate_tensors()


@EACH_UNREAD
def test_a_host_keeps_that_node_and_no_other(content, op, cause):
    interpreter, opencl = engine(content, "host")
    assert_same(run(interpreter, [X]), run(oracle(content), [X]))
    (refusal,) = opencl.report().refused
    assert (refusal.op, cause in refusal.reason, opencl.report().delegated_nodes) == (op, True, 1)


def test_a_host_that_maps_its_file_keeps_the_node_too(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(with_quant_spec())
    opencl = delegate.OpenCLDelegate(selection="all")
    type(oracle(pack(product())))(str(path), experimental_delegates=[opencl])
    assert [refusal.op for refusal in opencl.report().refused] == ["FULLY_CONNECTED"]


def test_an_empty_quant_spec_is_none():
    content = with_quant_spec(b"")
    assert_same(run(engine(content, "numpy")[0], [X]), run(engine(pack(product()), "numpy")[0], [X]))


@pytest.mark.parametrize(("name", "highest"), [("ABS", 5), ("NEG", 1), ("aeq.hadamard_rotation", 1)])
def test_a_version_above_the_highest_is_refused(name, highest):
    builder = GraphBuilder()
    graph = builder.finish(builder.add(REGISTRY[name](), builder.input((4,))))
    graph.nodes[0].version = highest
    assert isinstance(read_model(to_bytes(graph)).subgraphs[0].nodes[0].op, REGISTRY[name])
    graph.nodes[0].version += 1
    with pytest.raises(delegate.UnsupportedError, match=f"'{name}' with version {highest + 1} "):
        delegate.Interpreter(model_content=to_bytes(graph)).allocate_tensors()


def test_a_host_that_is_newer_than_we_are_keeps_its_new_version(monkeypatch):
    builder = GraphBuilder()
    graph = builder.finish(builder.add(REGISTRY["ABS"](), builder.input((4,))))
    graph.nodes[0].version = 5
    monkeypatch.setattr("delegate.flatbuffer.versions.highest_version", lambda name: 4)
    (seen,), _interpreter = look(to_bytes(graph), read_graph)
    assert "version 5" in seen.nodes[0].op.reason


@pytest.mark.parametrize("block_shape", [[2], [2, 0], [-1, 16]])
def test_a_block_shape_must_fit_its_tensor(block_shape):
    model = product(tiled((64, 128), (2, 16)))
    model.subgraphs[0].tensors[1].quantization.details.blockShape = block_shape
    with pytest.raises(delegate.ModelError, match="its block shape is"):
        read_model(pack(model))


def test_an_option_that_older_hosts_lack_is_taken_from_the_file():
    model = product()
    model.subgraphs[0].operators[0].builtinOptions.quantizedBiasType = schema.TensorType.INT32
    (seen,), _interpreter = look(pack(model), read_graph)
    assert seen.nodes[0].op.quantized_bias_type is TensorType.INT32
