"""Each packed weight is held once, whichever shapes, signatures and interpreters use it."""

import gc
import weakref

import numpy as np
import pytest

import delegate
from delegate.cache import Cache
from delegate.compiler.instructions import DOT_PAIRS
from delegate.delegation import builder
from delegate.delegation.builder import ProgramBuilder
from delegate.devices.interface import storage_in
from delegate.devices.opencl.memory import DeviceMemory
from delegate.graph import Model, Signature
from tests.compiler.compiling import device_target, opencl_device, results_of
from tests.compiler.networks import Layers
from tests.support.engines import DEVICE_PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import seeded_feed

WIDTH = 160


def perceptron(rows, dtype=np.float32, layers=2, seed=1):
    add = Layers(dtype)
    add.random = np.random.default_rng(seed)
    x = add.input(rows, WIDTH)
    for _ in range(layers):
        x = add.weighted("FULLY_CONNECTED", x, WIDTH, WIDTH)
    return add.finish(x)


def check_at(interpreter, rows, dtype=np.float32):
    graph = perceptron(rows, dtype)
    interpreter.resize_tensor_input(0, [rows, WIDTH])
    assert_same(run(interpreter, seeded_feed(graph)), run(oracle(to_bytes(graph)), seeded_feed(graph)))


def layouts(path, dtype=np.float32):
    """With very few rows, a GPU reads weights in another order than for a GEMM. So does x86 without VNNI, for bytes."""
    return 2 if path == "gpu-schedules" or (dtype is np.int8 and device_target().has(DOT_PAIRS)) else 1


def distinct_weights(programs):
    return {weight.data.ctypes.data for built in programs for weight in built.program.plan.weights}


@pytest.mark.parametrize("path", DEVICE_PATHS)
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_shapes_and_interpreters_share_weights(path, dtype):
    interpreters = [engine(to_bytes(perceptron(1, dtype)), path, plans="exact")[0] for _ in range(2)]
    with results_of(ProgramBuilder, "build") as programs, results_of(DeviceMemory, "for_weight") as buffers:
        for interpreter in interpreters:
            for rows in (1, 40, 70):
                check_at(interpreter, rows, dtype)
    assert len(programs) >= 5
    assert len(distinct_weights(programs)) == 2 * layouts(path, dtype)
    assert len({each.buffer.int_ptr for each in buffers}) == (2 * layouts(path) if path == "gpu-schedules" else 0)


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
def test_signatures_share_weights(path):
    graphs = {"decode": perceptron(1), "prefill": perceptron(32), "long": perceptron(64)}
    signatures = {
        key: Signature(index, {"x": graph.inputs[0]}, {"y": graph.outputs[0]})
        for index, (key, graph) in enumerate(graphs.items())
    }
    content = to_bytes(Model(list(graphs.values()), signatures))
    interpreter, opencl = engine(content, path)
    with results_of(ProgramBuilder, "build") as programs:
        for key, graph in graphs.items():
            (x,) = seeded_feed(graph)
            assert_same(*([each.get_signature_runner(key)(x=x)["y"]] for each in (interpreter, oracle(content))))
    assert_fully_delegated(opencl)
    assert (len(programs), len(distinct_weights(programs))) == (3, 2 * layouts(path))


def test_the_cache_holds_a_weight_once_and_plans_only_name_it(monkeypatch):
    written, write = [], Cache._write
    monkeypatch.setattr(
        Cache, "_write", lambda cache, name, *rest, **more: written.append(name) or write(cache, name, *rest, **more)
    )
    monkeypatch.setattr(builder, "storage_in", storage_in.__wrapped__)  # As in separate processes.
    seed = np.random.SeedSequence().entropy
    with results_of(ProgramBuilder, "build") as programs:
        for rows in (1, 5, 70):
            engine(to_bytes(perceptron(rows, seed=seed)), "cpu-schedules")[0].allocate_tensors()
    names = {weight.name for built in programs for weight in built.program.plan.weights}
    assert sorted(name for name in written if name in names) == sorted(names)
    assert len(names) == 2
    assert all(built.program.plan.constants.nbytes < WIDTH * WIDTH for built in programs)


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_weights_go_with_the_last_interpreter(path):
    with results_of(ProgramBuilder, "build") as programs, results_of(DeviceMemory, "for_weight") as buffers:
        interpreter, opencl = engine(to_bytes(perceptron(1, seed=7)), path)
        interpreter.allocate_tensors()
    held = [weakref.ref(each) for each in (*programs[0].program.plan.weights, *buffers)]
    del interpreter, opencl, programs[:], buffers[:]
    gc.collect()
    assert held and not any(each() for each in held)


@pytest.mark.parametrize("schedules", ["gpu", "cpu"])
def test_a_model_larger_than_the_largest_buffer_runs(schedules, monkeypatch):
    device, limit = opencl_device(), 3 * WIDTH * WIDTH * 4
    if schedules == "cpu" and not device.memory.shares_addresses:
        pytest.skip("the driver has an address space of its own")
    monkeypatch.setattr(type(device.memory.context.devices[0]), "max_mem_alloc_size", limit)
    graph = perceptron(2, layers=8)
    content, feed = to_bytes(graph), seeded_feed(graph)
    opencl = delegate.OpenCLDelegate(selection="all", device=device.index, schedules=schedules)
    interpreter = delegate.Interpreter(model_content=content, experimental_delegates=[opencl])
    assert_same(run(interpreter, feed), run(oracle(content), feed))
    assert_fully_delegated(opencl)
    assert len(content) > 2 * limit
    assert opencl.report().device == device.name
