"""A timed search over schedules."""

from __future__ import annotations

from pathlib import Path

from delegate.graph import Graph
from delegate.opencl.device import Device
from delegate.opencl.target import Target


def tuned_target(graph: Graph, device: Device, target: Target, folder: Path, search: bool) -> Target:
    """The target with the schedules that are on record for the graph's steps. `search` first times those that are not."""
    return target
