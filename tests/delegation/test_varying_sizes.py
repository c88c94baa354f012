"""When a partition whose sizes vary is compiled, and when it is not."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import delegate
from delegate import recent
from delegate.compiler import pipeline
from delegate.delegation import repayment
from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY
from tests.compiler.compiling import results_of
from tests.compiler.networks import Layers
from tests.delegation.test_open_networks import causal_attention
from tests.support.case import fed
from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.resizing import run_resized
from tests.support.subgraphs import call

PATHS = pytest.mark.parametrize("path", ["cpu-schedules", "host"])


def layers(dtype=np.int8):
    add = Layers(dtype)
    x = add.input(1, 1, 8, 16)
    x.shape_signature = (1, -1, 8, 16)
    return to_bytes(add.finish(add.convolve(add.convolve(x, 32), 16)))


def diagonals():
    """MATRIX_DIAG has no open plan."""
    add = Layers()
    return to_bytes(add.finish(add("TANH", add("MATRIX_DIAG", add.input(4, 64)))))


def check(interpreter, content, *shape):
    feed = [fed(*shape, dtype=interpreter.get_input_details()[0]["dtype"]).sample(np.random.default_rng(0))]
    assert_same(run_resized(interpreter, feed), run_resized(oracle(content), feed))


def plans(opencl):
    return [partition.plan for partition in opencl.report().varying]


def wait_for_compiler():
    for thread in threading.enumerate():
        if thread.name == "delegate-compiler":
            thread.join()


@pytest.fixture
def options(tmp_path):
    return {"cache_dir": tmp_path, "device": "cpu"}


@pytest.fixture
def free_compiler(monkeypatch):
    monkeypatch.setattr(repayment, "compile_seconds", lambda nodes: 0)


@PATHS
def test_two_sizes_compile_and_no_later_one_does_even_in_another_interpreter(path, options):
    content = layers()
    with results_of(pipeline, "lower_and_fuse") as compiled:
        interpreter, opencl = engine(content, path, **options)
        interpreter.allocate_tensors()
        check(interpreter, content, 1, 20, 8, 16)
        assert (len(compiled), plans(opencl)) == (1, [])
        for height in (9, 33, 1, 400):
            check(interpreter, content, 1, height, 8, 16)
        assert len(compiled) == 2
        later, opencl = engine(content, path, **options)
        check(later, content, 1, 57, 8, 16)
    assert (len(compiled), plans(opencl)) == (2, ["open"])


@PATHS
def test_an_axis_that_the_file_does_not_mark_is_opened_when_it_changes(path, options):
    interpreter, opencl = engine(content := layers(), path, **options)
    for shape in [(1, 20, 8), (1, 9, 8), (3, 9, 8), (2, 5, 11)]:
        check(interpreter, content, *shape, 16)
    with results_of(pipeline, "lower_and_fuse") as compiled:
        check(interpreter, content, 4, 2, 3, 16)
    assert (compiled, plans(opencl)) == ([], ["open"])


@PATHS
def test_an_input_that_is_sometimes_broadcast_gets_a_second_open_plan(path, options):
    add = Layers()
    content, random = to_bytes(add.finish(add("ADD", add.input(6, 8), add.input(6, 8)))), np.random.default_rng(0)
    interpreter, opencl = engine(content, path, **options)
    with results_of(pipeline, "compile_open") as compiled:
        for lengths in [(20, 20), (30, 30), (25, 1), (9, 9), (40, 1)]:
            feed = [fed(length, 8).sample(random) for length in lengths]
            assert_same(run_resized(interpreter, feed), run_resized(oracle(content), feed))
    assert (plans(opencl), len(compiled)) == (["open"], 2)


@PATHS
def test_exact_plans_on_request(path, options):
    interpreter, opencl = engine(content := layers(), path, plans="exact", **options)
    with results_of(pipeline, "compile_graph") as compiled:
        for height in (5, 6, 7):
            check(interpreter, content, 1, height, 8, 16)
    assert (len(compiled), plans(opencl)) == (3, [])


@PATHS
def test_a_size_that_recurs_gets_its_exact_plan(path, options, free_compiler):
    interpreter, opencl = engine(content := layers(), path, **options)
    check(interpreter, content, 1, 20, 8, 16)
    for expected in ("open", "open", "open", "exact", "exact"):
        check(interpreter, content, 1, 9, 8, 16)
        assert plans(opencl) == [expected]
        wait_for_compiler()
    later, opencl = engine(content, path, **options)
    with results_of(pipeline, "lower_and_fuse") as compiled:
        check(later, content, 1, 9, 8, 16)
    assert (compiled, plans(opencl)) == ([], ["exact"])


def test_without_an_open_plan_a_size_runs_on_numpy_until_it_recurs(options, free_compiler):
    interpreter, opencl = engine(content := diagonals(), "cpu-schedules", selection="auto", **options)
    for length in (70, 75):
        check(interpreter, content, 4, length)
    for _ in range(3):
        check(interpreter, content, 4, 80)
        (partition,) = opencl.report().varying
        assert (partition.plan, partition.reason) == ("none", "MATRIX_DIAG needs to know a size that varies")
        assert opencl.report().delegated_nodes == 0
    wait_for_compiler()
    check(interpreter, content, 4, 80)
    assert plans(opencl) == ["exact"]
    assert_fully_delegated(opencl)


@PATHS
def test_a_wrong_size_is_named_and_spoils_nothing(path, options):
    interpreter, opencl = engine(content := layers(), path, **options)
    for height in (20, 9):
        check(interpreter, content, 1, height, 8, 16)
    with pytest.raises(RuntimeError, match="does not fit 15 input channels"):
        run_resized(interpreter, [np.zeros((1, 9, 8, 15), np.int8)])
    check(interpreter, content, 1, 11, 8, 16)
    assert plans(opencl) == ["open"]


def test_shapes_are_known_once_allocated(options):
    interpreter, _ = engine(layers(), "cpu-schedules", **options)
    for height in (20, 9, 13):
        interpreter.resize_tensor_input(0, (1, height, 8, 16))
        interpreter.allocate_tensors()
        shapes = {tuple(detail["shape"]) for detail in interpreter.get_tensor_details()}
        assert {(1, height, 8, 16), (1, height, 8, 32)} <= shapes


def in_child(interpreter, content):
    assert [thread.name for thread in threading.enumerate()] == ["MainThread"]
    check(interpreter, content, 1, 9, 8, 16)
    check(interpreter, content, 1, 10, 8, 16)


def test_a_fork_drops_the_build_and_the_parent_begins_it_again(options, free_compiler, monkeypatch):
    interpreter, opencl = engine(content := layers(), "cpu-schedules", **options)
    lower, has_begun = pipeline.lower_and_fuse, threading.Event()

    def until_a_fork(*arguments):
        has_begun.set()
        while not delegate.cancelling.is_unwanted.get()():
            time.sleep(0.001)
        return lower(*arguments)

    for height in (20, 9, 9):
        check(interpreter, content, 1, height, 8, 16)
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "lower_and_fuse", until_a_fork)
        interpreter.invoke()
        has_begun.wait()
    (child := multiprocessing.get_context("fork").Process(target=in_child, args=(interpreter, content))).start()
    child.join()
    assert (child.exitcode, plans(opencl)) == (0, ["open"])
    for _ in range(2):
        check(interpreter, content, 1, 9, 8, 16)
        wait_for_compiler()
    assert plans(opencl) == ["exact"]


EXITING = """
import sys, threading, numpy, delegate
from delegate.delegation import repayment
from delegate.devices.native import toolchain

