"""Threads that start together on a cold cache."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from delegate.opencl.cache import Cache
from delegate.opencl.device import find_device, probes


def test_each_instruction_is_probed_once(tmp_path, monkeypatch):
    commands, index, cache = [], find_device().index, Cache(tmp_path)

    def child(command, **keywords):
        commands.append(tuple(command))
        time.sleep(0.01)  # Lets the other threads in.
        return subprocess.CompletedProcess(command, 0, "begun fails")

    monkeypatch.setattr(subprocess, "run", child)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: probes.working_instructions(index, "cpu", 8, cache), range(8)))
    assert len(commands) == len(set(commands)) > 0
