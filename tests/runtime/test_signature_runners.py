"""Signature runners on arrays that are large enough to be used where they lie."""

import mmap

import numpy as np
import pytest

from delegate.graph import Model, Signature, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.engines import assert_same, engine, oracle, to_bytes

SHAPE = (1024, 1024)
OWN_PATHS = ["numpy", "cpu-schedules", "gpu-schedules"]


def cache_update():
    builder = GraphBuilder()
    cache, row = builder.input(SHAPE, shape_signature=(-1, 1024)), builder.input((1, 1024))
    start = builder.input((2,), TensorType.INT32)
    updated = builder.add(REGISTRY["DYNAMIC_UPDATE_SLICE"](), cache, row, start)
    most = builder.add(REGISTRY["REDUCE_MAX"](), updated, np.int32([0, 1]))
    flat = builder.add(REGISTRY["RESHAPE"](), row, np.int32([-1]))
    inputs, outputs = {"cache": cache, "row": row, "start": start}, {"cache": updated, "most": most, "flat": flat}
    return to_bytes(Model([builder.finish(*outputs.values())], {"step": Signature(0, inputs, outputs)}))


CONTENT = cache_update()


def feed(cache, position):
    return {"cache": cache, "row": np.full((1, 1024), position + 1, np.float32), "start": np.int32([position, 0])}


@pytest.mark.parametrize("path", OWN_PATHS)
def test_no_array_of_the_caller_ever_changes(path):
    def steps(interpreter):
        runner, empty = interpreter.get_signature_runner(), np.zeros(SHAPE, np.float32)
        first = runner(**(given := feed(empty, 0)))
        given["row"][...] = 7
        results = [first, runner(**feed(first["cache"], 1)), runner(**feed(first["cache"].T, 2))]
        results += [runner(**feed(empty[:2], 1)), runner(**feed(first["cache"], 3))]
        return [empty, *(result[name] for result in results for name in sorted(result))]

    ours, theirs = steps(engine(CONTENT, path)[0]), steps(oracle(CONTENT))
    assert_same(ours, theirs)
    assert list(map(type, ours)) == list(map(type, theirs))


def test_nothing_is_copied_through_the_interpreters_buffers():
    interpreter = engine(CONTENT, "cpu-schedules")[0]
    assert interpreter.get_signature_runner()(**feed(np.ones(SHAPE, np.float32), 1))["most"] == 2
    assert not any(buffer.any() for buffer in interpreter._session._ready[0].store.buffers.values())


@pytest.mark.parametrize("path", OWN_PATHS)
@pytest.mark.parametrize("invokes", [False, True])
def test_tensors_show_what_a_runner_did(path, invokes):
    def tensors(interpreter):
        for position in range(2):
            interpreter.get_signature_runner()(**feed(np.ones(SHAPE, np.float32), position))
            if invokes:
                interpreter.invoke()
            for detail in (*interpreter.get_input_details(), *interpreter.get_output_details()):
                yield interpreter.get_tensor(detail["index"])

    assert_same(list(tensors(engine(CONTENT, path)[0])), list(tensors(oracle(CONTENT))))


@pytest.mark.parametrize("rows", [1024, 8])
def test_tensors_that_were_used_before_show_what_a_runner_did(rows):
    def tensors(interpreter):
        interpreter.allocate_tensors()
        for position in range(2):
            interpreter.invoke()
            for detail in (*interpreter.get_input_details(), *interpreter.get_output_details()):
                yield interpreter.get_tensor(detail["index"])
            interpreter.get_signature_runner()(**feed(np.ones((rows, 1024), np.float32), position))

    def zeroed(interpreter):
        interpreter.allocate_tensors()
        for detail in interpreter.get_input_details():
            interpreter.set_tensor(detail["index"], np.zeros(detail["shape"], detail["dtype"]))
        return interpreter

    assert_same(*(list(tensors(zeroed(each))) for each in (engine(CONTENT, "cpu-schedules")[0], oracle(CONTENT))))


def test_a_view_follows_a_runner():
    interpreter = engine(CONTENT, "cpu-schedules")[0]
    interpreter.allocate_tensors()
    view = interpreter.tensor(interpreter.get_output_details()[0]["index"])()
    result = interpreter.get_signature_runner()(**feed(np.ones(SHAPE, np.float32), 1))
    assert_same([view], [result["cache"]])


def test_the_caller_can_close_the_memory_of_an_input():
    runner = engine(CONTENT, "cpu-schedules")[0].get_signature_runner()
    with mmap.mmap(-1, 4 * 1024 * 1024) as memory:
        assert runner(**feed(np.frombuffer(memory, np.float32).reshape(SHAPE), 4))["most"] == 5


def test_an_input_of_another_type_is_refused():
    with pytest.raises(ValueError, match="expected type FLOAT32"):
        engine(CONTENT, "cpu-schedules")[0].get_signature_runner()(**feed(np.zeros(SHAPE), 0))
