"""`delegate devices`."""

from __future__ import annotations

import dataclasses
from typing import Annotated

import typer

from delegate.cli import flags
from delegate.cli.terminal import say, show, show_json
from delegate.devices.discovery import ADVICE, list_devices
from delegate.devices.interface import DeviceInfo, gist
from delegate.tools.device_check import Trial, check_devices, machine
from delegate.tools.tables import Table
from delegate.tools.wording import counted, size


def devices(
    check: Annotated[
        bool, typer.Option("--check", help="Check and time the built-in models on each, for about two minutes.")
    ] = False,
    json: flags.Json = False,
) -> None:
    """List the devices, test each, and say what to install."""
    found = list_devices()
    if not json:
        _show(found)
    if check and not json:
        say("Checking the built-in models, which takes about two minutes.", stderr=True)
    trials = check_devices(found) if check else []
    if json:
        results = {"machine": machine(), "checks": list(map(dataclasses.asdict, trials))} if check else {}
        show_json({"devices": list(map(dataclasses.asdict, found))} | results)
    elif check:
        _show_trials(trials)
    if all(device.problem for device in found):
        raise RuntimeError("no device works, so models run on NumPy")
    if failed := sum(trial.outcome == "failed" for trial in trials):
        raise RuntimeError(f"{counted(failed, 'check')} failed")


def _show_trials(trials: list[Trial]) -> None:
    made = [trial for trial in trials if trial.outcome != "skipped"]
    headings = ["#", "model", "type", "answer", "error", "ms", "speed beside the CPU"]
    show(Table("Checks", headings, "><<<>>>", list(map(_trial_row, made))))
    say()
    for trial in made:
        if trial.problem:
            say(f"Device {trial.device} fails {trial.model} in {trial.type}: {trial.problem}")
    if len(made) < len(trials):
        say(f"There was no time for {counted(len(trials) - len(made), 'further check')}.")
    say(", ".join(f"{name} {value}" for name, value in machine().items()))


def _trial_row(trial: Trial) -> list[object]:
    figures = (trial.error, "{:.1e}"), (trial.milliseconds, "{:.3f}"), (trial.speedup, "{:.2f}x")
    shown = ["" if value is None else form.format(value) for value, form in figures]
    return [trial.device, trial.model, trial.type, trial.outcome, *shown]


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
