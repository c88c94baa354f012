"""CompiledModel and TensorBuffer, with LiteRT's as the judge of values and exception types."""

import gc
import inspect
import mmap
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from ai_edge_litert import compiled_model as litert

import delegate
from delegate.delegation.builder import ProgramBuilder
from delegate.graph import Model, Signature, TensorType
from delegate.mapping import libc
from delegate.ops import REGISTRY, GraphBuilder
from tests.cases import CASES
from tests.support.engines import assert_same, engine, run, to_bytes

PATHS = {
    "native": {},
    "gpu-schedules": {"schedules": "gpu"},
    "numpy": {"max_delegated_partitions": 0},
    "update on numpy": {"exclude_ops": "DYNAMIC_UPDATE_SLICE"},
    "reader on numpy": {"exclude_ops": "SUM"},
    "reader on numpy, gpu-schedules": {"exclude_ops": "SUM", "schedules": "gpu"},
    "two partitions": {"exclude_ops": "ABS"},
    "two partitions, gpu-schedules": {"exclude_ops": "ABS", "schedules": "gpu"},
}
WIDTH = 8


def op(name, **options):
    return REGISTRY[name](**options)


def cached_sum(rows, length):
    """Writes rows into a cache, and computes from the cache both before and after."""
    builder = GraphBuilder()
    x, cache = builder.input((rows, WIDTH), name="x"), builder.input((length, WIDTH), name="cache")
    start = builder.input((2,), TensorType.INT32, name="start")
    before = builder.add(op("ABS"), builder.add(op("REDUCE_MAX"), cache, np.int32([0])))
    updated = builder.add(op("DYNAMIC_UPDATE_SLICE"), cache, builder.add(op("ADD"), x, before), start)
    total = builder.add(op("MUL"), builder.add(op("SUM"), updated, np.int32([0])), 0.5)
    return builder.finish(total, updated), {"x": x, "start": start, "cache": cache}, {"total": total, "cache": updated}


def decoder(length=16):
    parts = {"prefill": cached_sum(4, length), "decode": cached_sum(1, length)}
    signatures = {key: Signature(index, *part[1:]) for index, (key, part) in enumerate(parts.items())}
    return to_bytes(Model([part[0] for part in parts.values()], signatures))


def square(signatures=True):
    builder = GraphBuilder()
    x = builder.input((2, 3), name="x", shape_signature=(-1, 3))
    y = builder.add(op("MUL"), x, x)
    y.name = "squared"
    return to_bytes(Model([builder.finish(y)], {"serve": Signature(0, {"x": x}, {"y": y})} if signatures else {}))


def ours(content, **options):
    opencl = delegate.OpenCLDelegate(**{"selection": "all", "schedules": "cpu", **options})
    return delegate.CompiledModel.from_buffer(content, delegate=opencl)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def held(buffer):
    details = buffer.get_tensor_details()
    return buffer.read(int(np.prod(details["shape"])), details["dtype"]).reshape(details["shape"])


def generate(model, caches):
    """A prefill and four steps, each from one cache into the next. Returns all that they give."""
    results, buffers = [], {}
    for step, (key, start) in enumerate([("prefill", 0), *(("decode", start) for start in range(4, 8))]):
        if key not in buffers:
            inputs = {name: model.create_input_buffer_by_name(key, name) for name in ("x", "start")}
            buffers[key] = inputs, {"total": model.create_output_buffer_by_name(key, "total")}
        inputs, outputs = buffers[key]
        inputs["cache"], outputs["cache"] = caches[step % len(caches)], caches[(step + 1) % len(caches)]
        inputs["x"].write(noise(4 if key == "prefill" else 1, WIDTH, seed=step))
        inputs["start"].write(np.int32([start, 0]))
        model.run_by_name(key, inputs, outputs)
        results.append(held(outputs["total"]))
    return [*results, held(outputs["cache"])]


def new_caches(model, count):
    caches = [model.create_input_buffer_by_name("decode", "cache") for _ in range(count)]
    caches[0].write(noise(16, WIDTH, seed=9))
    return caches


