"""Threads, forks and long use."""

import gc
import multiprocessing
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from tflite import BuiltinOperator

import delegate
from delegate import recent
from delegate.graph import Model, Node, Signature, Tensor
from delegate.ops import REGISTRY, GraphBuilder, Opaque
from tests.support.engines import assert_same, engine, run, to_bytes

OWN_PATHS = ["numpy", "cpu-schedules"]


def negations(count=1, size=4):
    builder = GraphBuilder()
    x = y = builder.input((size,))
    for _ in range(count):
        y = builder.add(REGISTRY["NEG"](), y)
    return to_bytes(Model([builder.finish(y)], {"negate": Signature(0, {"x": x}, {"y": y})}))


def calling(function, **arguments):
    builder = GraphBuilder()
    x = builder.input((1,))
    y = Tensor("y", x.type, x.shape)
    builder.graph.tensors.append(y)
    builder.graph.nodes.append(Node(Opaque("Call", BuiltinOperator.CUSTOM), [x], [y]))
    arguments["experimental_op_resolver_type"] = delegate.OpResolverType.BUILTIN_REF
    return delegate.Interpreter(model_content=to_bytes(builder.finish(y)), custom_ops={"Call": function}, **arguments)


def peak_and_kept_bytes(work):
    tracemalloc.start()
    try:
        work()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak, kept


@pytest.mark.parametrize("path", OWN_PATHS)
@pytest.mark.parametrize("shared", [False, True], ids=["an interpreter each", "one interpreter"])
def test_eight_threads(path, shared):
    common = engine(negations(), path)[0]

    def work(number):
        runner = (common if shared else engine(negations(), path)[0]).get_signature_runner()
        for turn in range(25):
            x = np.full(4 + turn % 2, 100 * number + turn, np.float32)
            assert_same([runner(x=x)["y"]], [-x])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_an_invoke_can_use_the_interpreter():
    entered, released = threading.Event(), threading.Event()

    def wait_the_first_time(x, options):
        if not entered.is_set():
            entered.set()
            released.wait()
        return x

    interpreter, feed = calling(wait_the_first_time), [np.float32([1])]
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same(run(interpreter, feed), feed))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run, interpreter, feed)
        entered.wait(30)
        child.start()
        released.set()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_num_threads_bounds_blas_during_an_invoke_only():
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def threads(*_, **__):
        return max(library["num_threads"] for library in blas.info())

    with blas.limit(limits=2):
        assert run(calling(threads, num_threads=1), [np.float32([0])]) == [1]
        assert threads() == 2


def test_intermediates_are_freed_as_it_runs():
    interpreter = engine(negations(count=40, size=2**16), "numpy")[0]
    interpreter.allocate_tensors()
    assert peak_and_kept_bytes(interpreter.invoke)[0] < 3 * 4 * 2**16


def test_many_shapes_leave_memory_flat():
    runner = engine(negations(), "numpy")[0].get_signature_runner()

    def work():
        for size in range(2**19, 2**19 + 150):
            runner(x=np.zeros(size, np.float32))

    assert peak_and_kept_bytes(work)[1] < 1.05 * recent.MOST_BYTES


@pytest.mark.parametrize("path", OWN_PATHS)
def test_a_dropped_interpreter_frees_its_buffers_without_the_collector(path):
    interpreter, _opencl = engine(negations(), path)
    run(interpreter, [np.zeros(4, np.float32)])
    block = weakref.ref(interpreter.tensor(0)().base)
    gc.disable()
    try:
        del interpreter
        assert block() is None
    finally:
        gc.enable()
