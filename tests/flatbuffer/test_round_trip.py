import numpy as np
import pytest
import tflite
from hypothesis import given
from hypothesis import strategies as st

from delegate.flatbuffer import read_model, write_model
from delegate.flatbuffer.tables import StoredTable
from delegate.graph import Model, Tensor, TensorType
from delegate.ops import REGISTRY, Opaque
from tests.flatbuffer.models import SPARSE_WEIGHTS, WEIGHTS, dense_model, full_model, sparse_model
from tests.support.contents import contents
from tests.support.engines import assert_same, oracle, run
from tests.support.graphs import graphs
from tests.support.shared import MODELS, shared_file

BOTH_LAYOUTS = pytest.mark.parametrize("by_offset", [False, True], ids=["inside", "by-offset"])


@given(graphs(), st.booleans())
def test_random_graph_reads_back_the_same(example, by_offset):
    model = Model([example.graph])
    assert contents(read_model(write_model(model, by_offset=by_offset))) == contents(model)


@BOTH_LAYOUTS
def test_every_part_of_the_format_reads_back_the_same(by_offset):
    assert contents(read_model(write_model(full_model(), by_offset=by_offset))) == contents(full_model())


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_real_model_reads_back_the_same(path):
    model = read_model(path)
    assert contents(read_model(write_model(model))) == contents(model)


@pytest.mark.parametrize(
    "name",
    ["face_full_range_sparse_f16", "fixture_qwen_fc_int4", "ocr_captcha_while_dynrange", "ssd_mobilenet_v1_coco_uint8"],
)
def test_litert_runs_a_rewritten_model_as_it_runs_the_original(name):
    path = shared_file(f"models/{name}.tflite")
    model, random = read_model(path), np.random.default_rng(0)
    feed = [random.uniform(0, 99, x.shape).astype(x.type.dtype) for x in model.subgraphs[0].inputs]
    results = [run(oracle(content, "AUTO"), feed) for content in (write_model(model), path.read_bytes())]
    assert_same(*results)


@BOTH_LAYOUTS
def test_litert_finds_the_weights_and_the_signature(by_offset):
    serve = oracle(write_model(dense_model(), by_offset=by_offset)).get_signature_runner("serve")
    np.testing.assert_array_equal(serve(features=np.eye(6, dtype=np.float32))["scores"], WEIGHTS.T)


@pytest.mark.parametrize("index_type", [np.uint8, np.uint16, np.int32])
def test_sparse_weights_survive_with_any_index_type(index_type):
    content = write_model(sparse_model(index_type))
    assert contents(read_model(content)) == contents(sparse_model(index_type))
    assert_same(run(oracle(content), [np.zeros((4, 6), np.float32)]), [SPARSE_WEIGHTS])


def test_weights_stored_by_offset_follow_the_flatbuffer():
    content = write_model(dense_model(), by_offset=True)
    buffer = tflite.Model.GetRootAs(content).Buffers(1)
    assert (buffer.DataLength(), buffer.Offset() % 16, content[buffer.Offset() :]) == (0, 0, WEIGHTS.tobytes())


def test_equal_constants_are_stored_once():
    model = dense_model()
    model.subgraphs[0].tensors.append(Tensor.of(WEIGHTS.copy()))
    assert write_model(model).count(WEIGHTS.tobytes()) == 1


def test_writing_is_repeatable():
    assert write_model(full_model()) == write_model(read_model(write_model(full_model())))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda content: np.frombuffer(content, np.uint8)])
def test_weights_are_read_only_views_of_the_content(kind):
    content = kind(write_model(dense_model()))
    data = read_model(content).subgraphs[0].tensors[1].data
    assert np.shares_memory(data, np.frombuffer(content, np.uint8))
    assert not data.flags.writeable


@BOTH_LAYOUTS
def test_weights_are_mapped_from_a_file(tmp_path, by_offset):
    path, content = tmp_path / "modèle un.tflite", write_model(dense_model(), by_offset=by_offset)
    path.write_bytes(content)
    data = read_model(path).subgraphs[0].tensors[1].data
    with path.open("r+b") as file:
        file.seek(content.index(WEIGHTS.tobytes()))
        file.write((-WEIGHTS).tobytes())
    np.testing.assert_array_equal(data, -WEIGHTS)
    assert data.ctypes.data % 16 == 0


def test_the_writer_refuses_data_that_contradicts_its_tensor():
    model = dense_model()
    model.subgraphs[0].tensors[1].type = TensorType.INT8
    with pytest.raises(ValueError, match=r"is INT8 of shape \[4, 6\], but its data is float32"):
        write_model(model)


def test_the_writer_refuses_a_tensor_that_the_graph_does_not_list():
    model = dense_model()
    del model.subgraphs[0].tensors[0]
    with pytest.raises(ValueError, match="'x' is not among the tensors"):
        write_model(model)


def test_the_writer_refuses_to_drop_options_that_it_does_not_know():
    model = dense_model()
    model.subgraphs[0].nodes[0].op = Opaque("BUILTIN_999", 999, StoredTable(None))
    with pytest.raises(ValueError, match="newer than our schema"):
        write_model(model)


@pytest.mark.parametrize("name", ["CONV_2D", "MaxUnpooling2D"])
def test_the_writer_names_the_node_whose_option_no_file_can_hold(name):
    model = dense_model()
    model.subgraphs[0].nodes[0].op = REGISTRY[name](stride_w=2**40)
    with pytest.raises(ValueError, match=f"the options of {name} .* do not fit"):
        write_model(model)
