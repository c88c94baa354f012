"""How many threads this process can keep busy."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Those that its affinity allows, or fewer if a cgroup's quota would throttle them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min([cores, *map(math.floor, _quotas())]))


def _quotas() -> Iterator[float]:
    """In cores. Every group above the process's own limits it too, and a container sees its own group as the root."""
    for folder in _groups():
        with contextlib.suppress(OSError, ValueError):  # Having no limit is written as "max".
            quota, period = map(int, (folder / "cpu.max").read_text().split())
            yield quota / period
        with contextlib.suppress(OSError, ValueError):
            if (quota := int((folder / "cpu.cfs_quota_us").read_text())) > 0:
                yield quota / int((folder / "cpu.cfs_period_us").read_text())


def _groups() -> Iterator[Path]:
    """The folders of the process's cgroup and of those above it, in version 2 and in version 1."""
    with contextlib.suppress(OSError, ValueError):
        for _, controllers, path in (line.split(":", 2) for line in _MEMBERSHIP.read_text().splitlines()):
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (_CGROUPS / controllers / each for each in (group, *group.parents))
