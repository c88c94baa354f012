"""A driver's build of each kernel is checked once, and a wrong one is never used."""

import functools
import re

import numpy as np
import pytest

import delegate
from delegate.compiler.checking import comparison, evaluation
from delegate.compiler.ir.steps import Contraction
from delegate.devices.opencl.device import OpenCLDevice
from delegate.errors import WrongAnswerError
from tests.compiler.compiling import opencl_device
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.compiler.networks import Layers
from tests.compiler.test_attention import attention
from tests.compiler.test_block_products import quantized
from tests.support.comparing import compare
from tests.support.engines import engine, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed


@pytest.fixture
def options(tmp_path):
    """A verdict on a corrupted build must not reach other tests."""
    return {"cache_dir": tmp_path, "device": opencl_device().index}


def corrupt(monkeypatch, options, change):
    """Makes the driver build `change(source)`, unknown to the delegate. Returns the sources that it is given."""
    device, sources = delegate.OpenCLDelegate(**options)._device, []
    for family in ("cpu", "gpu"):
        device.target(family)
    build = device.build
    monkeypatch.setattr(device, "build", lambda source: sources.append(source) or build(change(source)))
    return sources


def replacing(pattern, replacement):
    def change(source):
        changed, count = re.subn(pattern, replacement, source)
        assert count
        return changed

    return change


def layers(dtype=np.float32):
    add = Sketch(dtype)
    x = add.convolve(add("ABS", add.convolve(add.input(1, 12, 12, 8))))
    return add.finish(x)


def after_a_logarithm():
    add = Sketch()
    return add.finish(add("ABS", add.layer("FULLY_CONNECTED", add("LOG", add.input(8, 64)), 16, 64)))


def indexed():
    add = Sketch()
    table, rows = add.input(5, 8), add.builder.input((6,), delegate.graph.TensorType.INT32)
    return add.finish(add("ABS", add("GATHER", table, rows)))


def masked_attention():
    return attention(2, 3, 512, 8, 8, mask=(3, 512))


def blockwise_weights():
    add = Layers()
    weights = quantized(add, delegate.graph.TensorType.INT4, 24, 64, block=32)
    return add.finish(add("FULLY_CONNECTED", add.input(2, 64), weights, None))


WITHOUT_FABS = replacing(r"\bfabs\(", "(")
CORRUPTIONS = {
    "a call is dropped": (layers, WITHOUT_FABS),
    "a function is a little off": (layers, replacing(r"\bfabs\(", "1.002f * fabs(")),
    "a shift is off": (functools.partial(layers, np.int8), replacing(r">> (?=\S)", ">> 1 + ")),
    "behind NaN": (after_a_logarithm, WITHOUT_FABS),
    "behind indices": (indexed, WITHOUT_FABS),
    "attention is scaled wrongly": (masked_attention, replacing(r"(score \*=|square\[lane\] \*) ", r"\1 1.01f * ")),
    "weights are unpacked wrongly": (blockwise_weights, replacing(r"& 15\)", "& 7)")),
}


@pytest.mark.parametrize("path", ["gpu-schedules", "cpu-schedules"])
@pytest.mark.parametrize(("model", "change"), CORRUPTIONS.values(), ids=CORRUPTIONS)
def test_a_corrupted_kernel_is_caught(monkeypatch, options, path, model, change):
    corrupt(monkeypatch, options, change)
    with pytest.raises(WrongAnswerError, match=r"on seeded data, \w+ \(.+\) gives .* instead of"):
        engine(to_bytes(model()), path, **options)[0].allocate_tensors()


@pytest.mark.parametrize("path", ["gpu-schedules", "cpu-schedules"])
def test_right_attention_and_blockwise_products_pass(options, path):
    for model in (masked_attention, blockwise_weights):
        interpreter, opencl = engine(to_bytes(model()), path, **options)
        interpreter.allocate_tensors()
        assert (opencl.report().device, opencl.report().refused) == (opencl_device().name, [])


def test_a_partition_that_is_wrong_under_every_schedule_moves_to_the_cpu(monkeypatch, options, caplog):
    built = corrupt(monkeypatch, options, WITHOUT_FABS)
    for start in ("cold", "warm"):
        report = compare(
            indexed(),
            "gpu-schedules",
            [[np.float32(-np.eye(5, 8)), np.int32([0, 4, 1, 1, 2, 3])]],
            strict=False,
            **options,
        )
        assert (report.device[:10], report.refused) == ("native CPU", [])
        (warning,) = caplog.messages
        assert "miscompiles" in warning
        assert bool(built) == (start == "cold")
        assert len(set(built)) == len(built)
        built.clear()
        caplog.clear()


def test_a_schedule_that_is_wrong_gives_way_to_a_smaller_one(monkeypatch, options, caplog):
    built = corrupt(monkeypatch, options, lambda source: WITHOUT_FABS(source) if len(built) == 1 else source)
    pose_as(monkeypatch, TARGETS["nvidia"])
    report = compare(layers(), "gpu-schedules", strict=False, **options)
    assert (report.device, report.refused, len(built)) == (opencl_device().name, [], 2)
    (warning,) = caplog.messages
    assert "smaller schedule" in warning


def test_a_warm_start_checks_nothing_unless_the_driver_has_changed(monkeypatch, options):
    checks, compare_launches = [], comparison.compare_launches
    monkeypatch.setattr(comparison, "compare_launches", lambda *given: checks.append(1) or compare_launches(*given))
    compare(layers(), "gpu-schedules", **options)
    compare(layers(), "gpu-schedules", **options)
    assert len(checks) == 1
    monkeypatch.setattr(delegate.OpenCLDelegate(**options)._device, "identity", "a later version")
    compare(layers(), "gpu-schedules", **options)
    assert len(checks) == 2


def test_an_ill_conditioned_model_is_not_rejected(options):
    """It floors and inverts what is left when two sums cancel, so its answer depends on the last bit of each."""
    add = Sketch()
    x, weights = add.input(8, 256), np.random.default_rng(0).normal(size=(16, 256)).astype(np.float32)
    forwards = add("FULLY_CONNECTED", x, add.builder.constant(weights))
    backwards = add("FULLY_CONNECTED", add("REVERSE_V2", x, [1]), add.builder.constant(weights[:, ::-1].copy()))
    gap = add("SUB", forwards, backwards)
    graph = add.finish(add("FLOOR", add("MUL", gap, 1e7)), add("DIV", 1.0, gap), add("SIGN", gap))
    interpreter, opencl = engine(to_bytes(graph), "gpu-schedules", **options)
    assert run(interpreter, seeded_feed(graph))[0].any()
    assert (opencl.report().device, opencl.report().refused) == (opencl_device().name, [])


def test_a_core_that_the_check_does_not_know_is_not_trusted(monkeypatch, options, caplog):
    monkeypatch.delitem(evaluation._CORES, Contraction)
    with pytest.raises(NotImplementedError, match="Contraction"):
        compare(layers(), "gpu-schedules", **options)
    assert compare(layers(), "gpu-schedules", strict=False, **options).device.startswith("native CPU")
    (warning,) = caplog.messages
    assert "cannot be checked" in warning


def test_the_program_that_was_checked_is_the_one_that_runs(monkeypatch, options):
    plans, load = [], OpenCLDevice.load
    monkeypatch.setattr(OpenCLDevice, "load", lambda device, plan: plans.append(plan) or load(device, plan))
    compare(layers(), "gpu-schedules", **options)
    assert len(plans) == 1
