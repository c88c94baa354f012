"""The compiler runs in child processes, so whatever happens to it is an ordinary error."""

import sys

import pytest

from delegate.devices.native import toolchain
from delegate.errors import DeviceError
from tests.support.comparing import compare
from tests.support.rewriting import Sketch

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="a shell script stands in for the compiler")


@pytest.fixture
def crashing(tmp_path, monkeypatch):
    (program := tmp_path / "compiler").write_text("#!/bin/sh\nkill -SEGV $$\n")
    program.chmod(0o755)
    monkeypatch.setattr(toolchain, "zig_path", lambda: program)
    add = Sketch()
    return add.finish(add.convolve(add.input(1, 6, 6, 4)))


def test_a_crash_is_an_error_under_strict(crashing, tmp_path):
    with pytest.raises(DeviceError, match="the compiler failed: its exit status was -11"):
        compare(crashing, "cpu-schedules", device="native", cache_dir=tmp_path)


def test_after_a_crash_the_answer_is_still_right(crashing, tmp_path, caplog):
    report = compare(crashing, "cpu-schedules", device="native", cache_dir=tmp_path, strict=False)
    (warning,) = caplog.messages
    assert "the compiler failed" in warning
    assert not str(report.device).startswith("native") or report.delegated_nodes == 0