repayment.compile_seconds = lambda nodes: 0
interpreter = delegate.Interpreter(sys.argv[1], experimental_delegates=[delegate.OpenCLDelegate(device="native")])
for height in (20, 9, 9):
    interpreter.resize_tensor_input(0, (1, height, 8, 16))
    interpreter.allocate_tensors()
    interpreter.invoke()
is_compiling = threading.Event()
toolchain._zig = lambda: sys.executable
toolchain._compiling = lambda *_: is_compiling.set() or ["-c", "import time; time.sleep(600)"]
interpreter.invoke()
is_compiling.wait()
"""


def test_exit_stops_the_build_and_leaves_no_file(tmp_path):
    (model := tmp_path / "model.tflite").write_bytes(layers())
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch), "DELEGATE_CACHE_DIR": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", EXITING, model], env=environment, capture_output=True, timeout=300)
    assert (done.returncode, done.stderr, list(scratch.iterdir())) == (0, b"", [])


def growing_loop(channels):
    """Five turns, each of which adds a row."""
    main, condition, body = (Layers() for _ in range(3))
    carried = [(add.builder.input((), TensorType.INT32), add.input(1, channels)) for add in (main, condition, body)]
    (count, x), (tested, _), (turn, rows) = carried
    results = call(
        main.builder, REGISTRY["WHILE"](cond_subgraph_index=1, body_subgraph_index=2), [count, x], [count, x]
    )
    row = body("MEAN", body("TANH", body.weighted("FULLY_CONNECTED", rows, channels, channels)), [0], keep_dims=True)
    graphs = [
        main.finish(results[1]),
        condition.finish(condition("LESS", tested, 5, type=TensorType.BOOL)),
        body.finish(body("ADD", turn, 1), body("CONCATENATION", rows, row)),
    ]
    return to_bytes(Model(graphs))


@pytest.mark.parametrize(("channels", "expected"), [(16, []), (2048, ["open"])])
def test_a_loop_that_grows_is_compiled_only_if_that_pays(channels, expected, options):
    interpreter, opencl = engine(content := growing_loop(channels), "cpu-schedules", selection="auto", **options)
    feed = [np.int32(0), np.ones((1, channels), np.float32)]
    with results_of(pipeline, "lower_and_fuse") as compiled:
        assert_same(run(interpreter, feed), run(oracle(content), feed))
    assert (plans(opencl), bool(compiled)) == (expected, bool(expected))


def test_a_host_is_claimed_for_the_sizes_that_it_will_meet(options):
    add = Layers()
    x = add.input(1, 1, 1, 1)
    x.shape_signature = (1, 1, -1, 1)
    frames = add.convolve(
        add("PAD", x, [[0, 0], [0, 0], [0, 512], [0, 0]]), 64, (1, 512), padding=delegate.ops.Padding.VALID
    )
    graph = add.finish(add("TANH", frames))
    graph.nodes[0].inputs[1].data[2] = 0
    interpreter, opencl = engine(content := to_bytes(graph), "host", selection="auto", **options)
    assert_fully_delegated(opencl)
    check(interpreter, content, 1, 1, 1280, 1)


def test_a_host_finds_the_exact_plan_of_a_graph_that_reads_its_shapes(options):
    graph, (shape, *_) = causal_attention()
    content = to_bytes(graph)
    own, opencl = (delegate.OpenCLDelegate(selection="all", **options) for _ in range(2))
    check(delegate.Interpreter(model_content=content, num_threads=1, experimental_delegates=[own]), content, *shape)
    interpreter = oracle(content, delegates=[opencl])
    with results_of(pipeline, "compile_graph") as compiled:
        check(interpreter, content, *shape)
    assert_fully_delegated(opencl)
    assert compiled == []


def test_plans_are_kept_by_their_memory(monkeypatch):
    monkeypatch.setattr(recent, "MOST_BYTES", 100 * 2**20)
    kept, made = recent.Recent(lambda megabytes: megabytes * 2**20), []
    for megabytes in [*range(1, 13), *range(1, 13), 90, 12, 1]:
        kept.get(megabytes, lambda megabytes=megabytes: made.append(megabytes) or megabytes)
    assert made == [*range(1, 13), 90, 1]
