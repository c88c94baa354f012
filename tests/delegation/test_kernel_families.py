"""Drawn shapes, options and quantization for each family of kernels. Sizes lie on both sides of the tile edges."""

import os

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from delegate.graph import TensorType
from delegate.ops import REGISTRY, Activation, Padding
from tests.support.case import case, fed, result, stored
from tests.support.comparing import compare
from tests.support.weights import hybrid_case, int8, integer_case

EXAMPLES = int(os.environ.get("RANDOM_KERNELS", "8"))

channels = st.sampled_from([3, 1, 2, 5, 8, 15, 16, 17, 31, 33, 65])
sizes = st.integers(1, 9)
activations = st.sampled_from([Activation.NONE, Activation.RELU, Activation.RELU6, Activation.RELU_N1_TO_1])
shapes = st.lists(st.sampled_from([2, 1, 3, 5, 8, 17]), min_size=1, max_size=5).filter(lambda s: np.prod(s) < 9000)


@st.composite
def encodings(draw):
    """The fields of an operand."""
    dtype = draw(st.sampled_from([np.float32, np.int8, np.uint8]))
    if dtype is np.float32:
        return {}
    zero_point = draw(st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max))
    return {"dtype": dtype, "scale": draw(st.floats(0.01, 0.2)), "zero_point": zero_point}


@st.composite
def slides(draw, dilated):
    """Options, the window's size, and the batch, height and width of an image that it fits."""
    options = {"padding": draw(st.sampled_from(Padding)), "fused_activation_function": draw(activations)}
    window, image = [], [draw(st.integers(1, 2))]
    for axis in "hw":
        taps, dilation = draw(st.sampled_from([3, 1, 2, 5])), draw(st.integers(1, 2 if dilated else 1))
        options[f"stride_{axis}"] = draw(st.integers(1, 3))
        options |= {f"dilation_{axis}_factor": dilation} if dilated else {}
        window.append(taps)
        image.append(draw(sizes) + (taps - 1) * dilation * (options["padding"] is Padding.VALID))
    return options, window, image


def layer(draw, op, shape, weights):
    kind = draw(st.sampled_from(["float", "int8", "int16", "dynamic range"]))
    if kind == "float":
        return case(kind, op, fed(*shape), stored(*weights), stored(weights[op.channel_axis]))
    if kind == "dynamic range":
        return hybrid_case(kind, op, shape, int8(*weights))
    zero_points = draw(st.tuples(st.integers(-128, 127), st.integers(-128, 127))) if kind == "int8" else (0, 0)
    details = {"zero_points": zero_points, "gain": draw(st.floats(0.3, 3)), "per_channel": draw(st.booleans())}
    return integer_case(kind, op, shape, int8(*weights), getattr(np, kind), **details)


@st.composite
def contractions(draw):
    depth, columns = draw(channels), draw(channels)
    if draw(st.booleans()):
        op = REGISTRY["FULLY_CONNECTED"](fused_activation_function=draw(activations))
        return layer(draw, op, (draw(channels), depth), (columns, depth))
    options, window, image = draw(slides(dilated=True))
    return layer(draw, REGISTRY["CONV_2D"](**options), (*image, depth), (columns, *window, depth))


@st.composite
def windows(draw):
    name, depth = draw(st.sampled_from(["DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])), draw(channels)
    options, (height, width), image = draw(slides(dilated=name == "DEPTHWISE_CONV_2D"))
    if name != "DEPTHWISE_CONV_2D":
        op = REGISTRY[name](filter_height=height, filter_width=width, **options)
        return case("drawn", op, fed(*image, depth, **draw(encodings())))
    op = REGISTRY[name](depth_multiplier=draw(st.integers(1, 2)), **options)
    return layer(draw, op, (*image, depth), (1, height, width, depth * op.depth_multiplier))


@st.composite
def reductions(draw):
    shape, name = draw(shapes), draw(st.sampled_from(["MEAN", "SUM", "REDUCE_MAX", "SOFTMAX", "ARG_MIN"]))
    x, axis = fed(*shape, **draw(encodings())), st.integers(0, len(shape) - 1)
    if name == "SOFTMAX":
        out = result(x.dtype, 1 / 256, np.iinfo(x.dtype).min) if x.scale else None
        return case("drawn", REGISTRY[name](beta=draw(st.sampled_from([1.0, 0.5]))), x, out=out)
    if name == "ARG_MIN":
        return case("drawn", REGISTRY[name](output_type=TensorType.INT32), x, draw(axis), out=result(np.int32))
    op = REGISTRY[name](keep_dims=draw(st.booleans()))
    return case("drawn", op, x, draw(st.lists(axis, min_size=1, unique=True)))


@st.composite
def gathers(draw):
    shape, name = draw(shapes), draw(st.sampled_from(["ADD", "MUL", "TRANSPOSE", "PAD", "STRIDED_SLICE", "GATHER"]))
    fields = draw(encodings())
    x, op = fed(*shape, **fields), REGISTRY[name]
    if name == "TRANSPOSE":
        return case("drawn", op(), x, draw(st.permutations(range(len(shape)))))
    if name == "PAD":
        return case("drawn", op(), x, [[draw(st.integers(0, 2)), draw(st.integers(0, 2))] for _ in shape])
    if name == "STRIDED_SLICE":
        begin = [draw(st.integers(0, size - 1)) for size in shape]
        return case("drawn", op(end_mask=31), x, begin, begin, [draw(st.sampled_from([1, 2, -1])) for _ in shape])
    if name == "GATHER":
        axis = draw(st.integers(0, len(shape) - 1))
        return case("drawn", op(axis=axis), x, fed(draw(sizes), dtype=np.int32, low=0, high=shape[axis] - 1))
    other = [draw(st.sampled_from([size, 1])) for size in shape[draw(st.integers(0, len(shape))) :]]
    return case("drawn", op(fused_activation_function=draw(activations)), x, fed(*other, **fields))


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize("family", [contractions, windows, reductions, gathers], ids=lambda family: family.__name__)
def test_family_gives_litert_answer(family, path):
    @seed(path)
    @settings(max_examples=EXAMPLES)
    @given(family())
    def check(drawn):
        compare(drawn.model(), path, drawn.feeds())

    check()