@pytest.fixture
def builds(monkeypatch):
    """The number of states of each program that is built."""
    counts, build = [], ProgramBuilder.build

    def counting(self, graph, states, *rest):
        counts.append(states)
        return build(self, graph, states, *rest)

    monkeypatch.setattr(ProgramBuilder, "build", counting)
    return counts


@pytest.mark.parametrize("name", ["CompiledModel", "TensorBuffer"])
def test_it_has_every_public_method_and_parameter_of_litert(name):
    for method, theirs in inspect.getmembers(getattr(litert, name), inspect.isroutine):
        if not method.startswith("_"):
            wanted = list(inspect.signature(theirs).parameters)
            found = inspect.signature(getattr(getattr(delegate, name), method)).parameters
            assert list(found)[: len(wanted)] == wanted


@pytest.mark.parametrize("content", [decoder(), square(), square(signatures=False)], ids=["two", "one", "none"])
def test_descriptions_are_those_of_litert(content):
    def described(model):
        found = [model.get_signature_list(), model.get_num_signatures(), model.get_signature_index("absent")]
        for key in model.get_signature_list():
            index = model.get_signature_index(key)
            found += [index, model.get_signature_by_index(index)]
            found += [model.get_input_tensor_details(key), model.get_output_tensor_details(key)]
            found += [model.get_input_buffer_requirements(0, index), model.get_output_buffer_requirements(0, index)]
            buffers = model.create_input_buffers(index) + model.create_output_buffers(index)
            found += [buffer.get_tensor_details() for buffer in buffers]
        return found

    assert described(ours(content)) == described(litert.CompiledModel.from_buffer(content))


@pytest.mark.parametrize("caches", [1, 2], ids=["in place", "ping-pong"])
@pytest.mark.parametrize("path", PATHS)
def test_signatures_share_a_cache(path, caches):
    content = decoder()
    model, theirs = ours(content, **PATHS[path]), litert.CompiledModel.from_buffer(content)
    assert_same(generate(model, new_caches(model, caches)), generate(theirs, new_caches(theirs, 2)))
    assert model.is_fully_accelerated() == (path in ("native", "gpu-schedules"))
    assert (model.report().kernels > 0) == (path != "numpy")


@pytest.mark.parametrize(("caches", "states"), [(1, [1, 1]), (2, [0, 0])])
def test_each_signature_is_compiled_once_and_only_when_it_runs(builds, caches, states):
    model = ours(decoder())
    model.create_output_buffers(0)
    assert model.is_fully_accelerated()
    assert builds == []
    for _ in range(2):
        generate(model, new_caches(model, caches))
    assert builds == states


def test_a_cache_stays_on_a_device_with_memory_of_its_own(monkeypatch):
    from delegate.devices.opencl.memory import DeviceBuffer

    downloads, download = [], DeviceBuffer.download
    monkeypatch.setattr(DeviceBuffer, "download", lambda *given: downloads.append(download(*given)))
    model = ours(decoder(), schedules="gpu")
    generate(model, new_caches(model, 1))
    assert len(downloads) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux which pages are resident")
