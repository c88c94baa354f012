import json
import subprocess
from types import SimpleNamespace

import pytest

from delegate.devices.discovery import list_devices
from delegate.devices.interface import DeviceInfo
from delegate.tools import device_check


def test_devices_lists_one_that_works(command):
    assert any(row[-1:] == ["works"] for row in command("devices").rows)
    assert any(not device["problem"] for device in json.loads(command("devices", "--json").out)["devices"])


def test_devices_shows_a_failed_probe_in_one_line(command, monkeypatch):
    log = "clBuildProgram failed\n\nerror: unknown target CPU 'generic'\n(options: -w)"
    monkeypatch.setattr("delegate.cli.devices.list_devices", lambda: [DeviceInfo(0, "a", "b", "c", "cpu", 1, 1, log)])
    shown = command("devices", status=1).out
    assert "Device 0 failed its probe: error: unknown target CPU 'generic'" in shown
    assert "clBuildProgram" not in shown


def test_devices_says_what_to_install_where_there_is_none(command, monkeypatch):
    monkeypatch.setattr("delegate.cli.devices.list_devices", list)
    result = command("devices", status=1)
    assert "no device works" in result.err
    assert all(maker in result.out for maker in ("NVIDIA", "AMD", "Intel", "Mali"))


@pytest.fixture
def one_case(monkeypatch):
    """The native device has time for MobileNet v2 in int8 alone."""
    monkeypatch.setattr("delegate.cli.devices.list_devices", lambda: list_devices()[-1:])
    monkeypatch.setattr(device_check, "_cases", lambda: [("mobilenet_v2_int8", "int8"), ("bert", "float32")])
    monkeypatch.setattr(device_check, "_SECONDS", 0)


def test_check_gives_the_answer_and_time_of_each_model_that_there_is_time_for(command, one_case):
    record = json.loads(command("devices", "--check", "--json").out)
    made, skipped = record["checks"]
    assert (made["outcome"], made["error"], made["speedup"], skipped["outcome"]) == ("right", 0, 1, "skipped")
    assert made["milliseconds"] > 0
    assert record["machine"]["numpy"]


def test_check_takes_all_three_types_first():
    assert {type for _, type in device_check._cases()[:3]} == {"float32", "float16", "int8"}


@pytest.mark.parametrize(
    ("status", "said", "shown"),
    [(-11, b"", "the process ended with signal 11"), (1, b"error: output 'y' is not NumPy's\n", "is not NumPy's")],
)
def test_check_outlives_a_crash_or_a_wrong_answer(command, one_case, monkeypatch, status, said, shown):
    ended = subprocess.CompletedProcess([], status, b"", said)
    monkeypatch.setattr(device_check, "subprocess", SimpleNamespace(run=lambda *_, **__: ended))
    result = command("devices", "--check", status=1)
    assert any(row[1:] == ["mobilenet_v2_int8", "int8", "failed"] for row in result.rows)
    assert shown in result.out
    assert "no time for 1 further check" in result.out
