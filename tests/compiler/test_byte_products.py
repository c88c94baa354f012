"""Products of bytes stay exact on x86 without VNNI, whose instruction saturates each sum of two, and under Winograd."""

from dataclasses import replace

import numpy as np
import pytest

from delegate.compiler.instructions import DOT_PAIRS
from delegate.ops import Padding
from delegate.ops.nn.convolution import Conv2D, FullyConnected
from tests.compiler.compiling import checked, processor_target
from tests.support.case import stored
from tests.support.weights import hybrid_case, int8, integer_case

WEIGHTS = {
    "uniform": lambda random, shape: random.integers(-127, 128, shape),
    "extreme": lambda random, shape: random.choice([-127, 127], shape),
    "lowest": lambda random, shape: np.full(shape, -128),
    "highest": lambda random, shape: np.full(shape, 127),
    "at the limit": lambda random, shape: random.choice([-128, -65, -64, -1, 0, 1, 64, 65, 127], shape),
    "trained": lambda random, shape: np.clip(random.normal(0, 35, shape), -127, 127),
}


@pytest.fixture
def target():
    return processor_target("x86-64-v3")


def checked_at_extremes(case, target):
    (graph,) = case.model().subgraphs
    (x,) = case.feeds()[0]
    extremes = np.where(x > np.median(x), x.max(), x.min()), np.full_like(x, x.max()), np.full_like(x, x.min())
    return checked(graph, target, [x], *([each] for each in extremes))


def assert_exact_on_pairs(case, target):
    assert DOT_PAIRS in checked_at_extremes(case, target).plan.source


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("rows", "depth", "columns"), [(16, 64, 16), (23, 131, 41), (40, 66, 24)])
def test_any_weights(kind, rows, depth, columns, target):
    weights = int8(columns, depth, values=WEIGHTS[kind](np.random.default_rng(0), (columns, depth)))
    gain = 0.1 if kind in ("lowest", "highest") else 1
    assert_exact_on_pairs(integer_case(kind, FullyConnected(), (rows, depth), weights, gain=gain), target)


@pytest.mark.parametrize("zero_point", [0, 97, 128, 255])
def test_unsigned_weights_with_any_zero_point(zero_point, target):
    weights = stored(48, 3, 3, 11, dtype=np.uint8, zero_point=zero_point)
    case = integer_case("", Conv2D(padding=Padding.SAME), (1, 6, 7, 11), weights, np.uint8, per_channel=False, gain=0.3)
    assert_exact_on_pairs(case, target)


@pytest.mark.parametrize("channels", [9, 18], ids=["grouped", "whole"])
@pytest.mark.parametrize("make", [integer_case, hybrid_case])
def test_convolutions(make, channels, target):
    op = Conv2D(padding=Padding.SAME, stride_w=2, dilation_h_factor=2)
    assert_exact_on_pairs(make("", op, (2, 5, 9, 18), int8(34, 3, 3, channels)), replace(target, workers=3))


def products_per_tile(case, target):
    return [core.right.shape[0] for core in checked_at_extremes(case, target).contractions]


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize(("shape", "products"), [((1, 8, 10, 67), 16), ((1, 15, 16, 67), 36), ((2, 21, 10, 100), 36)])
@pytest.mark.parametrize("make", [integer_case, hybrid_case])
def test_winograd(make, shape, products, kind, target):
    size = (75, 3, 3, shape[3])
    weights, padding = int8(*size, values=WEIGHTS[kind](np.random.default_rng(0), size)), Padding(shape[0] - 1)
    case = make(kind, Conv2D(padding=padding), shape, weights, **{"gain": 0.05} if make is integer_case else {})
    assert products_per_tile(case, target) == [products]


@pytest.mark.parametrize(
    ("channels", "weight", "products"), [(64, 227, 36), (64, 228, 16), (65, 227, 16), (917, 255, 16), (918, 255, 1)]
)
@pytest.mark.parametrize("sign", [1, -1])
def test_winograd_up_to_the_limits_of_its_filters_and_sums(sign, channels, weight, products, target):
    size, zero_point = (32, 3, 3, channels), 0 if sign > 0 else 255
    weights = stored(*size, dtype=np.uint8, zero_point=zero_point, values=np.full(size, zero_point + sign * weight))
    details = {"per_channel": False, "gain": 0.002, "zero_points": (-128, 0)}
    case = integer_case("", Conv2D(padding=Padding.SAME), (1, 12, 12, channels), weights, np.uint8, **details)
    assert products_per_tile(case, target) == [products]


def test_winograd_on_inputs_that_its_transform_magnifies_most(target):
    case = integer_case("", Conv2D(padding=Padding.VALID), (1, 26, 26, 32), int8(32, 3, 3, 32), zero_points=(-128, 0))
    (graph,), rows = case.model().subgraphs, np.array([[1, 0, -1, 0], [0, -1, -1, 1], [0, 1, -1, -1], [0, 1, 0, -1]])
    lines = [np.resize(row, 26) for row in rows]
    signs = np.stack([sign * np.outer(a, b) for a in lines for b in lines for sign in (1, -1)], axis=-1)
    (core,) = checked(graph, target, [np.where(signs > 0, 127, -128).astype(np.int8)[None]]).contractions
    assert core.right.shape[0] == 36


@pytest.mark.parametrize("processor", ["x86-64-v3-vnni", "x86-64-v4-vnni"])
@pytest.mark.parametrize(("shape", "products"), [((1, 23, 20, 131), 36), ((1, 7, 7, 67), 1), ((1, 40, 40, 16), 1)])
@pytest.mark.parametrize("make", [integer_case, hybrid_case])
def test_winograd_beside_vnni_takes_only_large_layers(make, shape, products, processor):
    size = (75, 3, 3, shape[3])
    weights = int8(*size, values=WEIGHTS["trained"](np.random.default_rng(0), size))
    case = make("", Conv2D(padding=Padding.SAME), shape, weights, **{"gain": 0.05} if make is integer_case else {})
    assert products_per_tile(case, processor_target(processor)) == [products]
