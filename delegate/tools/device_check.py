"""The answers and the speed of the built-in models on each device, as a record for a bug report."""

from __future__ import annotations

import json
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Literal

from delegate import zoo
from delegate.devices.interface import DeviceInfo
from delegate.version import VERSION

_SECONDS = 120.0
_HANG_SECONDS = 300.0
"""After which a check that must be made counts as failed."""
_FIRST_MODEL = "mobilenet_v2"
"""It is checked in all three types, however long that takes."""
_FLAGS = ["--selection=all", "--strict", "--require_full_delegation", "--json"]
_FLAGS += ["--num_runs=3", "--min_secs=0.3", "--max_secs=2", "--warmup_runs=0", "--warmup_min_secs=0.1"]


@dataclass(frozen=True)
class Trial:
    """One model in one type on one device."""

    device: int
    model: str
    type: str
    outcome: Literal["right", "failed", "skipped"] = "skipped"
    error: float | None = None
    """The largest relative error of an output against NumPy."""
    milliseconds: float | None = None
    speedup: float | None = None
    """The CPU device's time over this one's."""
    problem: str | None = None


def machine() -> dict[str, str]:
    """Versions, and nothing that names the user or the host."""
    libraries = {name: metadata.version(name) for name in ("numpy", "pyopencl")}
    return {"delegate": VERSION, "python": platform.python_version(), **libraries, "system": platform.platform()}


def check_devices(devices: Sequence[DeviceInfo]) -> list[Trial]:
    """Those that passed their probe take each model in turn, until the time is up."""
    # The native device is listed last. It goes first, since the others are measured against it.
    working = sorted((x for x in devices if not x.problem), key=lambda x: (x.kind != "cpu", x is not devices[-1]))
    deadline, trials = time.monotonic() + _SECONDS, []
    for model, type in _cases():
        row = [_run(Trial(device.index, model, type), deadline) for device in working]
        on_cpu = row[0].milliseconds if working and working[0].kind == "cpu" else None
        trials += [replace(x, speedup=on_cpu / x.milliseconds) if on_cpu and x.milliseconds else x for x in row]
    return trials


def _cases() -> list[tuple[str, str]]:
    cases = [(name, type) for name in zoo.NAMES for type in (["int8"] if "int8" in name else ["float32", "float16"])]
    return sorted(cases, key=lambda case: not case[0].startswith(_FIRST_MODEL))


def _run(trial: Trial, deadline: float) -> Trial:
    """In a process of its own, since a driver that crashes or hangs is just what the record is for."""
    is_required = trial.model.startswith(_FIRST_MODEL)
    if (seconds := _HANG_SECONDS if is_required else deadline - time.monotonic()) <= 0:
        return trial
    precision = "float16" if trial.type == "float16" else "float32"
    arguments = ["benchmark", trial.model, f"--device={trial.device}", f"--precision={precision}", *_FLAGS]
    try:
        done = subprocess.run(
            [sys.executable, "-m", "delegate", *arguments], capture_output=True, timeout=seconds, check=False
        )
    except subprocess.TimeoutExpired:
        return replace(trial, outcome="failed", problem=f"no answer in {seconds:.0f} s") if is_required else trial
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        ending = [f"the process ended with signal {-done.returncode}"] if done.returncode < 0 else []
        return replace(trial, outcome="failed", problem="; ".join(ending + lines) or f"status {done.returncode}")
    # Some drivers print too.
    result = json.loads(next(line for line in done.stdout.splitlines() if line.startswith(b'{"model"')))
    return replace(trial, outcome="right", error=result["error"], milliseconds=result["inference"]["median"] / 1e3)
