"""The schedules of three kinds of GPU, run on the device at hand against LiteRT.

With ALL_SCHEDULES set, every schedule that the tuner could pick for the layers is run, not only the default.
"""

import math
import os
from dataclasses import replace

import numpy as np
import pytest

from delegate import tools
from delegate.compiler.ir.steps import Contraction
from delegate.compiler.kernels.gpu import gemm
from delegate.compiler.kernels.gpu.gemm_schedules import Schedule
from delegate.compiler.pipeline import backend_for, lower_and_fuse
from delegate.delegation.caching import fingerprints
from delegate.passes import infer_shapes, optimize
from tests.compiler.compiling import checked, compiled
from tests.compiler.gpu import models
from tests.compiler.gpu.targets import TARGETS, pose_as
from tests.support.comparing import compare
from tests.support.engines import DEVICE_PATHS

LAYERS = {"large": (32 * 784, 512, 128), "deep": (49, 2048, 512)}
"""Two of ResNet-50's products, at batch 32 and at batch 1."""


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    pose_as(monkeypatch, TARGETS[request.param])
    return TARGETS[request.param]


def steps_of(graph, target):
    infer_shapes(graph)
    return lower_and_fuse(graph, target).steps


def schedules_of(layer, target):
    (step,) = (step for step in steps_of(models.products([layer]), target) if isinstance(step.core, Contraction))
    return [Schedule(*choice) for choice in backend_for(target).kernel(step).candidates()]


def edges(schedule):
    """One short of the tile's edge, on it and one past it, along each axis. Fewer than 4 rows make no contraction."""
    height, depth, width = max(schedule.height, 8), schedule.words or 4 * schedule.team, 4 * max(schedule.width, 2)
    return [(height - 1, 4 * depth + 1, width + 1), (height, 4 * depth, width), (height + 1, 4 * depth - 4, width - 1)]


@pytest.mark.parametrize(("layer", "dtype"), [("large", np.float32), ("deep", np.float32), ("deep", np.int8)])
def test_a_layers_schedule_is_right_around_every_edge_of_its_tile(target, layer, dtype, monkeypatch):
    for schedule in schedules_of(LAYERS[layer], target)[: 8 if os.environ.get("ALL_SCHEDULES") else 1]:
        asked = []
        # Two schedules may have the same edges, and the second must not get the plan of the first from the cache.
        monkeypatch.setattr(fingerprints, "GENERATOR", os.urandom(32))
        monkeypatch.setattr(gemm, "ranked", lambda *_, x=schedule, asked=asked: asked.append(x) or [x])
        compare(models.products(edges(schedule), dtype), "gpu-schedules")
        assert len(asked) == 3


@pytest.mark.parametrize("model", [models.block, models.matmul])
def test_layers_are_right_under_their_own_schedules(target, model):
    compare(model(), "gpu-schedules")


@pytest.mark.parametrize(
    "graph",
    [
        models.softmax(70, 127),
        models.softmax(3, 40, 129),
        models.softmax(1, 1001),
        models.softmax(33, 33, 3),
        models.norm(130, 384),
        models.norm(6, 9, 9, 5, axes=(1, 2)),
    ],
    ids=lambda graph: "x".join(map(str, graph.inputs[0].shape)),
)
def test_a_softmax_or_a_norm_is_one_launch(graph, monkeypatch):
    pose_as(monkeypatch, TARGETS["nvidia"])
    assert compare(graph, "gpu-schedules").kernels == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_few_long_sums_are_cut_across_work_groups(target, dtype, monkeypatch):
    pose_as(monkeypatch, target := replace(target, launch_rounds=8))
    sizes = [(1, 16384, 2), (5, 2310, 9)]
    for size in sizes:
        first, *_, last = (step for step in steps_of(models.products([size], dtype), target) if step.core)
        assert math.prod(first.shape) // math.prod(last.shape) == last.depth > 1
        assert first.depth * last.depth == size[1]
    compare(models.products(sizes, dtype), "gpu-schedules")


def test_a_sum_stays_whole_where_a_launch_costs_more_than_cutting_it_saves():
    assert [step.depth for step in steps_of(models.products([(5, 2310, 9)]), TARGETS["mali"])] == [2310]


