"""The interpreter that a redirected import gives, and when it leaves a model to LiteRT."""

import ctypes
import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import delegate
from delegate.delegation import delegate as delegation
from delegate.errors import DeviceError
from delegate.graph import Model, Signature
from delegate.host.structs import TfLiteDelegate
from delegate.ops import REGISTRY
from delegate.redirect.packages import original_of
from delegate.tools.engines import _interpreter
from tests.support.engines import assert_same, run, to_bytes
from tests.support.redirecting import X, Y, counter, fail_with, small_graph

pytestmark = pytest.mark.usefixtures("installed")


def made(graph=None, **keywords):
    return litert.Interpreter(model_content=to_bytes(graph or small_graph()), **keywords)


def with_signature():
    graph = small_graph()
    return Model([graph], {"main": Signature(0, {"x": graph.inputs[0]}, {"y": graph.outputs[0]})})


@pytest.mark.parametrize("resolver", ["AUTO", "BUILTIN", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"])
def test_the_device_runs_the_model(resolver):
    interpreter = made(experimental_op_resolver_type=litert.OpResolverType[resolver])
    assert_same(run(interpreter, [X]), [Y])
    assert isinstance(interpreter, delegate.Interpreter)
    assert interpreter.report().delegated_nodes == 2


def test_every_method_is_passed_on():
    ours = {name for name, found in vars(delegate.Interpreter).items() if callable(found)} - {"_details"}
    assert ours <= vars(litert.Interpreter.__base__).keys()


def test_it_passes_for_the_class_that_it_replaces():
    class Detector(litert.Interpreter):
        def __init__(self, content):
            super().__init__(None, content)

    assert_same(run(Detector(to_bytes(small_graph())), [X]), [Y])
    assert pickle.loads(pickle.dumps(litert.Interpreter)) is litert.Interpreter
    assert "num_threads" in inspect.signature(litert.Interpreter).parameters
    assert not hasattr(interpreter := made(), "predict")
    assert interpreter.report() is not None


def test_dropping_it_frees_the_model_at_once():
    interpreter = made()
    run(interpreter, [X])
    engine = weakref.ref(interpreter._driver.handover.engine)
    gc.disable()
    try:
        del interpreter
        assert engine() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(("asked", "option", "used"), [(None, None, 1), (2, None, 2), (1, 3, 3)])
def test_threads_are_the_programs_unless_the_user_says_otherwise(asked, option, used):
    delegate.install(num_threads=option)
    assert made(num_threads=asked)._driver.handover.engine._session._num_threads == used


def test_an_op_that_we_lack_sends_the_model_to_litert_with_a_warning(monkeypatch, caplog):
    content = to_bytes(small_graph())
    monkeypatch.delitem(REGISTRY, "NEG")
    interpreter = litert.Interpreter(model_content=content)
    assert interpreter.report() is None
    assert_same(run(interpreter, [X]), [Y])
    (warning,) = caplog.messages
    assert "left to ai_edge_litert" in warning
    assert "NEG" in warning


def test_another_vendors_delegate_is_applied_by_litert(caplog):
    applied = []
    prepare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda *_: applied.append(True) or 0)

    class Foreign:
        struct = TfLiteDelegate(Prepare=ctypes.cast(prepare, ctypes.c_void_p).value)

        def _get_native_delegate_pointer(self):
            return ctypes.addressof(self.struct)

    interpreter = made(experimental_delegates=[Foreign()])
    assert_same(run(interpreter, [X]), [Y])
    assert (bool(applied), interpreter.report(), caplog.messages) == (True, None, [])


def test_our_own_delegate_keeps_its_options():
    opencl = delegate.OpenCLDelegate(selection="all", exclude_ops=["NEG"])
    assert_same(run(made(experimental_delegates=[opencl]), [X]), [Y])
    assert [refusal.op for refusal in opencl.report().refused] == ["NEG"]


def test_reference_kernels_are_litert_s():
    interpreter = made(experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
    assert_same(run(interpreter, [X]), [Y])
    assert interpreter.report() is None


@pytest.mark.parametrize("peer", ["litert", "xnnpack"])
def test_our_tools_compare_with_the_real_litert(peer):
    interpreter = _interpreter(peer, model_content=to_bytes(small_graph()))
    assert type(interpreter) is original_of(litert.Interpreter)
    assert not isinstance(interpreter, delegate.Interpreter)


@pytest.mark.parametrize("device", ["auto", "gpu"])
def test_without_a_device_litert_runs_it(device, monkeypatch):
    monkeypatch.setenv("DELEGATE_STRICT", "0")
    monkeypatch.setattr(delegation, "find_device", fail_with(DeviceError("no compiler is installed")))
    delegate.install(device=device)
    assert_same(run(interpreter := made(), [X]), [Y])
    assert interpreter.report() is None


def test_strict_makes_a_missing_device_an_error():
    delegate.install(device="no such device", strict=True)
    with pytest.raises(DeviceError, match="no such device"):
        made()


@pytest.mark.parametrize("failing", ["allocate_tensors", "set_tensor", "invoke", "get_tensor"])
def test_a_failure_at_any_call_is_handed_over_with_the_shapes_and_inputs(failing, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    delegate.save(small_graph(), "model.tflite")
    interpreter = litert.Interpreter("model.tflite")
    monkeypatch.chdir(tmp_path.parent)
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], [2, 3])
    real = getattr(delegate.Interpreter, failing)

    def fail(engine, *arguments):
        is_reading_input = failing == "get_tensor" and arguments[0] in engine._inputs
        return real(engine, *arguments) if is_reading_input else 1 / 0

    monkeypatch.setattr(delegate.Interpreter, failing, fail)
    assert_same(run(interpreter, [np.vstack([X, X])]), [np.vstack([Y, Y])])
    assert interpreter.report() is None


def test_a_signature_runner_follows_the_handover(monkeypatch):
    interpreter = made(with_signature())
    runner = interpreter.get_signature_runner()
    assert_same([runner(x=X)["y"]], [Y])
    assert interpreter.report().delegated_nodes == 2
    monkeypatch.setattr(delegate.SignatureRunner, "__call__", fail_with(RuntimeError("a fault of ours")))
    assert_same([runner(x=X)["y"]], [Y])
    assert (interpreter.report(), list(runner.get_input_details())) == (None, ["x"])


def test_state_is_never_lost_to_a_handover(monkeypatch):
    interpreter = made(counter())
    assert_same(run(interpreter, [X], [X])[1::2], [2 + X, 2 + 2 * X])
    monkeypatch.setattr(delegate.Interpreter, "invoke", fail_with(RuntimeError("a fault of ours")))
    with pytest.raises(RuntimeError, match="a fault of ours"):
        interpreter.invoke()


def test_the_programs_own_mistake_raises_litert_s_error_and_changes_nothing(caplog):
    interpreter = made()
    interpreter.allocate_tensors()
    with pytest.raises(ValueError, match=r"Dimension mismatch\. Got 1 but expected 2"):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], X[0])
    with pytest.raises(ValueError, match="Could not open"):
        litert.Interpreter("missing.tflite")
    assert_same(run(interpreter, [X]), [Y])
    assert (interpreter.report().delegated_nodes, caplog.messages) == (2, [])


@pytest.mark.parametrize(
    "read", [lambda found, index: found.get_tensor(index), lambda found, index: found.tensor(index)()]
)
def test_an_intermediate_can_be_read_as_birdnet_reads_its_embeddings(read):
    interpreter = made()
    (index,) = interpreter._get_op_details(0)["outputs"]
    for x in (X, 2 * X):
        run(interpreter, [x])
        assert_same([read(interpreter, index)], [x + np.float32(1.5)])
    assert interpreter.report().delegated_nodes == 2


def test_an_intermediate_is_not_computed_from_later_inputs():
    interpreter = made()
    run(interpreter, [X])
    interpreter.tensor(interpreter.get_input_details()[0]["index"])()[...] = 0
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(interpreter._get_op_details(0)["outputs"][0])


def test_reaching_into_litert_s_private_parts_gets_litert():
    interpreter = made()
    run(interpreter, [X])
    assert_same([interpreter._interpreter.GetTensor(interpreter.get_output_details()[0]["index"], 0)], [Y])


def test_verbose_says_where_a_model_runs(caplog):
    delegate.install(verbose=True)
    device = made().report().device
    assert caplog.messages == [f"delegate: a model in memory runs on {device}"]
