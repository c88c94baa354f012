"""`delegate devices`."""

from __future__ import annotations

import dataclasses

from delegate.cli import flags
from delegate.cli.terminal import say, show, show_json
from delegate.devices.discovery import ADVICE, list_devices
from delegate.devices.interface import DeviceInfo, gist
from delegate.tools.tables import Table
from delegate.tools.wording import size


def devices(json: flags.Json = False) -> None:
    """List the devices, test each, and say what to install."""
    found = list_devices()
    if json:
        show_json({"devices": [dataclasses.asdict(device) for device in found]})
    else:
        _show(found)
    if all(device.problem for device in found):
        raise RuntimeError("no device works, so models run on NumPy")


def _show(found: list[DeviceInfo]) -> None:
    headings = ["#", "kind", "name", "platform", "driver", "units", "memory", "probe"]
    show(Table("Devices", headings, "><<<<>><", [_row(device) for device in found]))
    for device in found:
        if device.problem:
            say(f"Device {device.index} failed its probe: {gist(device.problem)} (--json has the log)")
    working = {device.kind for device in found if not device.problem}
    if "gpu" not in working:
        advice = [[kind, text] for kind, text in ADVICE.items() if kind.lower() not in working]
        show(Table("No GPU works here", ["for", "install"], "<<", advice))


def _row(device: DeviceInfo) -> list[object]:
    names = [device.kind, device.name, device.platform, device.driver]
    verdict = "fails" if device.problem else "works"
    return [device.index, *names, device.compute_units, size(device.memory_bytes), verdict]
