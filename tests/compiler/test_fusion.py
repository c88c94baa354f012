"""What costs a step of its own, and what does not."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

from delegate.compiler.ir.steps import phases_of
from delegate.devices.native.instruction_sets import AVX512_VNNI
from delegate.ops import Activation, Padding
from delegate.passes import optimize
from tests.compiler.compiling import CPU, GPU, checked, compiled, device_target
from tests.compiler.networks import Layers, networks
from tests.compiler.replaying import replay


def constant(add, value):
    return add.constant(values=value)


def swish(add, x):
    return add("MUL", x, add("LOGISTIC", x))


def hard_swish(add, x):
    gate = add("ADD", x, constant(add, 3), fused_activation_function=Activation.RELU6)
    return add("MUL", add("MUL", x, gate), constant(add, 1 / 6))


def gelu(add, x):
    cube = add("MUL", add("MUL", add("SQUARE", x), x), constant(add, 0.044715))
    curve = add("TANH", add("MUL", add("ADD", x, cube), constant(add, 0.7978846)))
    return add("MUL", add("MUL", x, constant(add, 0.5)), add("ADD", curve, constant(add, 1)))


def mean_square_scale(add, squares, axes):
    return add("RSQRT", add("ADD", add("MEAN", squares, axes, keep_dims=True), constant(add, 1e-5)))


def rms_norm(add, x):
    return add("MUL", add("MUL", x, mean_square_scale(add, add("SQUARE", x), [3])), add.constant(x.shape[3]))


def layer_norm(add, x, axes=(3,)):
    """As Keras writes it."""
    mean = add("MEAN", x, axes, keep_dims=True)
    scale = add("MUL", mean_square_scale(add, add("SQUARED_DIFFERENCE", x, mean), axes), add.constant(x.shape[3]))
    return add("ADD", add("MUL", x, scale), add("SUB", add.constant(x.shape[3]), add("MUL", mean, scale)))


def centred_layer_norm(add, x):
    """As PyTorch writes it."""
    centred = add("SUB", x, add("MEAN", x, [3], keep_dims=True))
    return add("ADD", rms_norm(add, centred), add.constant(x.shape[3]))


def instance_norm(add, x):
    return layer_norm(add, x, (1, 2))


def after_a_layer(function):
    add = Layers()
    return add.finish(function(add, add.convolve(add.input(2, 3, 5, 16), 24, (1, 1))))


@pytest.mark.parametrize(
    ("decomposed", "builtin", "steps"),
    [
        (swish, "LOGISTIC", 1),
        (hard_swish, "HARD_SWISH", 1),
        (gelu, "GELU", 1),
        (rms_norm, "L2_NORMALIZATION", 3),
        (layer_norm, "SOFTMAX", 4),
        (centred_layer_norm, "SOFTMAX", 4),
        (instance_norm, "SOFTMAX", 4),
    ],
)
def test_a_decomposed_form_takes_no_more_steps_than_a_builtin_with_as_many_reductions(decomposed, builtin, steps):
    options = {"beta": 1.0} if builtin == "SOFTMAX" else {}
    whole = compiled(after_a_layer(lambda add, x: add(builtin, x, **options)), CPU)
    assert len(checked(after_a_layer(decomposed), device_target()).steps) == steps <= len(whole.steps)


@pytest.mark.parametrize(("family", "axis"), [("cpu", 1), ("cpu", 3), ("gpu", 2), ("gpu", 3)])
def test_what_follows_a_concatenation_goes_into_its_branches(family, axis):
    add = Layers()
    x = add.input(2, 5, 6, 8)
    joined = add("CONCATENATION", add.convolve(x, 8, (1, 1)), add.depthwise(x, (1, 1)), axis=axis)
    graph = add.finish(add("ADD", swish(add, joined), add.input(*joined.shape)), joined)
    assert len(checked(graph, device_target(family)).steps) == 2


def test_a_branch_cannot_take_what_needs_a_later_result():
    add = Layers()
    x = add.input(1, 5, 6, 8)
    first, gate = add.convolve(x, 8, (1, 1)), add.convolve(x, 16, (1, 1))
    graph = add.finish(add("MUL", add("CONCATENATION", first, add.convolve(x, 8, (1, 1)), axis=3), gate))
    assert len(checked(graph, device_target()).steps) == 4


@pytest.mark.parametrize(("shape", "stages"), [((2, 5, 3, 24), True), ((1, 6, 7, 19), True), ((2, 5, 3, 24), False)])
def test_on_a_gpu_a_convolution_applies_its_own_gate(shape, stages):
    add = Layers()
    gated = add("MUL", add.input(*shape), add.input(shape[0], 1, 1, shape[3]))
    (step,) = checked(add.finish(add.convolve(gated, 20, (1, 1))), device_target("gpu", has_local_memory=stages)).steps
    assert [node.op.name for node in step.main_nodes] == ["MUL", "CONV_2D"]


def test_a_costly_formula_is_not_repeated_for_each_tile_of_columns():
    add = Layers()
    graph = add.finish(add.convolve(add("TANH", add.input(1, 5, 3, 24)), 20, (1, 1)))
    assert len(compiled(graph, GPU).steps) == 2


@settings(max_examples=30)
@given(networks())
def test_no_step_reads_what_was_not_written(example):
    replay(compiled(example.graph, replace(CPU, shares_memory=False)))


def test_folded_padding_spares_the_recoding_of_bytes_a_step():
    """Without the pass, the layer's input is changed to unsigned bytes after it is padded."""
    add, target = Layers(np.int8), replace(CPU, instructions=AVX512_VNNI[:1])
    padded = add("PAD", add.convolve(add.input(1, 9, 9, 8), 16, (1, 1)), [[0, 0], [1, 1], [1, 1], [0, 0]])
    graph = add.finish(add.convolve(padded, 16, padding=Padding.VALID))
    before = len(phases_of(compiled(graph, target).steps))
    optimize(graph)
    assert len(phases_of(compiled(graph, target).steps)) == before - 1


@pytest.mark.parametrize("target", [CPU, GPU], ids=["cpu", "gpu"])
def test_a_profile_names_each_node_where_its_main_work_is(target):
    add = Layers()
    x = add("RELU", add.convolve(add.input(1, 9, 9, 8), 16, (1, 1)))
    graph = add.finish(add("TRANSPOSE", add.convolve(x, 16), [0, 3, 1, 2]))
    names = [stage.ops for stage in compiled(graph, target).plan.profile_launches]
    assert names == [("CONV_2D", "RELU"), ("CONV_2D",), ("TRANSPOSE",)]


@pytest.mark.parametrize(("function", "clamps"), [(swish, 1), (lambda add, x: add("MUL", x, add("EXP", x)), 2)])
def test_only_a_clamp_that_cannot_act_is_left_out(function, clamps):
    add = Layers()
    graph = add.finish(function(add, add("ADD", add.input(8), add.input(8))))
    extremes = np.float32([np.inf, -np.inf, np.nan, 3e38, -3e38, 100, -100, 1])
    source = checked(graph, device_target(), [extremes, extremes]).plan.source
    assert source.count("(3.4028235e+38f) <") == clamps
