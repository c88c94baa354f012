"""Each family of GPU kernels in Oclgrind, a simulator that reports data races and invalid accesses."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from delegate.compiler.kernels.gpu import staging
from delegate.compiler.program.gpu import launches
from tests.compiler.gpu import models
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.support.comparing import compare


@pytest.fixture
def simulate(tmp_path):
    """Runs a function of this module in a process whose only driver is Oclgrind, and returns Oclgrind's complaints."""
    program = shutil.which("oclgrind")
    driver = program and next(Path(program).resolve().parents[1].glob("lib*/**/liboclgrind-rt-icd.so"), None)
    if not driver:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Oclgrind is not installed")
    (tmp_path / "oclgrind.icd").write_text(str(driver))
    log = tmp_path / "log"
    settings = {"OCL_ICD_VENDORS": tmp_path, "XDG_CACHE_HOME": tmp_path, "OCLGRIND_LOG": log}
    settings |= {"OCLGRIND_DATA_RACES": 1, "OCLGRIND_MAX_ERRORS": 20, "OCLGRIND_LOCAL_MEM_SIZE": 65536}
    # The optimizer and the inliner make LLVM intrinsics that Oclgrind does not know, and might drop a stray load.
    settings |= {"OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable -Dalways_inline="}
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    environment.pop("OCL_ICD_FILENAMES", None)

    def run(function):
        code = (
            f"import pytest, tests.compiler.gpu.test_oclgrind as tests; tests.{function.__name__}(pytest.MonkeyPatch())"
        )
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[3], env=environment, capture_output=True, text=True
        )
        return done, log.read_text() if log.exists() else ""

    return run


def every_family(monkeypatch):
    graphs = [models.block(), models.block(np.int8), models.matmul(), models.attention(), models.norm(40, 70)]
    graphs += [models.products([(4, 1536, 4)]), models.separable(side=5), models.separable(np.int8, side=5)]
    graphs += [models.bottleneck(side=3)]
    for target in TARGETS.values():
        # With cheap launches, even a short sum is split.
        pose_as(monkeypatch, replace(target, launch_rounds=8))
        for graph in [*graphs, models.products([(5, 300, 9)] * 2)]:
            assert "Oclgrind" in compare(graph, "gpu-schedules").device


def without_barriers(monkeypatch):
    pose_as(monkeypatch, TARGETS["nvidia"])
    monkeypatch.setattr(staging, "BARRIER", "")
    monkeypatch.setattr(launches, "_BETWEEN_JOBS", "")
    compare(models.attention(), "gpu-schedules")


def test_no_kernel_races_or_strays(simulate):
    done, complaints = simulate(every_family)
    assert not complaints, complaints
    assert done.returncode == 0, done.stderr


def test_the_simulator_sees_a_missing_barrier(simulate):
    done, complaints = simulate(without_barriers)
    assert "data race" in complaints, done.stderr
