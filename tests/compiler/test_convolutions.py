"""The ways to compute a convolution that only large or narrow layers take."""

import math
from dataclasses import replace

import numpy as np
import pytest

from delegate.compiler.instructions import (
    DOT_BYTES,
    DOT_SHORTS,
    DOT_SIGNED_BYTES,
    FACTORS,
    MATRIX_PRODUCT,
    PLACE_BYTE,
    Instruction,
)
from delegate.compiler.lowering import pixel_packing, winograd
from delegate.ops import Activation, Padding
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from tests.compiler.compiling import CPU, checked, compiled, device_target, execute
from tests.compiler.gpu.targets import PORTABLE_DOT, PORTABLE_SIGNED_DOT
from tests.compiler.networks import Layers
from tests.support.case import stored
from tests.support.engines import oracle, run, to_bytes
from tests.support.weights import int8, integer_case

SAME, VALID = Padding.SAME, Padding.VALID
PORTABLE_MATRIX_PRODUCT = Instruction(
    MATRIX_PRODUCT,
    "#define DOT(x, y) __builtin_reduce_add(convert_int8(as_char8(x)) * convert_int8(as_char8(y)))\n"
    "static inline int4 matrix_product4(int4 sums, int4 x, int4 y) {\n"
    "  return sums + (int4)(DOT(x.lo, y.lo), DOT(x.lo, y.hi), DOT(x.hi, y.lo), DOT(x.hi, y.hi));\n}\n",
)
"""Stands in for Arm's `smmla`."""


def convolution(shape, channels, taps=(3, 3), dtype=np.float32, **options):
    add = Layers(dtype)
    return add.finish(add.convolve(add.input(*shape), channels, taps, **options))


def products_per_tile(found):
    return [core.right.shape[0] for core in found.contractions]


@pytest.mark.parametrize(
    ("shape", "padding", "family"),
    [
        ((1, 7, 9, 17), SAME, "cpu"),
        ((2, 3, 8, 16), VALID, "gpu"),
        ((3, 9, 6, 19), SAME, "cpu"),
        ((2, 13, 10, 16), VALID, "cpu"),
        ((1, 1, 5, 16), SAME, "gpu"),
    ],
)
def test_winograd(shape, padding, family, monkeypatch):
    monkeypatch.setattr(winograd, "chosen", lambda *unused: winograd.F2)
    graph = convolution(shape, 21, padding=padding, fused_activation_function=Activation.RELU)
    assert products_per_tile(checked(graph, device_target(family))) == [16]


def test_winograd_is_chosen_for_a_deep_layer_and_stays_within_the_tolerance():
    assert products_per_tile(checked(convolution((1, 20, 20, 256), 64), device_target())) == [16]


@pytest.mark.parametrize("obstacle", [{"stride_w": 2}, {"dilation_h_factor": 2}, {"taps": (3, 1)}])
def test_winograd_leaves_other_convolutions_alone(obstacle):
    assert products_per_tile(compiled(convolution((1, 20, 20, 256), 64, **obstacle), CPU)) == [1]


def test_winograd_on_a_large_image_keeps_only_a_band_of_its_tiles():
    graph = convolution((1, 256, 256, 32), 32)
    found = compiled(graph, replace(CPU, lanes=8, registers=16, cache_bytes=2**19))
    assert products_per_tile(found) == [16]
    assert found.plan.arena_bytes < 1.5 * graph.inputs[0].size * 4


def test_winograd_does_not_spread_an_infinite_weight():
    graph = convolution((1, 20, 20, 256), 64)
    weights = graph.nodes[0].operands[1]
    weights.data = np.where(weights.data == weights.data.max(), np.float32(np.inf), weights.data)
    assert products_per_tile(compiled(graph, CPU)) == [1]


@pytest.mark.parametrize(
    ("shape", "channels", "taps", "options"),
    [
        ((2, 5, 24, 3), 6, (3, 3), {}),
        ((1, 6, 33, 1), 3, (2, 3), {"stride_w": 2, "stride_h": 2, "padding": VALID}),
        ((1, 5, 31, 3), 4, (1, 5), {"stride_w": 2}),
        ((1, 5, 24, 5), 12, (3, 3), {"dtype": np.int8}),
    ],
)
def test_neighbouring_outputs_fill_the_lanes(shape, channels, taps, options, monkeypatch):
    monkeypatch.setattr(pixel_packing, "LEAST_WORK", 0)
    (core,) = checked(convolution(shape, channels, taps, **options), device_target(lanes=16)).contractions
    assert core.right.shape[-1] in range(2 * channels, 65 * channels, channels)


