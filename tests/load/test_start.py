"""Starting with a cold cache, or with nowhere to keep one."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from delegate.cache import Cache
from delegate.devices.opencl import find_device, probes


def test_each_instruction_is_probed_once_by_threads_that_start_together(tmp_path, monkeypatch):
    commands, index, cache = [], find_device().index, Cache(tmp_path)

    def child(command, **keywords):
        commands.append(tuple(command))
        time.sleep(0.01)  # Lets the other threads in.
        return subprocess.CompletedProcess(command, 0, "begun fails")

    monkeypatch.setattr(subprocess, "run", child)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: probes.working_instructions(index, "cpu", 8, cache), range(8)))
    assert len(commands) == len(set(commands)) > 0


def test_the_device_works_where_no_cache_can_be_written(tmp_path):
    (file := tmp_path / "file").touch()
    script = "from tests.load.models import *; check_on_device(*start('gpu-schedules'))"
    # PoCL cannot work without a folder.
    places = {"HOME": str(file), "XDG_CACHE_HOME": str(file / "cache"), "POCL_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | places, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
