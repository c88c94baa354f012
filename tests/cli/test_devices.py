import json

from delegate.devices.interface import DeviceInfo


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
