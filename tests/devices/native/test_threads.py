"""The pool of worker threads, and how many of them a run takes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import delegate
from delegate.alignment import ALIGNMENT
from delegate.devices.interface import arena_header
from delegate.devices.native import backoff, cores, thread_choice
from tests.compiler.compiling import compiled, device_target, loaded
from tests.support.engines import assert_fully_delegated, assert_same, oracle, run, to_bytes
from tests.support.rewriting import Sketch, seeded_feed

on_linux_with_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or cores.usable_cores() < 2, reason="it counts threads in /proc"
)

COUNTING = """
import os, signal, sys
from pathlib import Path
import delegate
from tests.devices.native.test_threads import layers, started
from tests.support.engines import assert_same, run
from tests.support.rewriting import seeded_feed

def threads():
    return set(Path("/proc/self/task").iterdir())

feed, before = seeded_feed(layers()), threads()
expected = run(started(1), feed)
assert threads() == before
assert_same(run(inherited := started(2), feed), expected)
(worker,) = threads() - before
(blocked,) = (int(line.split()[1], 16) for line in (worker / "status").read_text().splitlines() if "SigBlk" in line)
assert all(blocked >> number - 1 & 1 for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1))
assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])

if (child := os.fork()) == 0:
    signal.alarm(100)
    before = threads()
    assert_same(run(inherited, feed), expected)
    assert_same(run(started(2), feed), expected)
    assert len(threads() - before) == 1
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
assert_same(run(inherited, feed), expected)
"""


def layers():
    add = Sketch()
    x = add.input(1, 28, 28, 32)
    for _ in range(4):
        x = add("RELU", add.layer("CONV_2D", x, 32, 3, 3, 32))
    return add.finish(x)


def started(threads):
    opencl = delegate.OpenCLDelegate(device="native", selection="all")
    content = to_bytes(layers())
    interpreter = delegate.Interpreter(model_content=content, num_threads=threads, experimental_delegates=[opencl])
    interpreter.allocate_tensors()
    assert_fully_delegated(opencl)
    return interpreter


@on_linux_with_two_cores
def test_one_thread_starts_no_worker_and_a_forked_child_starts_its_own():
    command, root = [sys.executable, "-c", COUNTING], Path(__file__).parents[3]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr


def test_more_callers_than_cores_all_get_their_own_answers():
    random, shape = np.random.default_rng(0), layers().inputs[0].shape
    feeds = [[[random.standard_normal(shape, np.float32)]] * 40 for _ in range(2 * cores.usable_cores() + 1)]
    with ThreadPoolExecutor(len(feeds)) as executor:
        results = list(executor.map(lambda it, own: run(it, *own), [started(None) for _ in feeds], feeds))
    for found, own in zip(results, feeds, strict=True):
        assert_same(found[:1], run(oracle(to_bytes(layers())), own[0]))
        assert all(np.array_equal(each, found[0]) for each in found)


def test_a_run_is_right_when_no_worker_comes(monkeypatch):
    monkeypatch.setattr(backoff.Backoff, "allowed", lambda self, workers: 0)
    feed = seeded_feed(layers())
    assert_same(run(started(None), feed), run(oracle(to_bytes(layers())), feed))


def test_one_thread_gives_the_bits_that_several_do(monkeypatch):
    feed, interpreter = seeded_feed(layers()), started(None)
    (shared,) = run(interpreter, feed)
    monkeypatch.setattr(backoff.Backoff, "allowed", lambda self, workers: 0)
    (other,), (alone,) = run(interpreter, [-feed[0]]), run(interpreter, feed)
    assert np.array_equal(alone, shared) and not np.array_equal(other, shared)


def test_a_short_plan_runs_the_way_that_is_quicker_at_present(monkeypatch):
    now, runs, microseconds = [0.0], [], {"shared": 30, "alone": 35}
    monkeypatch.setattr(thread_choice.time, "perf_counter", lambda: now[0])

    def take(way):
        runs.append(way)
        now[0] += microseconds[way] * 1e-6

    def share_alone():
        runs.clear()
        for _ in range(6000):
            choice.run()
        assert len(runs) == 6000
        return runs[2000:].count("alone") / 4000

    choice = thread_choice.ThreadChoice(lambda: take("shared"), lambda: take("alone"))
    assert 0 < share_alone() < 0.01
    microseconds["shared"] = 60
    assert 0.99 < share_alone() < 1
    microseconds["shared"] = 5000
    assert share_alone() == 0


def test_a_worker_leaves_when_another_never_finishes_its_task():
    graph = layers()
    plan = compiled(graph, device_target(workers=2)).plan
    program, feed, outputs = loaded(plan), seeded_feed(graph), [np.zeros(graph.outputs[0].shape, np.float32)]
    header, arguments = arena_header(plan, feed, outputs, ()), program._arguments(plan.launches[0])
    second_cursor = 3 * ALIGNMENT
    for claimed in (0, 1):
        program._arena[: len(header)] = np.frombuffer(header, np.uint8)
        program._arena[second_cursor] = claimed
        assert program._library.entry(arguments, 0) == claimed


def test_a_second_stall_leaves_workers_out_for_a_while(monkeypatch):
    now, policy = [100.0], backoff.Backoff()
    monkeypatch.setattr(backoff.time, "monotonic", lambda: now[0])
    policy.note(8, has_stalled=True)
    assert policy.allowed(8) == 8
    policy.note(8, has_stalled=True)
    assert policy.allowed(8) == 6
    now[0] += 1.1
    assert policy.allowed(8) == 8
    for _ in range(3):
        policy.note(8, has_stalled=False)
    policy.note(8, has_stalled=True)
    assert policy.allowed(8) == 8


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 16),
        ("3:cpu,cpuacct:/docker/1", {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_the_default_heeds_affinity_and_quota(tmp_path, monkeypatch, membership, files, expected):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert cores.usable_cores() == expected
