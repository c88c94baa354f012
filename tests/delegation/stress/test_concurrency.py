"""Threads and processes on the device, in our interpreter and in a host."""

import multiprocessing
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.delegation.stress.models import PATHS, WIDTH, check_on_device, start

pytestmark = pytest.mark.parametrize("path", PATHS)

FORKING = """
import os, signal, sys, threading
from tests.delegation.stress.models import check_on_device, start

path = sys.argv[1]
inherited, busy, done = start(path), start(path), threading.Event()
check_on_device(*inherited)
check_on_device(*busy)

def keep_busy():
    while not done.is_set():
        busy[0].invoke()

(thread := threading.Thread(target=keep_busy)).start()
if (child := os.fork()) == 0:
    signal.alarm(60)
    # LiteRT refuses to touch an interpreter that a thread of the parent was running.
    for interpreter, opencl in (inherited, start(path), inherited if path == "host" else busy):
        check_on_device(interpreter, opencl, 1)
        print(opencl.report().device)
    del inherited
    sys.exit()  # Unlike multiprocessing, this runs every destructor.
done.set()
thread.join()
assert os.waitpid(child, 0)[1] == 0
check_on_device(*inherited)
"""


def work(path, number):
    interpreter, opencl = start(path)
    for turn in range(25):
        check_on_device(interpreter, opencl, 100 * number + turn, batch=1 + turn % 2)


def test_eight_threads_with_an_interpreter_each(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [path] * 8, range(8)))


def test_two_threads_that_invoke_one_interpreter(path):
    interpreter, opencl = start(path)
    check_on_device(interpreter, opencl)

    def invoke(_):
        for _ in range(300):
            interpreter.set_tensor(0, np.ones((1, WIDTH), np.float32))
            try:
                interpreter.invoke()
            except RuntimeError as error:
                # A host takes the other thread's call for a view of its memory, and refuses.
                assert path == "host" and "reference to internal data" in str(error)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(invoke, range(2)))
    check_on_device(interpreter, opencl, 2)


def test_a_pool_of_spawned_processes(path):
    work(path, 0)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(work, [path] * 2, range(2), timeout=200))


def test_a_forked_child_runs_inherited_and_new_interpreters_on_the_cpu(path):
    command = [sys.executable, "-c", FORKING, path]
    done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("native CPU") == 3
    assert done.stderr.count("drivers do not survive") == (path == "gpu-schedules")
    assert "Exception ignored" not in done.stderr