@pytest.mark.parametrize("size", [(1, 1280, 1000), (5, 300, 9), (5, 2311, 9)], ids=["many", "short", "prime"])
def test_other_sums_stay_whole(target, size):
    assert [step.depth for step in steps_of(models.products([size]), target)] == [size[1]]


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(("channels", "stride"), [(16, 1), (11, 2)])
def test_a_small_depthwise_convolution_joins_its_pointwise_neighbour(target, dtype, channels, stride):
    assert compare(models.separable(dtype, channels=channels, stride=stride), "gpu-schedules").kernels == 1


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("name", ["integrated", "nvidia"])
@pytest.mark.parametrize(
    "schedule",
    [Schedule(4, 2, 32, 4, 1, 8), Schedule(4, 2, 8, 4, 4, 8), Schedule(2, 1, 4, 2, 16, 16)],
    ids=["alone", "more sums than members", "more members than sums"],
)
def test_sums_over_several_stages_are_right_however_they_are_shared(name, schedule, dtype, monkeypatch):
    pose_as(monkeypatch, replace(TARGETS[name], launch_rounds=10**4))
    monkeypatch.setattr(fingerprints, "GENERATOR", os.urandom(32))
    monkeypatch.setattr(gemm, "ranked", lambda *_: [schedule])
    assert compare(models.separable(dtype, side=14, channels=108, columns=37), "gpu-schedules").kernels == 1
    compare(models.products([(131, 108, 37)], dtype), "gpu-schedules")


def test_a_depthwise_convolution_that_many_tiles_would_repeat_stays_apart(target):
    assert [step.depth for step in steps_of(models.separable(side=58, channels=512, columns=1024), target)] == [9, 512]


@pytest.mark.parametrize(
    "graph",
    [models.attention(), models.attention(1, 4, 8, 4), models.chained_products(crossing=True)],
    ids=["ragged", "one head", "crossing"],
)
def test_small_attention_is_one_launch(target, graph):
    assert compare(graph, "gpu-schedules").kernels == 1


def test_integer_products_share_a_launch_after_the_one_that_centres_their_factors(target):
    assert compare(models.chained_products(np.int8), "gpu-schedules").kernels == 2


@pytest.mark.parametrize(("name", "batch", "launches"), [("nvidia", 1, 1), ("nvidia", 32, 3), ("mali", 1, 3)])
def test_berts_attention_is_fused_only_where_launches_outweigh_tiles(name, batch, launches):
    graph = models.attention(12 * batch, 128, 128, 31)
    infer_shapes(graph)
    assert len(compiled(graph, TARGETS[name]).plan.launches) == launches


def test_equal_independent_layers_share_a_launch(target):
    assert compare(models.products([(9, 40, 12)] * 3), "gpu-schedules").kernels == 1


def test_steps_whose_rows_depend_on_one_another_get_a_launch_each(monkeypatch):
    pose_as(monkeypatch, TARGETS["nvidia"])
    assert compare(models.crossing(200), "gpu-schedules").kernels == 2


@pytest.mark.parametrize("name", TARGETS)
def test_schedules_keep_within_a_devices_limits_however_far_they_shrink(name):
    target = replace(TARGETS[name], local_bytes=16 * 1024)
    while target:
        for schedule in schedules_of(LAYERS["deep"], target):
            assert schedule.items <= target.group_size
            assert 4 * schedule.words * (schedule.pitch + 4 * schedule.width) <= target.local_bytes
            assert bool(schedule.words) == target.has_local_memory
        target = target.smaller()


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_products_that_go_row_by_row_share_a_launch(target, dtype):
    found = checked(models.bottleneck(dtype), target)
    assert [launch.ops.count("CONV_2D") for launch in found.plan.launches if "gemm" in launch.name] == [2]


@pytest.mark.parametrize("graph", [models.bottleneck(taps=3), models.squared()], ids=["window", "square"])
def test_a_product_that_needs_other_rows_gets_its_own_launch(target, graph):
    launches = checked(graph, target).plan.launches
    assert sum(launch.name.startswith("gemm") for launch in launches) == 2


@pytest.mark.parametrize("path", DEVICE_PATHS)
def test_a_matrix_times_itself(path):
    compare(models.squared(), path)


@pytest.mark.parametrize(("name", "most"), [("nvidia", 28), ("mali", 42)])
def test_mobilenet_v2_takes_few_launches(name, most):
    graph = tools.load("mobilenet_v2").model.subgraphs[0]
    optimize(graph)
    assert len(compiled(graph, TARGETS[name]).plan.launches) <= most
