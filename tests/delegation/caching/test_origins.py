"""A large model that is opened again is neither surveyed nor expanded, unless anything about it has changed."""

import sys
import time

import numpy as np
import pytest

import delegate
from delegate.compiler import pipeline
from delegate.delegation import runner, session
from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching import digests, origins
from delegate.graph import Model, TensorType
from delegate.mapping import is_in_memory
from delegate.ops.control.subgraphs import Composite
from tests.compiler.compiling import results_of
from tests.support.engines import assert_same, oracle, run, to_bytes
from tests.support.rewriting import Sketch
from tests.support.subgraphs import call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells which file an array is mapped from")

SETTLING_SECONDS = 0.05
WARM = {"selections": 0, "expansions": 0, "compilations": 0}
COLD = dict.fromkeys(WARM, 1)


def content_of(scale=2.0, table_inside=False):
    """Looks rows up in a table that a plan uses where it lies, and scales them in a composite."""
    main, inner = Sketch(), Sketch()
    table = np.random.default_rng(0).random((1024, 512), np.float32)
    indices = main.builder.input((3,), TensorType.INT32, shape_signature=(-1,))
    if table_inside:
        given, rows = indices, inner("GATHER", table, inner.builder.input((3,), TensorType.INT32))
    else:
        given, rows = main("GATHER", table, indices), inner.input(3, 512)
    (result,) = call(main.builder, Composite(1, "test.scale"), [given], like=[rows])
    return to_bytes(Model([main.finish(main("TANH", result)), inner.finish(inner("MUL", rows, scale))]))


@pytest.fixture
def path(tmp_path, monkeypatch):
    if is_in_memory(tmp_path.stat().st_dev):
        pytest.skip("a file in memory does not show its changes")
    monkeypatch.setattr(origins, "_LEAST_NODES", 0)
    monkeypatch.setattr(digests, "_SETTLING_NANOSECONDS", SETTLING_SECONDS * 1e9)
    return write(tmp_path / "model.tflite", content_of())


def write(path, content):
    path.write_bytes(content)
    time.sleep(SETTLING_SECONDS * 1.2)
    return path


def start(path, count=3, **options):
    """Checks the answer, and returns the work that was done and the report."""
    opencl = delegate.OpenCLDelegate(**{"selection": "all", "schedules": "cpu", **options})
    interpreters, results = [delegate.Interpreter(path, experimental_delegates=[opencl]), oracle(path.read_bytes())], []
    with (
        results_of(session, "select") as selections,
        results_of(runner, "inline_control_flow") as expansions,
        results_of(pipeline, "compile_graph") as compilations,
    ):
        for interpreter in interpreters:
            interpreter.resize_tensor_input(0, [count])
            results.append(run(interpreter, [np.arange(count, dtype=np.int32)]))
    assert_same(*results)
    return dict(zip(WARM, map(len, (selections, expansions, compilations)), strict=True)), opencl.report()


def test_a_second_start_goes_straight_to_the_plan(path):
    (first, report), (second, same_report) = start(path), start(path)
    assert (first, second) == (COLD, WARM)
    assert same_report == report
    assert report.delegated_nodes == report.nodes


def test_other_content_shapes_and_options_are_examined_anew(path):
    start(path)
    assert start(path, count=5)[0] == COLD
    assert [refusal.op for refusal in start(path, exclude_ops="TANH")[1].refused] == ["TANH"]
    assert start(write(path, content_of(scale=0.5)))[0] == COLD


def test_a_known_graph_is_compiled_for_another_target(path):
    start(path)
    assert start(path, schedules="gpu")[0] == COLD


def test_a_copy_of_the_file_finds_the_plan_by_its_content(path):
    start(path)
    assert start(write(path.with_name("copy.tflite"), content_of()))[0] == COLD | {"compilations": 0}


def test_a_plan_that_borrows_from_a_decomposition_is_found_too(path):
    start(write(path, content_of(table_inside=True)))
    assert start(path)[0] == WARM | {"expansions": 1}


def test_a_known_graph_falls_back_to_numpy(path, monkeypatch):
    def refuse(*arguments):
        raise delegate.DeviceError("it is switched off")

    start(path)
    monkeypatch.setattr(ProgramBuilder, "_on", refuse)
    assert start(path, strict=False)[1].delegated_nodes == 0
