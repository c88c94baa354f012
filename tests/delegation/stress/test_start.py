"""Starting with a cold cache, or with nowhere to keep one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
def test_the_device_works_where_no_cache_can_be_written(tmp_path, path):
    (file := tmp_path / "file").touch()
    script = f"from tests.delegation.stress.models import *; check_on_device(*start({path!r}))"
    # PoCL cannot work without a folder.
    places = {"HOME": str(file), "XDG_CACHE_HOME": str(file / "cache"), "POCL_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], env=os.environ | places, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
