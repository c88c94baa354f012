"""Whatever fails in the delegate, the host goes on."""

import ctypes
import functools
import gc
import weakref

import numpy as np
import pytest

from delegate.compiler import pipeline
from delegate.delegation import delegate as core
from delegate.errors import DeviceError
from delegate.graph import TensorType
from delegate.host import bridge
from delegate.host.context import Context
from delegate.host.kernel import Kernel
from delegate.host.structs import TfLiteContext
from delegate.ops import GraphBuilder
from tests.host.models import assert_right, delegated_partitions, host, loop, noise, op, opencl, sandwich
from tests.host.probe import look
from tests.support.engines import assert_fully_delegated, assert_same, oracle, run, to_bytes


def raising(error):
    def fail(*arguments, **keywords):
        raise error

    return fail


def assert_host_runs_alone(ours):
    interpreter = oracle(content := sandwich(), delegates=[ours])
    assert_right(interpreter, content, noise(1, 8))
    assert "DELEGATE" not in [node["op_name"] for node in interpreter._get_ops_details()]


def test_without_a_device_it_warns_once(monkeypatch, caplog):
    monkeypatch.setattr(core, "find_device", raising(DeviceError("install a driver for this test")))
    for _ in range(2):
        assert_host_runs_alone(opencl())
    assert caplog.messages == ["Nothing is delegated: install a driver for this test"]


def test_in_an_unknown_host_it_warns_once(monkeypatch, caplog):
    monkeypatch.setattr(Context, "is_known", lambda context: False)
    monkeypatch.setattr(bridge, "_warn_of_unknown_host", functools.cache(bridge._warn_of_unknown_host.__wrapped__))
    for _ in range(2):
        assert_host_runs_alone(opencl())
    assert ["2.14 or later" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("difference", ["none", "a shorter context", "other tensors"])
def test_other_structs_are_noticed(difference):
    def is_known(context):
        copy = TfLiteContext.from_buffer_copy(context.struct)
        if difference == "a shorter context":
            copy.ReleaseSubgraphContext = None
        if difference == "other tensors":
            copy.tensors = (copy.tensors._type_ * copy.tensors_size)()
        return Context(ctypes.addressof(copy)).is_known()

    assert look(sandwich(), is_known)[0] == [difference == "none"]


def test_a_subgraph_that_cannot_be_examined_stays_with_the_host(monkeypatch, caplog):
    monkeypatch.setattr(bridge, "read_graph", raising(KeyError("surprise")))
    assert_host_runs_alone(opencl(strict=False))
    assert ["surprise" in message for message in caplog.messages] == [True]


def test_a_failed_build_runs_on_numpy(monkeypatch, caplog):
    monkeypatch.setattr(pipeline, "compile_graph", raising(DeviceError("out of memory")))
    interpreter = host(content := sandwich(), ours := opencl(strict=False))
    for batch in [1, 2]:
        assert_right(interpreter, content, noise(batch, 8))
    assert ["out of memory" in message for message in caplog.messages] == [True]
    assert delegated_partitions(ours) == []


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (DeviceError("100% lost: %s %n"), "100% lost: %s %n"),
        (KeyError("surprise"), r"KeyError\('surprise'\)"),
        (DeviceError("é\0" * 3000), r"\\xe9\\xe9"),
    ],
    ids=["format", "unexpected", "long"],
)
def test_a_failed_invoke_shows_our_message_and_does_no_harm(monkeypatch, error, shown):
    interpreter = host(content := sandwich(), opencl())
    with monkeypatch.context() as patch:
        patch.setattr(Kernel, "invoke", raising(error))
        with pytest.raises(RuntimeError, match=f"OpenCL delegate: {shown}"):
            run(interpreter, [noise(1, 8)])
    assert_right(interpreter, content, noise(1, 8))


def test_an_index_out_of_range_is_an_error():
    builder, table = GraphBuilder(), noise(4, 3)
    graph = builder.finish(builder.add(op("GATHER"), table, builder.input((2,), TensorType.INT32)))
    interpreter = host(to_bytes(graph), ours := opencl())
    with pytest.raises(RuntimeError, match=r"OpenCL delegate: .*(range|bounds)"):
        run(interpreter, [np.int32([1, 4])])
    assert_same(run(interpreter, [np.int32([3, 0])]), [table[[3, 0]]])
    assert_fully_delegated(ours)


@pytest.mark.parametrize("content", [sandwich, loop])
def test_kernels_go_with_their_interpreter(content):
    before, ours = set(bridge._kernels), opencl()
    interpreter = host(content(), ours)
    interpreter.allocate_tensors()
    kernels = [weakref.ref(kernel) for key, kernel in bridge._kernels.items() if key not in before]
    del interpreter
    gc.collect()
    assert {kernel() for kernel in kernels} == {None}
    assert ours.report().delegated_nodes > 0
