"""The Interpreter's API, with LiteRT as the judge of values and exception types."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import delegate
from delegate.graph import Model, Signature, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.shared import MODELS

OWN_PATHS = ["numpy", "cpu-schedules"]
X, CONSTANT, SUM, SQUARE = range(4)
VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


def square_of_sum():
    builder = GraphBuilder()
    x = builder.input((2, 3), name="x", shape_signature=(-1, 3))
    total = builder.add(REGISTRY["ADD"](), x, [1.0, 2.0, 3.0])
    square = builder.add(REGISTRY["MUL"](), total, total)
    return to_bytes(Model([builder.finish(square)], {"serve": Signature(0, {"x": x}, {"y": square})}))


CONTENT = square_of_sum()


def answer(x):
    return (x + np.float32([1, 2, 3])) ** 2


def ready(path):
    interpreter = engine(CONTENT, path)[0]
    interpreter.allocate_tensors()
    return interpreter


def test_it_has_every_public_method_and_parameter_of_litert():
    for name, theirs in inspect.getmembers(litert.Interpreter, lambda member: member is not None):
        if name == "__init__" or not name.startswith("_"):
            ours = getattr(delegate.Interpreter, name)
            if callable(theirs):
                wanted = list(inspect.signature(theirs).parameters)
                assert list(inspect.signature(ours).parameters)[: len(wanted)] == wanted


def test_numpy_alone_loads_no_driver_and_no_command_line_library():
    script = (
        "import sys, delegate\n"
        f"delegate.Interpreter(None, {CONTENT!r}, None, None, delegate.OpResolverType.BUILTIN_REF).allocate_tensors()\n"
        "print([name for name in ('pyopencl', 'typer', 'rich', 'PIL') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_details_are_those_of_litert(path):
    ours = engine(path.read_bytes(), "numpy")[0]
    try:
        theirs = oracle(path.read_bytes(), "BUILTIN_WITHOUT_DEFAULT_DELEGATES")
    except ValueError:
        pytest.skip("LiteRT cannot load it")
    for method in ("get_input_details", "get_output_details", "get_signature_list", "_get_ops_details"):
        np.testing.assert_equal(getattr(ours, method)(), getattr(theirs, method)())
    for subgraph in range(theirs.num_subgraphs()):
        details = ours.get_tensor_details(subgraph)
        np.testing.assert_equal(details, theirs.get_tensor_details(subgraph)[: len(details)])


MISUSES = {
    "invoke first": lambda it: it.invoke(),
    "set first": lambda it: it.set_tensor(X, VALUES),
    "get first": lambda it: it.get_tensor(SQUARE),
    "view first": lambda it: it.tensor(X)(),
    "wrong type": lambda it: (it.allocate_tensors(), it.set_tensor(X, VALUES.astype(np.float64))),
    "text": lambda it: (it.allocate_tensors(), it.set_tensor(X, VALUES.astype(str))),
    "wrong rank": lambda it: (it.allocate_tensors(), it.set_tensor(X, VALUES.ravel())),
    "shape that broadcasts": lambda it: (it.allocate_tensors(), it.set_tensor(X, VALUES[:1])),
    "set no tensor": lambda it: (it.allocate_tensors(), it.set_tensor(99, VALUES)),
    "get no tensor": lambda it: (it.allocate_tensors(), it.get_tensor(-1)),
    "no subgraph": lambda it: it.get_tensor_details(1),
    "invoke after resize": lambda it: (it.allocate_tensors(), it.resize_tensor_input(X, [4, 3]), it.invoke()),
    "strict resize": lambda it: it.resize_tensor_input(X, [2, 1], strict=True),
    "resize to a matrix": lambda it: it.resize_tensor_input(X, [[2, 3]]),
    "resize no tensor": lambda it: it.resize_tensor_input(99, [2, 3]),
    "resize a constant": lambda it: it.resize_tensor_input(CONSTANT, [4]),
    "resize to a misfit": lambda it: (it.resize_tensor_input(X, [2, 4]), it.allocate_tensors()),
    "no such signature": lambda it: it.get_signature_runner("other"),
    "missing input": lambda it: it.get_signature_runner()(),
    "misnamed input": lambda it: it.get_signature_runner()(z=VALUES),
    "signature of wrong type": lambda it: it.get_signature_runner()(x=VALUES.astype(np.int32)),
}


@pytest.mark.parametrize("name", MISUSES)
def test_misuse_raises_what_litert_raises_and_does_no_lasting_harm(name):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        MISUSES[name](oracle(CONTENT))
    interpreter = engine(CONTENT, "numpy")[0]
    with pytest.raises(theirs.type):
        MISUSES[name](interpreter)
    interpreter.resize_tensor_input(X, [2, 3])
    assert_same(run(interpreter, [VALUES]), [answer(VALUES)])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_content": None}, "must be specified"),
        ({"model_path": "model.tflite"}, "both"),
        ({"model_content": "model.tflite"}, "must be bytes"),
        ({"model_content": None, "model_path": "absent.tflite"}, "absent.tflite"),
        ({"num_threads": 0}, "num_threads"),
        ({"num_threads": "2"}, "num_threads"),
        ({"experimental_op_resolver_type": 3}, "resolver"),
        ({"experimental_delegates": ["gpu"]}, "one delegate"),
        ({"experimental_delegates": object()}, "a list of one delegate"),
    ],
)
def test_bad_argument_is_a_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        delegate.Interpreter(**{"model_content": CONTENT, **arguments})


def test_wrong_value_is_told_what_was_expected():
    with pytest.raises(ValueError, match=r"Got \[6\] but expected \[2, 3\] for input 0, name: 'x'"):
        ready("numpy").set_tensor(X, VALUES.ravel())
    with pytest.raises(ValueError, match="FLOAT64 but expected type FLOAT32"):
        ready("numpy").set_tensor(X, VALUES.tolist())


def test_model_comes_from_a_path_or_any_buffer(tmp_path):
    path = tmp_path / "modèle un.tflite"
    path.write_bytes(CONTENT)
    buffers = (bytearray(CONTENT), memoryview(CONTENT), np.frombuffer(CONTENT, np.uint8))
    paths = (path, str(path), bytes(path), CONTENT)
    for source in (*({"model_path": x} for x in paths), *({"model_content": x} for x in buffers)):
        interpreter = delegate.Interpreter(**source, experimental_op_resolver_type=litert.OpResolverType.BUILTIN_REF)
        assert_same(run(interpreter, [VALUES]), [answer(VALUES)])


@pytest.mark.parametrize("path", OWN_PATHS)
def test_any_layout_of_array_works(path):
    strided = np.arange(24, dtype=np.float32).reshape(4, 6)[::-2, ::2]
    layouts = [strided, np.asfortranarray(VALUES), np.broadcast_to(VALUES[0], (2, 3)), VALUES.astype(">f4")]
    assert_same(run(ready(path), *([x] for x in layouts)), [answer(x) for x in layouts])


@pytest.mark.parametrize("path", OWN_PATHS)
def test_views_are_aligned_and_stay_in_place(path):
    interpreter = ready(path)
    x, y = interpreter.tensor(X)(), interpreter.tensor(SQUARE)()
    assert (x.ctypes.data % 64, y.ctypes.data % 64) == (0, 0)
    earlier = interpreter.get_tensor(SQUARE)
    for values in (VALUES, -VALUES):
        x[...] = values
        interpreter.allocate_tensors()
        interpreter.invoke()
        assert_same([x, y], [values, answer(values)])
    assert not earlier.any()


@pytest.mark.parametrize("path", OWN_PATHS)
def test_resizing_there_and_back(path):
    interpreter = ready(path)
    for batch in (1, 3, 0, 1):
        values = np.full((batch, 3), batch, np.float32)
        interpreter.resize_tensor_input(X, values.shape, strict=True)
        assert_same(run(interpreter, [values]), [answer(values)])
        assert interpreter.get_output_details()[0]["shape"].tolist() == [batch, 3]


@pytest.mark.parametrize("path", OWN_PATHS)
def test_signature_runner_resizes_to_fit(path):
    runner = engine(CONTENT, path)[0].get_signature_runner()
    results = [runner(x=values)["y"] for values in (VALUES, VALUES[:1], -VALUES)]
    assert_same(results, [answer(values) for values in (VALUES, VALUES[:1], -VALUES)])
    np.testing.assert_equal(runner.get_input_details(), oracle(CONTENT).get_signature_runner().get_input_details())


@pytest.mark.parametrize("resolver", ["BUILTIN_REF", "AUTO"])
def test_intermediates_are_kept_on_request(resolver):
    delegates = [delegate.OpenCLDelegate(selection="all")] if resolver == "AUTO" else None
    interpreter = delegate.Interpreter(None, CONTENT, delegates, None, delegate.OpResolverType[resolver], True)
    run(interpreter, [VALUES])
    assert_same([interpreter.get_tensor(SUM)], [VALUES + interpreter.get_tensor(CONSTANT)])


def test_intermediates_are_otherwise_refused():
    interpreter = ready("numpy")
    interpreter.invoke()
    with pytest.raises(ValueError, match="experimental_preserve_all_tensors"):
        interpreter.get_tensor(SUM)


@pytest.mark.parametrize(("path", "steps"), [("numpy", 2), ("cpu-schedules", 1)])
def test_profile_invokes_and_names_every_op(path, steps):
    interpreter = ready(path)
    interpreter.set_tensor(X, VALUES)
    times = interpreter.profile()
    assert (len(times), [op for time in times for op in time.ops]) == (steps, ["ADD", "MUL"])
    assert_same([interpreter.get_tensor(SQUARE)], [answer(VALUES)])


def test_report_is_that_of_its_own_model():
    assert ready("numpy").report() is None
    interpreter, opencl = engine(CONTENT, "cpu-schedules", exclude_ops=["MUL"])
    interpreter.allocate_tensors()
    delegate.Interpreter(model_content=CONTENT, experimental_delegates=[opencl])
    assert (interpreter.report().delegated_nodes, interpreter.report().nodes) == (1, 2)


def test_report_follows_a_return_to_earlier_shapes():
    interpreter, kernels = engine(CONTENT, "cpu-schedules")[0], []
    for batch in (2, 0, 2):
        interpreter.resize_tensor_input(X, [batch, 3])
        interpreter.allocate_tensors()
        kernels.append(interpreter.report().kernels)
    assert kernels == [1, 0, 1]


@pytest.mark.parametrize("path", OWN_PATHS)
def test_outputs_that_no_node_computes(path):
    builder = GraphBuilder()
    x, constant = builder.input((2, 3)), builder.constant(VALUES)
    content = to_bytes(builder.finish(x, constant, builder.add(REGISTRY["NEG"](), constant), x))
    assert_same(run(engine(content, path)[0], [VALUES + 1]), [VALUES + 1, VALUES, -VALUES, VALUES + 1])


def test_strings_go_in_as_text_or_bytes_and_come_out_as_bytes():
    builder = GraphBuilder()
    words = builder.input((2,), TensorType.STRING)
    content = to_bytes(builder.finish(builder.add(REGISTRY["RESHAPE"](), words, [2, 1]), builder.constant(["é", ""])))
    feeds = [np.array(["é", "a b"])], [np.array([b"", b"xy"])], [np.array([b"a\0", "b"], object)]
    assert_same(run(engine(content, "numpy")[0], *feeds), run(oracle(content), *feeds))