def test_a_small_layer_keeps_a_nan_to_its_own_windows():
    graph, image = convolution((1, 5, 24, 3), 6), np.ones((1, 5, 24, 3), np.float32)
    image[0, 2, 9, 1] = np.nan
    checked(graph, device_target(), [image])


@pytest.fixture(params=[(16, "cpu"), (16, "gpu"), (3, "cpu")], ids=["winograd", "winograd-gpu", "packed-pixels"])
def rearranged(request, monkeypatch):
    """Convolves images of (1, 9, 24, 2) with given weights, and returns our results and LiteRT's."""
    channels, family = request.param
    monkeypatch.setattr(pixel_packing, "LEAST_WORK", 0)
    monkeypatch.setattr(winograd, "chosen", lambda *unused: winograd.F2 if channels == 16 else None)

    def convolve(weights_of, *images):
        add, feeds = Layers(), [[image] for image in images]
        weights, bias = weights_of((channels, 3, 3, 2)).astype(np.float32), np.arange(channels, dtype=np.float32)
        graph = add.finish(add("CONV_2D", add.input(1, 9, 24, 2), weights, bias))
        found = compiled(graph, device_target(family))
        (core,) = found.contractions
        assert core.has_gaps or core.right.shape[0] == 16
        return execute(graph, found.plan, *feeds), run(oracle(to_bytes(graph)), *feeds)

    return convolve


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1e9, 3e38])
def test_an_output_depends_only_on_its_own_window(rearranged, value):
    random = np.random.default_rng(0)
    clean = random.uniform(1, 2, (1, 9, 24, 2)).astype(np.float32)
    places = [(4, 9), (5, 10), (0, 0), (8, 23), (3, 16)]
    spoiled = [clean.copy() for _ in places]
    for image, place in zip(spoiled, places, strict=True):
        image[0, *place, 1] = value
    (untouched, *ours), (_, *theirs) = rearranged(random.standard_normal, clean, *spoiled)
    for got, want, (row, column) in zip(ours, theirs, places, strict=True):
        outside = np.ones((1, 9, 24), bool)
        outside[0, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] = False
        np.testing.assert_array_equal(got[outside], untouched[outside])
        assert np.isnan(got[np.isnan(want)]).all()


def test_counts_are_exact_and_a_window_of_zeros_gives_the_bias(rearranged):
    random = np.random.default_rng(0)
    mask = (random.random((1, 9, 24, 2)) < 0.03).astype(np.float32)
    integers = random.integers(-99, 99, mask.shape).astype(np.float32)
    np.testing.assert_array_equal(*rearranged(np.ones, mask))
    np.testing.assert_array_equal(*rearranged(lambda shape: random.integers(-9, 9, shape), integers))
    (ours,), (theirs,) = rearranged(random.standard_normal, mask * 1e6 * random.random(mask.shape, np.float32))
    is_bias = theirs == np.arange(theirs.shape[-1])
    assert is_bias.mean() > 0.3
    np.testing.assert_array_equal(ours[is_bias], theirs[is_bias])


def with_only(*functions, **changes):
    target = device_target(**changes)
    # Where the processor lacks the instruction for bytes, plain arithmetic stands in for it.
    available = {
        each.function: each
        for each in (PORTABLE_DOT, PORTABLE_SIGNED_DOT, PORTABLE_MATRIX_PRODUCT, *target.instructions)
    }
    if not available.keys() >= set(functions):
        pytest.skip("the device lacks the instruction")
    return replace(target, instructions=tuple(available[function] for function in functions))


def checked_case(case, target):
    return checked(case.model().subgraphs[0], target, *case.feeds())


def calls(found, function):
    return any(f"= {function}" in line for line in found.plan.source.splitlines())


@pytest.mark.parametrize("functions", [(), (DOT_SHORTS,), (DOT_BYTES, DOT_SHORTS), (DOT_SIGNED_BYTES,)])
@pytest.mark.parametrize(
    ("op", "weights"), [(Conv2D(), int8(21, 3, 3, 7)), (DepthwiseConv2D(), int8(1, 3, 3, 7))], ids=["full", "depthwise"]
)
def test_integers_are_exact_with_and_without_dot_products(op, weights, functions):
    found = checked_case(integer_case("dot", op, (1, 6, 5, 7), weights), with_only(*functions))
    best = {DOT_SHORTS}.intersection(functions) if isinstance(op, DepthwiseConv2D) else set(functions[:1])
    assert {function for function in FACTORS if calls(found, function)} == best


