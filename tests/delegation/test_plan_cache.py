"""A plan is used again exactly when nothing that it depends on has changed."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import delegate
from delegate.compiler import pipeline
from delegate.compiler.target import Target
from delegate.delegation.caching import fingerprints, plan_format
from delegate.delegation.caching.fingerprints import fingerprint
from delegate.delegation.caching.plan_cache import PlanCache
from delegate.devices.interface import storage_in
from delegate.host import read_options
from delegate.ops import REGISTRY, Activation
from tests.support.comparing import compare
from tests.support.engines import DEVICE_PATHS, oracle, run, to_bytes
from tests.support.rewriting import Sketch

SECOND_PROCESS = """
import subprocess, sys
import numpy, delegate

subprocess.Popen = None
opencl = delegate.OpenCLDelegate(selection="all", schedules="cpu", cache_dir=sys.argv[1])
interpreter = delegate.Interpreter(model_content=sys.stdin.buffer.read(), experimental_delegates=[opencl])
interpreter.allocate_tensors()
interpreter.set_tensor(0, numpy.ones((2, 512), "f"))
interpreter.invoke()
assert opencl.report().kernels
assert not {"pyopencl", "delegate.compiler.pipeline"} & sys.modules.keys()
sys.stdout.buffer.write(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
"""


def layer(dtype=np.float32, rows=2, width=16, **options):
    add = Sketch(dtype)
    return add.finish(add.layer("FULLY_CONNECTED", add.input(rows, width), width, width, **options))


def changed(graph, position, **fields):
    vars(graph.nodes[0].inputs[position]).update(fields)
    return graph


def one_weight_changed():
    weights = layer().nodes[0].inputs[1].data.copy()
    weights[-1, -1] += 1
    return changed(layer(), 1, data=weights)


@pytest.fixture
def work(monkeypatch):
    """The names of the compiler's functions, as they are called."""
    calls = []
    for owner, name in [(pipeline, "compile_graph"), (pipeline, "lowered_cost")]:
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, f=function, name=name: calls.append(name) or f(*given))
    return calls


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_only_new_weights_are_compiled_again(work, path):
    for graph, expected in [(layer(), 2), (layer(), 2), (one_weight_changed(), 3)]:
        compare(graph, path)
        assert len(work) == expected


def test_equal_nodes_are_lowered_once(work):
    add = Sketch()
    compare(add.finish(add("NEG", add("NEG", add("NEG", add.input(1, 8))))), "cpu-schedules")
    assert work == ["lowered_cost", "compile_graph"]


def test_a_second_process_compiles_nothing(folder, monkeypatch):
    monkeypatch.undo()
    graph, feed = layer(width=512), [np.ones((2, 512), np.float32)]
    assert compare(graph, "cpu-schedules", [feed], cache_dir=folder).kernels
    command = [sys.executable, "-c", SECOND_PROCESS, folder]
    done = subprocess.run(command, input=to_bytes(graph), stdout=subprocess.PIPE, check=True)
    (expected,) = run(oracle(to_bytes(graph)), feed)
    np.testing.assert_allclose(np.frombuffer(done.stdout, np.float32), expected.ravel(), atol=1e-4)


def test_damaged_and_stale_entries_are_made_anew(folder, work, monkeypatch):
    def compilations():
        assert compare(layer(), "cpu-schedules", cache_dir=folder).kernels
        return work.count("compile_graph")

    assert compilations() == 1
    for path in (folder / "compiled").iterdir():
        if len(content := path.read_bytes()) > 100:
            path.with_name("draft").write_bytes(content[:-100] + os.urandom(8) + content[-92:])
            path.with_name("draft").replace(path)
    assert [compilations(), compilations()] == [2, 2]
    monkeypatch.setattr(plan_format, "VERSION", plan_format.VERSION + 1)
    assert [compilations(), compilations()] == [3, 3]
    monkeypatch.setattr(fingerprints, "GENERATOR", b"another release")
    assert compilations() == 4


def test_a_folder_that_cannot_be_written_only_costs_time(tmp_path, work, caplog):
    (tmp_path / "file").touch()
    for _ in range(2):
        assert compare(layer(width=512), "cpu-schedules", cache_dir=tmp_path / "file" / "cache").kernels
    assert (work.count("compile_graph"), caplog.messages) == (2, [])


def test_whatever_differs_has_another_fingerprint():
    quantization = layer(np.int8).inputs[0].quantization
    graphs = [layer(), one_weight_changed(), layer(rows=3), layer(fused_activation_function=Activation.RELU)]
    graphs += [changed(layer(), 0, is_variable=True), layer(np.int8)]
    graphs += [changed(layer(np.int8), 0, quantization=dataclasses.replace(quantization, scales=np.float32([0.06])))]
    for order in ([0, 1], [1, 0], [0, 0]):
        add = Sketch()
        operands = add.input(4), add.input(4)
        graphs.append(add.finish(add("SUB", *(operands[place] for place in order))))
    targets = [Target(), Target(workers=2), Target(precision="float16")]
    found = {fingerprint(target, x.inputs, x.nodes, x.outputs) for x in graphs for target in targets}
    assert len(found - {None}) == len(graphs) * len(targets)


def test_every_op_of_ours_has_a_fingerprint():
    assert [name for name, op in REGISTRY.items() if op.__module__.startswith("delegate") and _lacks_one(op)] == []


def _lacks_one(op):
    needs_options = any(field.default is field.default_factory for field in dataclasses.fields(op))
    return not needs_options and fingerprint(op()) is None


def test_a_plan_with_a_users_own_op_is_not_kept(tmp_path):
    class Own(REGISTRY["NEG"]):
        pass

    add = Sketch()
    graph = add.finish(add.builder.add(Own(), add.input(8)))
    assert PlanCache(graph, 0, storage_in(tmp_path)).compile(Target()).launches
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("target", [Target(shares_memory=True), Target(), Target(family="gpu")])
@pytest.mark.parametrize("width", [16, 512])
def test_a_plan_comes_back_as_it_was(tmp_path, target, width):
    made = PlanCache(layer(width=width), 0, storage_in(tmp_path)).compile(target)
    read = PlanCache(layer(width=width), 0, storage_in(tmp_path)).find(target)
    assert vars(read) | {"constants": None, "weights": None} == vars(made) | {"constants": None, "weights": None}
    assert [(x.name, x.data.tobytes()) for x in read.weights] == [(x.name, x.data.tobytes()) for x in made.weights]
    np.testing.assert_array_equal(read.constants, made.constants)
    assert read.constants.ctypes.data % 4096 == 0


def test_the_gpu_delegates_folder_is_the_cache():
    assert read_options({"serialization_dir": "/Some/Folder"}).cache_folder == Path("/Some/Folder").absolute()
    assert read_options({"serialization_dir": "a", "cache_dir": "b"}).cache_dir == "b"


@pytest.mark.parametrize(("name", "value"), [("cache_dir", ""), ("cache_dir", "a\0"), ("cache_dir", 1), ("tune", 1)])
def test_a_bad_option_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        delegate.OpenCLDelegate(**{name: value})
