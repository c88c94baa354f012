"""Timing a partition on a GPU and on the CPU device, and remembering the result."""

from __future__ import annotations

import json

from delegate.cache import Cache, key_of
from delegate.delegation.report_builder import Race
from delegate.delegation.trial_data import TrialData, least_microseconds
from delegate.devices.drivers import gpu_setup
from delegate.devices.interface import Program
from delegate.graph import Graph


def microseconds(program: Program, graph: Graph, states: int) -> float:
    """For one run, with the copying of its inputs and outputs."""
    return least_microseconds(program.bind_trial(*TrialData.noise(graph, states)))


class RaceRecord:
    """Filed under what is installed rather than under the GPU's name, so that it can be found with no driver loaded."""

    def __init__(self, cache: Cache, cpu_plan: str | None) -> None:
        """`cpu_plan` is the key of the partition's plan for the CPU. With none, nothing is remembered."""
        self._cache, self._key = cache, cpu_plan and key_of("race", cpu_plan, gpu_setup())

    def find(self) -> Race | None:
        record = self._cache.get(self._key) if self._key else None
        return None if record is None else Race(*json.loads(bytes(record)))

    def keep(self, race: Race) -> Race:
        if self._key:
            self._cache.put(self._key, json.dumps(race).encode())
        return race
