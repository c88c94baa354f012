"""`auto` measures a GPU against the CPU device, and every refusal of a GPU ends on that. A driver poses as the GPU."""

import itertools
import json
import time
from pathlib import Path

import jsonschema
import numpy as np
import pyopencl as cl
import pytest

import delegate
from delegate.cli import main
from delegate.delegation import builder, verdicts
from delegate.delegation.selection import calibration, cost_model
from delegate.devices import drivers
from delegate.devices.interface import Calibration
from delegate.devices.native.program import NativeProgram
from delegate.devices.opencl import program
from delegate.errors import WrongAnswerError
from tests.cases import CASES
from tests.compiler.compiling import opencl_device
from tests.delegation.test_variables import FEEDS, across_partitions, content_of
from tests.support.comparing import compare
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.rewriting import Sketch

GPU = "a GPU"
SLOW = Calibration(1e5, 1e5, 1, 1, 1, 0.8, 1e-5, 1e-5)


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """`gpu.openings` counts how often it is asked for."""
    device = opencl_device()

    def best_gpu(folder):
        device.openings += 1
        return device

    for name, value in {"is_cpu": False, "name": GPU, "openings": 0}.items():
        monkeypatch.setattr(device, name, value, raising=False)
    monkeypatch.setattr(drivers, "may_have_gpu", lambda: True)
    monkeypatch.setattr(builder, "best_gpu", best_gpu)
    device.target()
    return device


def give_times(monkeypatch, gpu, cpu):
    """The programs are still run. Returns a list of those that were."""
    timed, measure = [], builder.microseconds

    def microseconds(program, *arguments):
        timed.append(measure(program, *arguments))
        return cpu if isinstance(program, NativeProgram) else gpu

    monkeypatch.setattr(builder, "microseconds", microseconds)
    return timed


def model():
    add = Sketch()
    return add.finish(add.convolve(add("ABS", add.convolve(add.input(1, 16, 16, 8)))))


def on_auto(**options):
    return compare(model(), "cpu-schedules", **{"schedules": "auto", **options})


@pytest.mark.parametrize(("gpu_us", "winner"), [(10.0, GPU), (30.0, "native CPU")])
def test_the_quicker_device_is_taken_and_remembered(monkeypatch, gpu, gpu_us, winner):
    timed = give_times(monkeypatch, gpu_us, 20.0)
    first, second = on_auto(), on_auto()
    (choice,) = first.choices
    assert first.device.startswith(winner)
    assert (choice.device, choice.gpu, choice.gpu_us, choice.cpu_us) == (first.device, GPU, gpu_us, 20.0)
    assert (second, len(timed), gpu.openings) == (first, 2, 2 if winner == GPU else 1)
    schema = json.loads((Path(__file__).parents[2] / "schema/report.schema.json").read_text())
    jsonschema.validate(first.as_dict(), schema)


def test_the_measurement_sees_a_slow_gpu(monkeypatch):
    enqueue = program.OpenCLProgram._enqueue
    monkeypatch.setattr(program.OpenCLProgram, "_enqueue", lambda *given: time.sleep(0.2) or enqueue(*given))
    (choice,) = on_auto().choices
    assert (choice.device, choice.gpu_us >= 2e5) == (choice.cpu, True)


def test_another_shape_or_another_driver_is_measured_anew(monkeypatch):
    timed = give_times(monkeypatch, 30.0, 20.0)
    interpreter, _ = engine(to_bytes(model()), "cpu-schedules", schedules="auto")
    for batch in (1, 2, 1):
        interpreter.resize_tensor_input(0, [batch, 16, 16, 8])
        interpreter.allocate_tensors()
    assert len(timed) == 4
    monkeypatch.setenv("RUSTICL_ENABLE", "another")
    on_auto()
    assert len(timed) == 6


