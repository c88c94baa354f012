"""Stacks of layers that run band by band, and the tasks and the scheduler that run them."""

import tracemalloc
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from delegate.compiler import target as targets
from delegate.compiler.lowering import pixel_packing
from delegate.compiler.program.cpu import depth_first, footprints, task_table, tasks
from tests.compiler.compiling import CPU, checked, compiled, device_target, execute
from tests.compiler.networks import Layers, networks
from tests.compiler.replaying import replay
from tests.support.rewriting import seeded_feed

WORKERS, CACHES = st.integers(1, 5), st.sampled_from([2048, 8192, 32768])


@pytest.fixture(autouse=True, scope="module")
def small_layers_count_as_large():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(depth_first, "_SMALLEST", 0)
        patch.setattr(depth_first, "_BARRIER_CYCLES", 10**7)
        patch.setattr(task_table, "_WAKING", 0)
        patch.setattr(tasks, "_LEAST_SHARE", 1)
        patch.setattr(tasks, "_LEAST_TASK", 500)
        patch.setattr(tasks, "_BANDED_BYTES", 4096)
        patch.setattr(pixel_packing, "LEAST_WORK", 0)
        patch.setitem(targets._LEAST_WINOGRAD_WORK, "cpu", 0)
        yield


def has_windows(found):
    return any(wave.scratch.size for wave in found.program.waves)


def moves(found):
    """The calls that carry the end of one band to the front of its window."""
    return [
        call for wave in found.program.waves for task in wave.tasks for call in task.calls if call.job not in wave.jobs
    ]


def bottleneck():
    add = Layers()
    x = add.input(1, 45, 11, 8)
    return add.finish(add("ADD", x, add.convolve(add.depthwise(add.convolve(x, 24, (1, 1))), 8, (1, 1))))


@settings(max_examples=60)
@given(networks(), WORKERS, CACHES, st.sampled_from([4, 8, 16]), st.booleans(), st.sampled_from([2048, 7]))
def test_every_byte_read_was_written_earlier(example, workers, cache_bytes, lanes, shares_memory, cuts):
    target = replace(CPU, workers=workers, cache_bytes=cache_bytes, lanes=lanes, shares_memory=shares_memory)
    with mock.patch.object(footprints, "MOST_CUTS", cuts):
        found = compiled(example.graph, target)
    replay(found)
    assume(has_windows(found))


@settings(max_examples=6)
@given(networks(), WORKERS, CACHES)
def test_stacks_match(example, workers, cache_bytes):
    target = device_target(workers=workers, cache_bytes=cache_bytes)
    assume(has_windows(compiled(example.graph, target)))
    checked(example.graph, target)


def test_a_window_slides_and_the_wide_image_never_exists():
    found = checked(bottleneck(), device_target(workers=2, cache_bytes=8192))
    (wave,) = found.program.waves
    assert moves(found)
    assert wave.scratch.size < 45 * 11 * 24 * 4


def test_the_replay_notices_a_missing_move():
    found = compiled(bottleneck(), replace(CPU, cache_bytes=8192))
    replay(found)
    calls, lost = found.program.waves[0].tasks[0].calls, moves(found)[0]
    calls[:] = [call for call in calls if call is not lost]
    with pytest.raises(AssertionError):
        replay(found)


@pytest.mark.parametrize("stacks", [False, True])
def test_more_workers_than_cores(stacks, monkeypatch):
    monkeypatch.setattr(depth_first, "_SMALLEST", 0 if stacks else 2**40)
    add, workers = Layers(), device_target().workers + 3
    graph = add.finish(add.depthwise(add.depthwise(add.depthwise(add.input(1, 16 * workers, 9, 16)))))
    found = checked(graph, device_target(workers=workers, cache_bytes=8192))
    assert (found.plan.launches[0].groups, has_windows(found)) == (workers, stacks)
    feed = seeded_feed(graph)
    first, *others = execute(graph, found.plan, *[feed] * 20)
    assert all(np.array_equal(first, other) for other in others)


def test_waves_can_be_launched_one_by_one():
    """As they are on a CPU device with memory of its own, and for a profile."""
    graph, target = bottleneck(), device_target(workers=16, shares_memory=False)
    found = checked(graph, target)
    assert len(found.plan.launches) == len(found.program.waves) > 1


def long_cumsum(side):
    add = Layers()
    return add.finish(add("CUMSUM", add.input(side * side * 4), 0))


def residual_block(side):
    add = Layers()
    x = add.input(1, side, side, 16)
    return add.finish(add("ADD", x, add.convolve(add.depthwise(add.convolve(x, 32, (1, 1))), 16)))


@pytest.mark.parametrize("model", [long_cumsum, residual_block])
def test_the_memory_to_compile_does_not_grow_with_the_tensors(model):
    tracemalloc.start()
    try:
        compiled(model(2048), CPU)
        assert tracemalloc.get_traced_memory()[1] < 64 * 2**20
    finally:
        tracemalloc.stop()
