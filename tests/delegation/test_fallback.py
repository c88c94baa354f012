"""Whatever becomes of the device, the model gives its answer."""

import subprocess
import sys

import pytest

import delegate
from delegate.compiler import pipeline
from delegate.delegation import builder
from delegate.devices.interface import Program
from delegate.devices.native.device import NativeDevice
from tests.support.comparing import compare, delegated_nodes
from tests.support.engines import to_bytes
from tests.support.rewriting import Sketch

WITHOUT_A_DRIVER = """
import sys
import numpy, pyopencl, delegate

sys.modules["ziglang"] = None

def no_platforms():
    raise pyopencl.LogicError("clGetPlatformIDs failed: PLATFORM_NOT_FOUND_KHR")

pyopencl.get_platforms = no_platforms
content = sys.stdin.buffer.read()
for _ in range(2):
    interpreter = delegate.Interpreter(model_content=content)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, numpy.float32([[-2, 3]]))
    interpreter.invoke()
    print(interpreter.get_tensor(1).tolist())
"""


def two_partitions():
    add = Sketch()
    return add.finish(add("NEG", add("TANH", add("ABS", add.input(1, 8)))))


def test_without_a_driver_or_a_compiler_one_warning_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    add = Sketch()
    content = to_bytes(add.finish(add("ABS", add.input(1, 2))))
    done = subprocess.run([sys.executable, "-c", WITHOUT_A_DRIVER], input=content, capture_output=True, check=True)
    assert done.stdout.decode().splitlines() == ["[[2.0, 3.0]]"] * 2
    assert done.stderr.count(b"Nothing is delegated") == 1
    assert b"install" in done.stderr.lower()


@pytest.mark.parametrize("device", ["no such device", 99])
def test_a_device_that_is_named_must_exist(device):
    with pytest.raises(delegate.DeviceError, match=str(device)):
        delegate.OpenCLDelegate(device=device)


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (pipeline, "compile_graph", KeyError("a fault of ours")),
        (NativeDevice, "load", delegate.DeviceError("the build failed")),
        (Program, "bind", delegate.DeviceError("out of device memory")),
    ],
)
def test_a_partition_that_fails_runs_on_numpy_and_the_other_on_the_device(monkeypatch, caplog, owner, name, error):
    working, errors = getattr(owner, name), [error]

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return working(*arguments)

    monkeypatch.setattr(owner, name, fail_once)
    monkeypatch.setattr(builder, "cpu_devices", lambda folder: iter(()))
    with pytest.raises(type(error)):
        compare(two_partitions(), "cpu-schedules", exclude_ops=["TANH"], strict=True)
    errors.append(error)
    report = compare(two_partitions(), "cpu-schedules", exclude_ops=["TANH"], strict=False)
    assert (delegated_nodes(report), report.delegated_nodes, report.kernels) == ([[2]], 1, 1)
    (warning,) = caplog.messages
    assert str(error) in warning
    assert str(error) in report.refused[0].reason


def test_a_fault_in_lowering_one_node_refuses_it_unless_strict(monkeypatch):
    monkeypatch.setattr(pipeline, "lowered_cost", lambda node: {}["a fault of ours"])
    with pytest.raises(KeyError, match="a fault of ours"):
        compare(two_partitions(), "cpu-schedules", strict=True)
    report = compare(two_partitions(), "cpu-schedules", strict=False)
    assert ["a fault of ours" in refusal.reason for refusal in report.refused] == [True] * 3