@pytest.mark.parametrize("gpu_us", [10.0, 30.0])
@pytest.mark.parametrize("op", ["ASSIGN_VARIABLE", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_checking_and_measuring_leave_state_alone(monkeypatch, op, gpu_us):
    give_times(monkeypatch, gpu_us, 20.0)
    case = next(x for x in CASES if x.name.startswith(op))
    content, feeds = to_bytes(case.model()), case.feeds()
    interpreter, opencl = engine(content, "cpu-schedules", schedules="auto")
    assert_same(run(interpreter, *feeds), run(oracle(content, case.resolver), *feeds))
    assert {choice.device == GPU for choice in opencl.report().choices} == {gpu_us < 20}


@pytest.mark.parametrize("gpu_times", [(1, 3), (3, 1)])
def test_partitions_on_both_devices_share_a_variable(monkeypatch, gpu_times):
    turns = itertools.cycle(gpu_times)
    monkeypatch.setattr(builder, "microseconds", lambda x, *_: 2 if isinstance(x, NativeProgram) else next(turns))
    content = content_of(across_partitions)
    interpreter, opencl = engine(content, "cpu-schedules", schedules="auto", exclude_ops=["NEG"])
    assert_same(run(interpreter, *FEEDS), run(oracle(content), *FEEDS))
    assert {choice.device == GPU for choice in opencl.report().choices if choice.subgraph == 0} == {True, False}


def test_a_slow_gpu_does_not_send_the_model_to_numpy(monkeypatch):
    give_times(monkeypatch, 1e6, 20.0)
    monkeypatch.setattr(cost_model, "calibrated", lambda *_: SLOW)
    report = on_auto(selection="auto")
    assert (report.device[:10], report.refused) == ("native CPU", [])


def test_a_gpu_that_is_asked_for_is_used_however_slow(monkeypatch, gpu):
    monkeypatch.setattr(cost_model, "calibrated", lambda *_: SLOW)
    report = on_auto(selection="auto", device=gpu.index)
    assert (report.device, report.refused, report.choices) == (GPU, [], [])


def test_a_gpu_with_wrong_answers_is_not_asked_again(monkeypatch, gpu, caplog):
    def enforce(verdict):
        raise WrongAnswerError("it is wrong")

    monkeypatch.setattr(verdicts.Verdict, "enforce", enforce)
    for _ in range(2):
        (choice,) = on_auto(strict=False).choices
        assert (choice.device, choice.gpu_us) == (choice.cpu, None)
    assert (len(caplog.messages), gpu.openings) == (1, 1)


@pytest.mark.parametrize("name", ["explain", "benchmark"])
def test_commands_show_the_choice_and_both_times(monkeypatch, capsys, tmp_path, name):
    give_times(monkeypatch, 1234.0, 567.0)
    delegate.save(model(), path := tmp_path / "model.tflite")
    assert main([name, str(path), *(["--min_secs=0", "--warmup_min_secs=0"] if name == "benchmark" else [])]) == 0
    assert any(
        "native CPU" in line and line.split()[-4:] == [*GPU.split(), "1234", "567"]
        for line in capsys.readouterr().out.splitlines()
    )


def failing(monkeypatch, owner, name, message="OUT_OF_RESOURCES", times=np.inf):
    """Returns a list with an entry for each failure."""
    working, failures = getattr(owner, name), []

    def call(*arguments):
        if len(failures) >= times:
            return working(*arguments)
        failures.append(arguments)
        raise cl.RuntimeError(message)

    monkeypatch.setattr(owner, name, call)
    return failures


LATE = pytest.mark.parametrize(("owner", "name"), [(program, "new_kernel"), (cl, "enqueue_nd_range_kernel")])


@LATE
@pytest.mark.parametrize("start", ["cold", "warm"])
def test_a_late_refusal_tries_a_smaller_schedule(monkeypatch, gpu, caplog, owner, name, start):
    if start == "warm":
        on_auto(device=gpu.index)
    failures = failing(monkeypatch, owner, name, times=1)
    assert (on_auto(device=gpu.index).device, len(failures), caplog.messages) == (GPU, 1, [])


@LATE
@pytest.mark.parametrize("is_named", [True, False])
def test_a_gpu_that_refuses_everything_leaves_the_work_to_the_cpu(monkeypatch, gpu, caplog, owner, name, is_named):
    """Its calibration fails too, which is needed since a node is left out."""
    monkeypatch.setattr(cost_model, "calibrated", calibration._measure)
    failing(monkeypatch, owner, name)
    device = gpu.index if is_named else "auto"
    report = on_auto(device=device, selection="auto", exclude_ops=["ABS"], strict=False)
    assert (report.device[:10], report.delegated_nodes) == ("native CPU", 2)
    (warning,) = caplog.messages
    assert "OUT_OF_RESOURCES" in warning


def test_a_missing_function_is_not_built_again_at_other_sizes(monkeypatch, gpu, caplog):
    builds, build = [], gpu.build
    unlinkable = "float absent(float); __kernel void run(__global float *x) { x[0] = absent(x[0]); }"
    monkeypatch.setattr(gpu, "build", lambda source: builds.append(source) or build(unlinkable))
    assert on_auto(strict=False).device.startswith("native CPU")
    assert (len(builds), len(caplog.messages)) == (1, 1)
