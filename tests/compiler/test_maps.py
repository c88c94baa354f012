"""Maps and reductions: pixels that share a vector, gathers that are moved, and the compiler's own exp and tanh."""

import re
from dataclasses import replace

import numpy as np
import pytest

from delegate.compiler.pipeline import backend_for
from delegate.graph import TensorType
from tests.compiler.compiling import checked, compiled, device_target, execute
from tests.compiler.networks import Layers
from tests.compiler.replaying import replay


def scaled(add, x):
    return add("ADD", add("MUL", x, add.constant(3)), add.constant(3))


def pooled(add, x):
    return add("AVERAGE_POOL_2D", x, filter_height=3, filter_width=3)


@pytest.mark.parametrize(
    ("layer", "dtype", "width", "family"),
    [
        (scaled, np.float32, 32, "cpu"),
        (scaled, np.int8, 13, "cpu"),
        (Layers.depthwise, np.float32, 22, "cpu"),
        (Layers.depthwise, np.int8, 32, "cpu"),
        (Layers.depthwise, np.float32, 12, "gpu"),
        (pooled, np.float32, 16, "cpu"),
    ],
)
def test_several_pixels_of_few_channels_share_a_vector(layer, dtype, width, family):
    add, target = Layers(dtype), device_target(family)
    found = checked(add.finish(layer(add, add.input(2, 5, width, 3))), target)
    assert backend_for(target).kernel(found.steps[-1]).step.shape[-1] in range(6, 3 * width + 1, 3)


@pytest.mark.parametrize("reshaped", [False, True])
def test_a_gather_keeps_its_whole_table(reshaped):
    """Its view lists only the first entry, so that must not be what is written out when the step changes shape."""
    add = Layers()
    index = add.builder.input((), TensorType.INT32)
    x = add("GATHER", add.constant(16, 5, 3), index, axis=1)
    graph = add.finish(add("ADD", add("RESHAPE", x, [3, 16]), add.input(3, 16)) if reshaped else x)
    checked(graph, device_target(), [np.array(4, np.int32), *[np.ones((3, 16), np.float32)] * reshaped])


@pytest.mark.parametrize("changes", [{}, {"instructions": ()}], ids=["own", "plain"])
@pytest.mark.parametrize("lanes", [4, 16])
def test_exp_tanh_and_logistic_over_all_floats(lanes, changes):
    every_size = np.arange(0, 2**32, 2**15 + 1).astype(np.uint32).view(np.float32)
    edges = np.float32([np.inf, -np.inf, np.nan, 0, 88.72283, 88.72284, -86.9, 3.4028235e38, -3.4028235e38])
    # The floats on both sides of the least and of the greatest normal result.
    ends = (np.float32([[-87.33654], [88.72283]]).view(np.int32) + np.arange(-50, 50, dtype=np.int32)).view(np.float32)
    x = np.concatenate([every_size, edges, ends.ravel(), np.linspace(-90, 90, 50_001, dtype=np.float32)])
    add = Layers()
    fed = add.input(len(x))
    graph = add.finish(add("EXP", fed), add("TANH", fed), add("LOGISTIC", fed))
    plan = compiled(graph, replace(device_target(lanes=lanes), **changes)).plan
    for name in ("exponential", "hyperbolic_tangent", "power_of_two"):
        assert re.search(rf"= {name}\d+\(", plan.source)
    exp, tanh, logistic = execute(graph, plan, [x])
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        exact, exact_logistic = np.exp(wide).astype(np.float32), 1 / (1 + np.exp(-wide))
    is_subnormal = exact < np.finfo(np.float32).tiny
    np.testing.assert_allclose(exp[~is_subnormal], exact[~is_subnormal], rtol=4e-7)
    assert (exp[is_subnormal] < np.finfo(np.float32).tiny).all()
    assert (exp[x == 0] == 1).all()
    assert (exp[x < 0] <= 1).all()
    np.testing.assert_allclose(tanh, np.tanh(wide).astype(np.float32), rtol=4e-7)
    assert np.nanmax(np.abs(tanh)) == 1
    # As if the input were off by its last place.
    allowed = (3e-7 + 1e-7 * np.clip(-wide, 0, 90)) * exact_logistic + np.finfo(np.float32).tiny
    np.testing.assert_array_equal(np.abs(logistic - exact_logistic) <= allowed, ~np.isnan(x))
    assert np.isnan(logistic[np.isnan(x)]).all()
    assert [set(logistic[where]) for where in (x < -89, x == 0, x > 18)] == [{0}, {0.5}, {1}]


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize(
    ("lanes", "shape", "order"),
    [(4, (9, 2, 21), [2, 1, 0]), (8, (3, 17, 8), [0, 2, 1]), (8, (5, 7), [1, 0]), (16, (33, 2, 16), [1, 2, 0])],
)
def test_a_transposing_map_loads_squares(dtype, lanes, shape, order):
    add = Layers(dtype)
    moved = add("TRANSPOSE", add("REVERSE_V2", add.input(*shape), [0]), order)
    graph = add.finish(add("ADD", add.input(*moved.shape), moved) if add.is_float else moved)
    found = checked(graph, device_target(lanes=lanes))
    assert "shufflevector" in found.plan.source
    replay(found)


@pytest.mark.parametrize("shape", [(70, 3), (3, 70), (40, 40)])
def test_shorts_in_vectors_of_twice_the_lanes(shape):
    add = Layers()
    x, y = (add.builder.input(shape, TensorType.INT16) for _ in range(2))
    larger = add("MAXIMUM", x, y)
    checked(add.finish(larger, add("TRANSPOSE", add("MINIMUM", x, y), np.int32([1, 0]))), device_target())


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("name", ["SUM", "REDUCE_MAX", "ARG_MAX"])
@pytest.mark.parametrize("length", [64, 101])
def test_short_sums_are_finished_as_one_vector(length, name, lanes):
    add = Layers()
    result = TensorType.INT32 if name == "ARG_MAX" else None
    graph = add.finish(add(name, add.input(3, 37, length), np.int32([2]), type=result))
    assert "swapped" in checked(graph, device_target(lanes=lanes)).plan.source
