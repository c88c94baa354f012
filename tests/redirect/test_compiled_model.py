"""The CompiledModel that a redirected import gives."""

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert

import delegate
from delegate.ops import REGISTRY
from delegate.redirect.packages import original_of
from tests.support.engines import assert_same, to_bytes
from tests.support.redirecting import X, Y, fail_with, small_graph

pytestmark = pytest.mark.usefixtures("installed")
CONTENT = to_bytes(small_graph())


def answer(model, x=X):
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(x)
    model.run_by_index(0, inputs, outputs)
    return [outputs[0].read(x.size, np.float32).reshape(x.shape)]


def test_the_device_runs_the_model(tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(CONTENT)
    options = litert.Options(cpu_options=litert.CpuOptions(num_threads=2))
    for model in (
        litert.CompiledModel.from_file(str(path), options=options),
        litert.CompiledModel.from_buffer(CONTENT),
    ):
        with model:
            assert_same(answer(model), [Y])
            assert isinstance(model, delegate.CompiledModel)
            assert model.report().delegated_nodes == 2


def test_every_method_is_passed_on():
    public = {name for name in vars(delegate.CompiledModel) if not name.startswith("_")}
    assert public <= vars(litert.CompiledModel.__base__).keys()


def test_litert_s_own_buffers_are_accepted():
    model, buffer = litert.CompiledModel.from_buffer(CONTENT), litert.TensorBuffer.create_from_host_memory(X.copy())
    ((key, names),) = model.get_signature_list().items()
    model.run_by_name(key, {names["inputs"][0]: buffer}, {names["outputs"][0]: buffer})
    assert_same([buffer.read(3, np.float32)], [Y[0]])
    assert model.report().delegated_nodes == 2


def test_its_environment_serves_a_model_of_litert_s():
    environment = litert.CompiledModel.from_buffer(CONTENT).environment
    assert_same(answer(original_of(litert.CompiledModel).from_buffer(CONTENT, environment=environment)), [Y])


def test_an_op_that_we_lack_sends_the_model_to_litert(monkeypatch):
    monkeypatch.delitem(REGISTRY, "NEG")
    assert_same(answer(model := litert.CompiledModel.from_buffer(CONTENT)), [Y])
    assert model.report() is None


def test_reference_kernels_are_litert_s():
    options = litert.Options(cpu_options=litert.CpuOptions(kernel_mode=litert.CpuKernelMode.REFERENCE))
    assert_same(answer(model := litert.CompiledModel.from_buffer(CONTENT, options=options)), [Y])
    assert model.report() is None


def test_a_failed_run_is_handed_over_with_the_shapes_and_buffers(monkeypatch):
    model = litert.CompiledModel.from_buffer(CONTENT)
    model.resize_input_tensor(0, [2, 3], strict=False)
    monkeypatch.setattr(delegate.CompiledModel, "run_by_index", fail_with(RuntimeError("a fault of ours")))
    assert_same(answer(model, np.vstack([X, X])), [np.vstack([Y, Y])])
    assert model.report() is None