def test_only_the_written_pages_of_a_cache_are_resident():
    builder = GraphBuilder()
    cache, x = builder.input((4096, 1024), name="cache"), builder.input((1, 1024), name="x")
    start = builder.input((2,), TensorType.INT32, name="start")
    model = ours(to_bytes(builder.finish(builder.add(op("DYNAMIC_UPDATE_SLICE"), cache, x, start))), device="cpu")
    inputs = model.create_input_buffers(0)
    inputs[1].write(np.ones(1024, np.float32))
    inputs[2].write(np.int32([2000, 0]))
    model.run_by_index(0, inputs, inputs[:1])

    def resident(array):
        flags = np.zeros(array.nbytes // mmap.PAGESIZE, np.uint8)
        assert not libc().mincore(array.ctypes, np.ctypeslib.c_intp(array.nbytes), flags.ctypes)
        return int((flags & 1).sum())

    homes = model._at(0)._session._ready[0].store.buffers.values()
    assert [resident(home) for home in homes if home.size > 1024] == [0, 0]
    assert resident(inputs[0]._state.array) == 1
    assert np.flatnonzero(held(inputs[0]).any(axis=1)).tolist() == [2000]


@pytest.mark.parametrize("path", ["native", "gpu-schedules", "numpy"])
@pytest.mark.parametrize(
    ("read", "written"),
    [("ab", "bacd"), ("ab", "cdab"), ("ab", "cdba"), ("aa", "abcd"), ("ab", "abcd"), ("ab", "acdb")],
)
def test_any_sharing_of_buffers_gives_the_graphs_answer(path, read, written):
    builder = GraphBuilder()
    x, y = builder.input((3, 3), name="x"), builder.input((3, 3), name="y")
    flipped = builder.add(op("TRANSPOSE"), x, np.int32([1, 0]))
    model = ours(to_bytes(builder.finish(flipped, builder.add(op("SUB"), x, y), y, flipped)), **PATHS[path])
    values = {name: noise(3, 3, seed=seed) for seed, name in enumerate("abcd")}
    buffers = {name: model.create_input_buffers(0)[0] for name in values}
    for name, value in values.items():
        buffers[name].write(value)
    model.run_by_index(0, [buffers[name] for name in read], [buffers[name] for name in written])
    first, second = (values[name] for name in read)
    assert_same([held(buffers[name]) for name in written], [first.T, first - second, second, first.T])


@pytest.mark.parametrize("path", ["native", "gpu-schedules", "numpy"])
@pytest.mark.parametrize("shift", [0, 2, 6])
def test_host_memory_is_used_in_place_even_where_it_overlaps(path, shift):
    memory, model = np.zeros(12, np.float32), ours(square(), **PATHS[path])
    x, y = (delegate.TensorBuffer.create_from_host_memory(memory[start : start + 6]) for start in (0, shift))
    for seed in range(2):
        memory[:6] = values = noise(6, seed=seed)
        model.run_by_index(0, [x], [y])
        assert_same([memory[shift : shift + 6]], [values**2])


def test_resizing_is_as_in_litert():
    def resized(model):
        small = model.create_input_buffers(0), model.create_output_buffers(0)
        model.resize_input_tensor_by_name("serve", "x", [5, 3])
        large = model.create_input_buffers(0), model.create_output_buffers(0)
        for inputs, outputs in (large, small, large):
            inputs[0].write(noise(*inputs[0].get_tensor_details()["shape"]))
            model.run_by_index(0, inputs, outputs)
            yield held(outputs[0])

    content = square()
    assert_same(list(resized(ours(content))), list(resized(litert.CompiledModel.from_buffer(content))))


def test_an_output_whose_shape_follows_from_values_is_written_if_it_fits():
    builder = GraphBuilder()
    limit = builder.input((), TensorType.INT32, name="limit")
    counted = builder.add(op("RANGE"), np.int32(0), limit, np.int32(1))
    counted.type = TensorType.INT32
    model = ours(to_bytes(builder.finish(builder.add(op("MUL"), counted, counted))))
    inputs, memory = model.create_input_buffers(0), np.zeros(4, np.int32)
    outputs = [delegate.TensorBuffer.create_from_host_memory(memory)]
    inputs[0].write(np.array(5, np.int32))
    with pytest.raises(RuntimeError, match="too small"):
        model.run_by_index(0, inputs, outputs)
    inputs[0].write(np.array(3, np.int32))
    model.run_by_index(0, inputs, outputs)
    assert memory.tolist() == [0, 1, 4, 0]


STATEFUL = ("WHILE", "IF", "STABLEHLO_COMPOSITE", "CALL_ONCE", "VAR_HANDLE", "ASSIGN_VARIABLE", "READ_VARIABLE", "SVDF")


@pytest.mark.parametrize("case", [case for case in CASES if case.name.startswith(STATEFUL)], ids=lambda case: case.name)
def test_control_flow_and_state_are_as_in_the_interpreter(case):
    content, feeds = to_bytes(case.model()), case.feeds()
    expected, model, results = run(engine(content, "cpu-schedules")[0], *feeds), ours(content), []
    inputs, count = model.create_input_buffers(0), len(expected) // len(feeds)
    for step, feed in enumerate(feeds):
        for buffer, value in zip(inputs, feed, strict=True):
            buffer.write(np.asarray(value))
        arrays = [np.zeros_like(array) for array in expected[step * count : (step + 1) * count]]
        model.run_by_index(0, inputs, list(map(delegate.TensorBuffer.create_from_host_memory, arrays)))
        results += arrays
    assert_same(results, expected)


MISTAKES = {
    "no such signature": lambda model, x, y: model.get_input_tensor_details("absent"),
    "no such input": lambda model, x, y: model.create_input_buffer_by_name("serve", "absent"),
    "no such output": lambda model, x, y: model.get_output_buffer_requirements(4),
    "too few inputs": lambda model, x, y: model.run_by_index(0, [], [y]),
    "no output": lambda model, x, y: model.run_by_name("serve", {"x": x}, {}),
    "fixed size": lambda model, x, y: model.resize_input_tensor(0, [2, 4]),
    "resizing no input": lambda model, x, y: model.resize_input_tensor_by_name("serve", "absent", [2, 3]),
    "writing too much": lambda model, x, y: x.write(noise(7)),
    "reading too much": lambda model, x, y: x.read(7, np.float32),
    "writing doubles": lambda model, x, y: x.write(np.zeros(2)),
    "writing a list": lambda model, x, y: x.write([1.0]),
    "strided memory": lambda model, x, y: type(x).create_from_host_memory(noise(6)[::2]),
    "destroyed": lambda model, x, y: (model.run_by_index(0, [x], [y]), x.destroy(), model.run_by_index(0, [x], [y])),
    "not a model": lambda model, x, y: type(model).from_buffer(b"x" * 100),
    "two choices": lambda model, x, y: type(model).from_buffer(square(), 1, options=litert.Options()),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_raise_the_errors_of_litert(mistake):
    content, raised = square(), []
    for model in (ours(content), litert.CompiledModel.from_buffer(content)):
        with pytest.raises((ValueError, RuntimeError)) as caught:
            MISTAKES[mistake](model, *model.create_input_buffers(0), *model.create_output_buffers(0))
        raised.append(caught.type)
    assert raised[0] is raised[1]


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (noise(5), noise(6), r"input 'x' has shape \[5\]"),
        (noise(6), noise(5), "too small"),
        (np.zeros(6, np.int32), noise(6), "holds int32, not float32"),
        (noise(6), np.frombuffer(bytes(24), np.float32), "read-only"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused(x, y, message):
    x, y = map(delegate.TensorBuffer.create_from_host_memory, (x, y))
    with pytest.raises(RuntimeError, match=message):
        ours(square()).run_by_index(0, [x], [y])


def test_litert_options_choose_the_device():
    options = litert.Options(litert.HardwareAccelerator.CPU, litert.CpuOptions(num_threads=1))
    with delegate.CompiledModel.from_buffer(square(), options=options) as model:
        assert model.report().device == delegate.OpenCLDelegate(device="cpu").apply(1, "numpy").report().device
    with pytest.raises(RuntimeError, match="closed"):
        model.create_input_buffers(0)
    with pytest.raises(RuntimeError, match="CPU or GPU"):
        delegate.CompiledModel.from_buffer(square(), delegate.HardwareAccelerator.NPU)


def test_the_memory_of_a_dropped_buffer_is_freed():
    model = ours(square())
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    model.run_by_index(0, inputs, outputs)
    memory = weakref.ref(inputs[0]._state.array)
    inputs = model.create_input_buffers(0)
    model.run_by_index(0, inputs, outputs)
    gc.collect()
    assert memory() is None


def test_a_mapped_model_is_not_copied(tmp_path):
    builder, weights = GraphBuilder(), noise(1024, 1024)
    graph = builder.finish(builder.add(op("FULLY_CONNECTED"), builder.input((1, 1024)), weights))
    (tmp_path / "bundle").write_bytes(bytes(64) + to_bytes(Model([graph], files={"labels.txt": b"a"})))
    with (tmp_path / "bundle").open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[64:]
    ours(square())
    tracemalloc.start()
    try:
        model, (_, peak) = ours(content), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < weights.nbytes / 4
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    inputs[0].write(np.float32([1]))
    model.run_by_index(0, inputs, outputs)
    assert_same([held(outputs[0])[0]], [weights[:, 0]])
