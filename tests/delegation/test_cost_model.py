"""The cost model, on stated times, and the record of measured ones."""

from types import SimpleNamespace

import numpy as np
import pytest

from delegate.compiler.plan import Cost
from delegate.compiler.target import Target
from delegate.delegation.selection import calibration, cost_model
from delegate.devices.discovery import find_device
from delegate.devices.interface import Calibration
from delegate.graph import Node, Tensor, TensorType
from delegate.ops.nn.convolution import FullyConnected

CPU = Calibration(5, 0.1, 1e-5, 1e-5, 0, 0.8, 1e-5, 1e-5)
GPU = Calibration(30, 5, 1e-7, 1e-5, 1e-4, 0.8, 1e-5, 1e-5)


def pays(times, multiply_adds, crossing=0, type=TensorType.FLOAT32, fallback="host", threads=1, is_whole=True):
    node = Node(FullyConnected(), [Tensor("x", type, (1,))], [])
    device = SimpleNamespace(is_cpu=times.copied_byte == 0, known_calibration=lambda target: times)
    model = cost_model.CostModel(device, Target(workers=threads), fallback, threads)
    return model.objection({node: Cost(multiply_adds, crossing)}, crossing, 0, is_whole) is None


def test_a_slow_driver_leaves_the_work_to_xnnpack_but_not_to_numpy():
    slow = CPU._replace(multiply_add=2.5e-5)
    assert (pays(CPU, 10**8), pays(slow, 10**8), pays(slow, 10**8, fallback="numpy")) == (True, False, True)


def test_a_narrow_gain_does_not_repay_taking_turns_with_a_host_s_threads():
    assert [pays(CPU, 4 * 10**6, threads=2, is_whole=whole) for whole in (True, False)] == [True, False]
    assert pays(CPU, 2 * 10**6, threads=1, is_whole=False)


def test_copies_count_against_a_gpu():
    assert (pays(GPU, 10**7), pays(GPU, 10**7, crossing=10**7)) == (True, False)


def test_small_work_pays_where_xnnpack_would_not_take_it():
    assert (pays(CPU, 10**5), pays(CPU, 10**5, type=TensorType.INT16)) == (False, True)


@pytest.mark.parametrize("damage", [b"", bytes(68), b"\xff\xfe"])
def test_readings_are_kept_and_a_damaged_record_is_measured_again(tmp_path, monkeypatch, damage):
    measured, read = [], calibration.calibrated.__wrapped__
    monkeypatch.setattr(calibration, "_measure", lambda *arguments: measured.append(1) or CPU)
    arguments = find_device(cache_folder=tmp_path), Target()
    others = set((tmp_path / "compiled").glob("*"))
    assert (read(*arguments), read(*arguments), len(measured)) == (CPU, CPU, 1)
    (record,) = set((tmp_path / "compiled").iterdir()) - others
    record.write_bytes(damage)
    assert (read(*arguments), len(measured)) == (CPU, 2)


@pytest.mark.parametrize("schedules", ["cpu", "gpu"])
def test_measured_readings_are_usable(schedules):
    device = find_device(schedules=schedules)
    found = calibration.calibrated(device, device.target(schedules, 1))
    assert np.isfinite(found).all()
    assert min(found._replace(copied_byte=1)) > 0
