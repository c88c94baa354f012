"""Long use leaves memory flat. With FULL_LOAD=1: 100,000 invokes, 200 interpreters and 200 shapes."""

import gc
import os
from pathlib import Path

import pyopencl
import pytest

from delegate import recent
from delegate.devices.interface import Program
from delegate.devices.native import program as native_program
from tests.delegation.stress.models import PATHS, check, check_on_device, start

IS_FULL = bool(os.environ.get("FULL_LOAD"))
STATUS = Path("/proc/self/statm")

pytestmark = [pytest.mark.parametrize("path", PATHS), pytest.mark.skipif(not STATUS.exists(), reason="needs /proc")]


def resident_megabytes():
    gc.collect()
    return int(STATUS.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def programs():
    """Each owns its buffers on the device."""
    gc.collect()
    return sum(Program in type(x).__mro__ for x in gc.get_objects())


def growth(step, settling, count):
    """In megabytes, once caches have had `settling` steps to fill."""
    for turn in range(settling):
        step(turn)
    before = resident_megabytes()
    for turn in range(settling, settling + count):
        step(turn)
    print(f"{before:.1f} MB, and {(after := resident_megabytes()):.1f} MB after {count} steps")
    return after - before


def test_invokes(path):
    interpreter, opencl = start(path)
    check_on_device(interpreter, opencl)
    assert growth(lambda turn: interpreter.invoke(), 1000, 100_000 if IS_FULL else 5000) < 1
    check_on_device(interpreter, opencl, 2)


def test_interpreters_made_and_dropped(path):
    before = programs()
    assert growth(lambda turn: check_on_device(*start(path), turn), 10, 200 if IS_FULL else 20) < 4
    assert programs() <= before


def test_input_shapes(path, monkeypatch):
    monkeypatch.setattr(recent, "MOST_BYTES", 8 * 2**20)
    before, (interpreter, opencl) = programs(), start(path)

    def resize(turn):
        check_on_device(interpreter, opencl, turn, batch=300 - turn)

    if IS_FULL:
        assert growth(resize, 50, 200) < 16
    else:
        growth(resize, 0, 30)
    assert programs() - before <= 2 * 8 + 2


def test_a_failed_allocation_on_the_device_costs_one_warning(path, monkeypatch, caplog):
    def exhausted(*arguments, **keywords):
        raise pyopencl.MemoryError("clCreateBuffer failed: MEM_OBJECT_ALLOCATION_FAILURE")

    def refused(count):
        raise MemoryError("ALLOCATION_FAILURE")

    monkeypatch.setenv("DELEGATE_STRICT", "0")
    interpreter, opencl = start(path)
    check_on_device(interpreter, opencl)
    with monkeypatch.context() as patch:
        patch.setattr(native_program, "zeroed_pages", refused)
        patch.setattr(pyopencl, "Buffer", exhausted)
        for batch in (2, 3):
            check(interpreter, batch=batch)
    assert opencl.report().delegated_nodes == 0
    assert ["ALLOCATION_FAILURE" in message for message in caplog.messages] == [True]
    check_on_device(interpreter, opencl)
