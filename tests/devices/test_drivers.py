"""We are a guest in the user's process. Each test has a process of its own, since a driver is loaded only once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from delegate.devices import drivers
from delegate.devices.discovery import list_devices

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's structures")

GUEST = """
import ctypes, signal, subprocess, sys
import delegate
from delegate.devices.discovery import list_devices
from tests.support.engines import engine, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed

def handler(number):
    action = ctypes.create_string_buffer(256)
    ctypes.CDLL(None).sigaction(int(number), None, action)
    return action.raw[:8]

def process():
    variables = subprocess.run(["/usr/bin/env", "-0"], capture_output=True).stdout.split(b"\\0")
    return {*variables, *((number, handler(number)) for number in signal.valid_signals())}

def expect_no_change(stage):
    assert process() == before, (stage, process() ^ before)

signal.signal(signal.SIGTERM, print)
before, add = process(), Sketch()
graph = add.finish(add.convolve(add.input(1, 6, 6, 4)))
working = [device for device in list_devices()[:-1] if not device.problem]
expect_no_change("listed")
for device in working:
    for path in ("cpu-schedules", "gpu-schedules"):
        interpreter, opencl = engine(to_bytes(graph), path, device=device.index)
        expect_no_change(f"opened {device.name}")
        interpreter.allocate_tensors()
        expect_no_change(f"built on {device.name}")
        run(interpreter, seeded_feed(graph))
        interpreter.profile()
        expect_no_change(f"run on {device.name}")
        assert opencl.report().device == device.name

import pyopencl
assert working and not pyopencl._PYOPENCL_NO_CACHE and pyopencl.invoker.invoker_cache is not None
"""

WITHOUT_A_GPU = """
import sys
from tests.support.comparing import compare
from tests.support.rewriting import Sketch

add = Sketch()
report = compare(add.finish(add.convolve(add.input(1, 16, 16, 8))), "cpu-schedules", schedules="auto")
assert report.device.startswith("native CPU") and "pyopencl" not in sys.modules
"""

FORKING = """
import os, signal, sys
from delegate.delegation import builder
from delegate.devices import drivers
from delegate.devices.native.program import NativeProgram
from tests.cases import CASES
from tests.support.engines import assert_same, engine, oracle, run, to_bytes

options = {}
if sys.argv[1] == "auto":
    from tests.compiler.compiling import opencl_device
    from delegate.devices.opencl import platforms

    gpu, options = opencl_device(), {"schedules": "auto"}
    gpu.is_cpu = False
    platforms._kind, drivers.may_have_gpu = lambda found: "gpu", lambda: True
    platforms._rank = lambda found: found != gpu._device
    builder.microseconds = lambda program, *_: 2.0 if isinstance(program, NativeProgram) else 1.0

started = []
for op in ("ASSIGN_VARIABLE", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
    case = next(x for x in CASES if x.name.startswith(op))
    content, (first, second) = to_bytes(case.model()), case.feeds()
    (interpreter, opencl), reference = engine(content, "gpu-schedules", **options), oracle(content, case.resolver)
    assert_same(run(interpreter, first), run(reference, first))
    assert not opencl.report().device.startswith("native")
    started.append((interpreter, opencl, second, run(reference, second, second)))

def go_on(is_child):
    for interpreter, opencl, feed, expected in started:
        assert_same(run(interpreter, feed, feed), expected)
        assert opencl.report().device.startswith("native") == is_child

if (child := os.fork()) == 0:
    signal.alarm(100)
    go_on(is_child=True)
    fresh, opencl = engine(content, "gpu-schedules", **options)
    assert_same(run(fresh, first), run(oracle(content, case.resolver), first))
    assert opencl.report().device.startswith("native")
    del started, interpreter
    sys.exit()  # Unlike multiprocessing, this runs every destructor.
assert os.waitpid(child, 0)[1] == 0
go_on(is_child=False)
"""


def python(script, *arguments, **variables):
    """What it wrote to standard error."""
    command, root = [sys.executable, "-c", script, *arguments], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_signal_handlers_the_environment_and_pyopencl_s_cache_are_as_we_found_them(tmp_path):
    python(GUEST, XDG_CACHE_HOME=str(tmp_path))


def test_a_driver_that_ends_its_process_is_listed_as_failing(monkeypatch):
    monkeypatch.setattr("delegate.devices.opencl.platforms._PROBING", "import os; os.kill(os.getpid(), 9)")
    *from_drivers, native = list_devices()
    assert ({device.problem for device in from_drivers}, native.problem) == ({"its process ended with status -9"}, None)


def test_a_variable_that_a_driver_sets_in_c_is_undone_and_the_user_s_is_not(monkeypatch):
    monkeypatch.setenv("TEST_CHANGED", "before")
    with drivers.environment_kept():
        os.putenv("TEST_ADDED", "1")
        os.putenv("TEST_CHANGED", "after")
        monkeypatch.setenv("TEST_USERS", "kept")
    assert [drivers.c_environment().get(f"TEST_{x}") for x in ("ADDED", "CHANGED", "USERS")] == [None, "before", "kept"]


def test_pyopencl_is_not_imported_where_no_gpu_driver_is_installed(tmp_path):
    (tmp_path / "pocl.icd").write_text("libpocl.so.2\n")
    python(WITHOUT_A_GPU, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")


@pytest.mark.parametrize(
    ("name", "library", "is_gpu"),
    [
        ("", "libnvidia-opencl.so.1", True),
        ("", "/opt/pocl-and-others/libmali.so", True),
        ("", "/usr/lib/libpocl.so.2", False),
        ("driver.icd", "libnvidia-opencl.so.1", True),
        ("driver.icd", "libpocl.so.2", False),
    ],
)
def test_the_loader_s_lists_tell_whether_there_may_be_a_gpu(tmp_path, monkeypatch, name, library, is_gpu):
    (tmp_path / "driver.icd").write_text(f"{library}\n")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path / name))
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    assert drivers.may_have_gpu() == is_gpu


@pytest.mark.parametrize("how", ["named", "auto"])
def test_a_forked_child_moves_to_the_cpu_with_its_state_and_one_warning(how):
    errors = python(FORKING, how)
    assert errors.count("drivers do not survive") == 1
    assert "Exception ignored" not in errors
