"""`delegate devices`."""

from __future__ import annotations

import dataclasses

import typer

from delegate.cli import flags
from delegate.cli.terminal import complain, say, show, show_json
from delegate.opencl.device import ADVICE, list_devices
from delegate.tools.tables import Table, size


def devices(json: flags.Json = False) -> None:
    """List the OpenCL devices, test each, and say what to install."""
    found = list_devices()
    working = [device for device in found if not device.problem]
    if json:
        show_json({"devices": [dataclasses.asdict(device) for device in found]})
    else:
        headings = ["#", "kind", "name", "platform", "driver", "units", "memory", "probe"]
        rows = [
            [x.index, x.kind, x.name, x.platform, x.driver, x.compute_units, size(x.memory_bytes), x.problem or "works"]
            for x in found
        ]
        show(Table("OpenCL devices", headings, "><<<<>><", rows))
        if all(device.kind != "gpu" for device in working):
            say()
            for line in ["No GPU works here.", *ADVICE.splitlines()]:
                say(line)
    if not working:
        complain("error", "no OpenCL device works, so models run on NumPy")
        raise typer.Exit(1)