@pytest.mark.parametrize("function", [DOT_BYTES, DOT_SHORTS])
@pytest.mark.parametrize("channels", [3, 7, 8, 40])
@pytest.mark.parametrize(
    ("taps", "options"),
    [
        ((3, 3), {}),
        ((5, 5), {"stride_h": 2, "stride_w": 2}),
        ((7, 2), {"dilation_h_factor": 2}),
        ((1, 11), {}),
        ((2, 4), {"dilation_w_factor": 3}),
    ],
    ids=str,
)
def test_depthwise_taps_share_a_word(taps, options, channels, function):
    add = Layers(np.int8)
    graph = add.finish(add.depthwise(add.input(2, 9, 13, channels), taps, **options))
    found = checked(graph, with_only(function, PLACE_BYTE))
    (step,) = (step for step in found.steps if step.core)
    assert step.core.operand.function == function
    assert step.depth < math.prod(taps)


@pytest.mark.parametrize(
    ("op", "shape", "weights", "function"),
    [
        (FullyConnected(), (1, 64), (40, 64), MATRIX_PRODUCT),
        (FullyConnected(), (3, 13), (5, 13), MATRIX_PRODUCT),
        (Conv2D(), (1, 7, 5, 7), (21, 3, 3, 7), MATRIX_PRODUCT),
        (Conv2D(), (2, 6, 6, 16), (32, 1, 1, 16), MATRIX_PRODUCT),
        (Conv2D(), (1, 6, 5, 7), (16, 1, 1, 7), DOT_SIGNED_BYTES),
    ],
    ids=["one-row", "odd-rows", "ragged", "whole", "too-shallow"],
)
def test_matrix_products_take_rows_in_pairs_and_eight_bytes_at_a_time(op, shape, weights, function):
    target = with_only(MATRIX_PRODUCT, DOT_SIGNED_BYTES, lanes=4, registers=32)
    assert calls(checked_case(integer_case("matrix", op, shape, stored(*weights, dtype=np.int8)), target), function)


def test_signed_dot_products_read_int8_inputs_as_they_are():
    found = checked(convolution((1, 6, 5, 8), 16, (1, 1), np.int8), with_only(DOT_SIGNED_BYTES))
    assert len(found.steps) == 1
    assert calls(found, DOT_SIGNED_BYTES)


@pytest.mark.parametrize("zero_point", [0, 100, 151, 255])
@pytest.mark.parametrize(("op", "shape"), [(Conv2D(), (13, 3, 3, 6)), (FullyConnected(), (13, 30))])
@pytest.mark.parametrize("function", [DOT_BYTES, DOT_SIGNED_BYTES])
def test_unsigned_weights_are_split_into_bytes_and_an_excess(function, op, shape, zero_point):
    weights = stored(*shape, dtype=np.uint8, zero_point=zero_point)
    case = integer_case("excess", op, (1, 4, 5, 6), weights, np.uint8, per_channel=False, gain=0.3)
    found = checked_case(case, with_only(function, lanes=4))
    assert [(core.left.dtype, core.right.dtype) for core in found.contractions] == [FACTORS[function]]
    assert sum(step.core is not None for step in found.steps) == 2


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_each_width_of_vector(lanes, dtype):
    add = Layers(dtype)
    x = add.depthwise(add.convolve(add.input(1, 7, 6, 5), 35))
    graph = add.finish(add("MAX_POOL_2D", x, filter_height=2, filter_width=3), add("REDUCE_MAX", x, [3]))
    found = checked(graph, device_target(lanes=lanes, registers=16 if lanes == 8 else 32))
    assert f"vectors of {lanes}," in found.plan.source


@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_a_depthwise_tile_takes_two_rows(taps, stride):
    add = Layers()
    graph = add.finish(add.depthwise(add.input(2, 13, 21, 48), (taps, taps), stride_h=stride, stride_w=stride))
    found = checked(graph, device_target())
    assert f"2 by 1 x {-(-13 // stride)} by 2 x" in found.plan.source
