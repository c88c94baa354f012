"""Refused kernels, and the ways that arrays travel."""

import numpy as np
import pyopencl as cl
import pytest

from delegate.devices.opencl import program
from delegate.devices.opencl.device import OpenCLDevice
from delegate.graph import TensorType
from delegate.ops import Padding
from tests.compiler.compiling import checked, device_target, opencl_device
from tests.compiler.gpu import models
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.support.comparing import compare
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed


@pytest.fixture
def group_sizes(monkeypatch):
    """The largest group of each plan that the device is given."""
    sizes, load = [], OpenCLDevice.load
    pose_as(monkeypatch, TARGETS["nvidia"])
    monkeypatch.setattr(
        OpenCLDevice,
        "load",
        lambda device, plan: sizes.append(max(x.group_size for x in plan.launches)) or load(device, plan),
    )
    return sizes


def test_a_kernel_too_large_for_its_groups_is_made_smaller(group_sizes, monkeypatch):
    monkeypatch.setattr(program, "_group_limit", lambda kernel: 64)
    compare(models.products([(9, 70, 12)]), "gpu-schedules")
    assert group_sizes[0] > 64 >= group_sizes[-1]


def test_a_kernel_that_does_not_build_is_made_smaller(group_sizes, monkeypatch):
    device = opencl_device()
    build = device.build
    monkeypatch.setattr(device, "build", lambda source: build(source if group_sizes[-1] <= 32 else "not OpenCL"))
    compare(models.products([(9, 70, 12)]), "gpu-schedules")
    assert group_sizes[0] > 32 >= group_sizes[-1]


def test_a_kernel_refused_at_every_size_leaves_the_work_to_the_cpu(group_sizes, monkeypatch, caplog):
    monkeypatch.setattr(program, "_group_limit", lambda kernel: 1)
    report = compare(_two_ways(), "gpu-schedules", strict=False)
    assert (group_sizes[-1], report.refused, report.kernels) == (8, [], 1)
    (warning,) = caplog.messages
    assert "to native CPU" in warning
    assert "the driver allows 1" in warning


def _two_ways():
    sketch = Sketch()
    x, y = sketch.input(5, 7), sketch.input(7)
    return sketch.finish(sketch("ADD", x, y), sketch("LESS", x, y, type=TensorType.BOOL))


@pytest.mark.parametrize("has_host_memory", [True, False], ids=["mapped", "pinned"])
def test_a_run_waits_once_and_copies_only_to_a_device_with_its_own_memory(has_host_memory, monkeypatch):
    monkeypatch.setattr(opencl_device().memory, "is_the_hosts", has_host_memory)
    monkeypatch.setattr(opencl_device().memory, "shares_addresses", False)
    graph, calls = _two_ways(), []
    content, feeds = to_bytes(graph), [[x * np.float32(n) + n for x in seeded_feed(graph)] for n in (1, -2, 3)]
    interpreter, _ = engine(content, "gpu-schedules")
    results = run(interpreter, feeds[0])

    def counted(name, function):
        return lambda *arguments, **keywords: (
            calls.append((name, keywords.get("is_blocking"))) or function(*arguments, **keywords)
        )

    monkeypatch.setattr(cl, "enqueue_copy", counted("copy", cl.enqueue_copy))
    monkeypatch.setattr(cl.CommandQueue, "finish", counted("wait", cl.CommandQueue.finish))
    results += run(interpreter, *feeds[1:])
    assert_same(results, run(oracle(content), *feeds))
    assert calls == 2 * ([("copy", False)] * (0 if has_host_memory else 4) + [("wait", None)])


@pytest.mark.parametrize("has_host_memory", [True, False], ids=["mapped", "pinned"])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_an_input_is_padded_as_it_is_copied(has_host_memory, dtype, monkeypatch):
    monkeypatch.setattr(opencl_device().memory, "is_the_hosts", has_host_memory)
    sketch = Sketch(dtype)
    padded = sketch("PAD", sketch.input(2, 9, 7, 3), [[0, 0], [1, 2], [3, 0], [0, 1]])
    x = sketch("AVERAGE_POOL_2D", padded, filter_height=2, filter_width=3, padding=Padding.VALID)
    graph = sketch.finish(sketch.layer("CONV_2D", x, 4, 3, 3, 4, padding=Padding.VALID))
    plan = checked(graph, device_target("gpu")).plan
    assert (len(plan.input_paddings), len(plan.launches)) == (1, 2)
    # The result lands on the padded input, so each run must write the margins again.
    assert plan.outputs == plan.inputs


def test_the_option_for_discrete_memory_takes_effect(request):
    if not request.config.getoption("--discrete-memory"):
        pytest.skip("needs --discrete-memory")
    assert not opencl_device().memory.is_the_hosts
