import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from delegate.delegation.caching import fingerprints
from delegate.delegation.selection import cost_model
from delegate.devices.interface import Calibration

# Seeded, so that a failure repeats. Kernel builds make the time of an example meaningless.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--discrete-memory", action="store_true", help="treat OpenCL devices as having their own memory")


def pytest_configure(config):
    """All caches, ours and the drivers', go to one folder for the run. Name one in TEST_CACHE_HOME to keep them."""
    if "TEST_CACHE_HOME" not in os.environ:
        folder = tempfile.TemporaryDirectory(prefix="delegate-tests-")
        config.add_cleanup(folder.cleanup)
        os.environ["TEST_CACHE_HOME"] = folder.name
    os.environ["XDG_CACHE_HOME"] = os.environ["TEST_CACHE_HOME"]
    # A fault of the compiler must fail a test, in child processes too, and not hide behind a fallback.
    os.environ["DELEGATE_STRICT"] = "1"


@pytest.fixture(autouse=True)
def _discrete_memory(request, monkeypatch):
    """Software devices all share the host's memory, so nothing else takes a graphics card's way of transfer."""
    if request.config.getoption("--discrete-memory"):
        monkeypatch.setattr("pyopencl.Device.host_unified_memory", False)


@pytest.fixture(autouse=True)
def _own_plans(monkeypatch):
    """Tests patch the compiler, so they share binaries but no plans."""
    monkeypatch.setattr(fingerprints, "GENERATOR", os.urandom(32))


@pytest.fixture(autouse=True)
def _stated_calibration(monkeypatch):
    """What `selection="auto"` picks on a driver must not depend on how busy the machine is."""
    monkeypatch.setattr(cost_model, "calibrated", lambda *_: Calibration(6, 0.1, 1e-5, 1e-5, 0, 0.8, 1e-5, 1e-5))
