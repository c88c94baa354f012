"""Convolutions, products and pools with drawn shapes, options and quantization."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.ops import Activation, Padding
from delegate.ops.core.windows import Slide
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.pooling import AveragePool2D, MaxPool2D
from delegate.ops.nn.transposed_convolution import Conv3DTranspose, ShapedByInput, TransposeConv
from tests.support.case import case, fed, stored
from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.weights import int8, integer_case

SMALL, SIDES, BATCHES = st.integers(1, 3), st.integers(1, 12), st.integers(1, 2)
CHANNELS = st.integers(1, 9) | st.sampled_from([16, 17, 32, 40])
PADDINGS = st.sampled_from(Padding)
ACTIVATIONS = st.sampled_from([Activation.NONE, Activation.RELU, Activation.RELU_N1_TO_1, Activation.RELU6])
TYPES = st.sampled_from([np.int8, np.float32, np.uint8, np.int16])


def _sixteenths(random, shape):
    """Their products add up exactly in any order, however much cancels."""
    return random.integers(-16, 16, shape) / 16


@st.composite
def layers(draw, op, shape, weights, wanted=None, types=TYPES):
    dtype, is_product = draw(types), isinstance(op, BatchMatMul)
    if dtype is np.float32:
        random = np.random.default_rng(0)
        x, kernel = (
            fed(*shape, values=_sixteenths(random, shape)),
            stored(*weights, values=_sixteenths(random, weights)),
        )
        operands = (wanted, kernel, x) if isinstance(op, ShapedByInput) else (x, kernel)
        bias = [] if is_product else [stored(weights[op.channel_axis])]
        return case("drawn", op, *operands, *bias)
    is_uint8, zero_point = dtype is np.uint8, st.just(0) if dtype is np.int16 else st.integers(-128, 127)
    return integer_case(
        "drawn",
        op,
        shape,
        stored(*weights, dtype=np.uint8, zero_point=draw(st.integers(0, 255))) if is_uint8 else int8(*weights),
        dtype,
        per_channel=not is_uint8 and not is_product and draw(st.booleans()),
        wanted=wanted,
        gain=draw(st.floats(0.05, 4)),
        zero_points=(draw(zero_point), draw(zero_point)),
    )


def _window(draw):
    return {"padding": draw(PADDINGS), "stride_h": draw(SMALL), "stride_w": draw(SMALL)}


def _image(draw, padding, reaches, channels):
    sides = (draw(SIDES) + (reach - 1) * (padding is Padding.VALID) for reach in reaches)
    return (draw(BATCHES), *sides, channels)


@st.composite
def convolutions(draw):
    taps, dilations, groups = (draw(SMALL), draw(st.integers(1, 5))), (draw(SMALL), draw(SMALL)), draw(SMALL)
    options = {**_window(draw), "dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    options["fused_activation_function"] = draw(ACTIVATIONS)
    reaches, width = [(count - 1) * gap + 1 for count, gap in zip(taps, dilations, strict=True)], draw(CHANNELS)
    if draw(st.booleans()):
        op, channels, weights = Conv2D(**options), groups * width, (groups * draw(CHANNELS), *taps, width)
    else:
        op, channels, weights = DepthwiseConv2D(**options, depth_multiplier=groups), width, (1, *taps, groups * width)
    return draw(layers(op, _image(draw, op.padding, reaches, channels), weights))


@st.composite
def transposed_convolutions(draw):
    op = TransposeConv(**_window(draw), fused_activation_function=draw(ACTIVATIONS))
    weights = (draw(CHANNELS), draw(SMALL), draw(st.integers(1, 5)), draw(CHANNELS))
    wanted = _image(draw, op.padding, weights[1:3], weights[0])
    axes = zip(wanted[1:3], weights[1:3], op.strides, strict=True)
    sides = (Slide.over(*axis, 1, op.padding).outputs for axis in axes)
    return draw(layers(op, (wanted[0], *sides, weights[3]), weights, list(wanted)))


@st.composite
def transposed_volumes(draw):
    """One value is NaN, which must stay out of the gaps that strides and dilations leave."""
    fields = [f"stride_{axis}" for axis in "dhw"] + [f"dilation_{axis}_factor" for axis in "dhw"]
    op = Conv3DTranspose(padding=draw(PADDINGS), **{field: draw(st.integers(1, 4)) for field in fields})
    *taps, outputs, inputs = weights = [draw(SMALL) for _ in range(5)]
    reaches = [(count - 1) * gap + 1 for count, gap in zip(taps, op.dilations, strict=True)]
    wanted, random = _image(draw, op.padding, reaches, outputs), np.random.default_rng(0)
    axes = zip(wanted[1:4], reaches, op.strides, strict=True)
    x = _sixteenths(random, (wanted[0], *(Slide.over(*axis, 1, op.padding).outputs for axis in axes), inputs))
    x.flat[random.integers(x.size)] = np.nan
    kernel = stored(*weights, values=_sixteenths(random, weights))
    return case("drawn", op, list(wanted), kernel, fed(*x.shape, values=x))


@st.composite
def products(draw):
    rows, depth, columns = draw(SIDES), draw(CHANNELS | st.integers(500, 1100)), draw(CHANNELS)
    if draw(st.booleans()):
        op = FullyConnected(draw(ACTIVATIONS), keep_num_dims=draw(st.booleans()))
        return draw(layers(op, (draw(BATCHES), rows, depth), (columns, depth)))
    op, stack = BatchMatMul(draw(st.booleans()), draw(st.booleans())), draw(SMALL)
    left, right = (draw(st.sampled_from([(), (1,), (stack,), (2, 1)])) for _ in range(2))
    left += (depth, rows) if op.adj_x else (rows, depth)
    right += (columns, depth) if op.adj_y else (depth, columns)
    return draw(layers(op, left, right, types=st.sampled_from([np.int8, np.float32, np.int16])))


@st.composite
def pools(draw):
    taps, kind, dtype = (draw(SIDES), draw(SIDES)), draw(st.sampled_from([MaxPool2D, AveragePool2D])), draw(TYPES)
    op = kind(**_window(draw), filter_height=taps[0], filter_width=taps[1], fused_activation_function=draw(ACTIVATIONS))
    scale = None if dtype is np.float32 else draw(st.floats(0.01, 1))
    zero_point = 0 if dtype is np.int16 else draw(st.integers(0, 127))
    shape = _image(draw, op.padding, taps, draw(CHANNELS))
    return case("drawn", op, fed(*shape, dtype=dtype, scale=scale, zero_point=zero_point))


def check(drawn, path):
    content, feeds = to_bytes(drawn.model()), drawn.feeds()
    interpreter, opencl = engine(content, path)
    assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    if opencl:
        assert_fully_delegated(opencl)


@pytest.mark.parametrize(("path", "examples"), [("numpy", 100), ("cpu-schedules", 4), ("gpu-schedules", 4)])
@pytest.mark.parametrize("family", [convolutions, transposed_convolutions, transposed_volumes, products, pools])
def test_drawn_layers_give_litert_answer(family, path, examples):
    settings(max_examples=examples)(given(family())(lambda drawn: check(drawn, path)))()


@pytest.mark.parametrize("shape", [(2, 70, 67, 8), (9, 20, 19, 8)], ids=["rows", "images"])
def test_numpy_joins_the_bands_of_a_large_convolution(shape):
    check(integer_case("bands", Conv2D(), shape, int8(22, 3, 3, 4)), "numpy")


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_numpy_sums_the_largest_products_exactly(dtype):
    """The two halves of each row cancel, but only if no bit of their sums was lost."""
    half, largest = 20001, np.iinfo(dtype).max
    row = np.repeat([[largest, -largest]], half, axis=1)
    x = fed(1, 2 * half + 1, dtype=dtype, scale=1, zero_point=0, values=np.append(row, 1))
    check(
        case("extreme", FullyConnected(), x, stored(1, 2 * half + 1, dtype=np.int8, low=125, high=125, scale=1)),
        "numpy",
    )


def test_a_pool_with_a_vast_window_takes_no_vast_memory():
    drawn = case("vast", AveragePool2D(filter_height=2**30, filter_width=2**30), fed(1, 3, 4, 2))
    (image,) = feed = drawn.feeds()[0]
    interpreter, _ = engine(to_bytes(drawn.model()), "numpy")
    assert_same(run(interpreter, feed), [np.broadcast_to(image.mean(axis=(1, 2)), image.shape)])
