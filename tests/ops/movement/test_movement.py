"""Drawn shapes and options for the ops that move values, and what the table of cases cannot say about them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.graph import TensorType
from delegate.ops import GraphBuilder, Padding
from delegate.ops.custom.unpooling import MaxPoolingWithArgmax2D
from delegate.ops.movement.blocks import BatchToSpaceND, SpaceToBatchND
from delegate.ops.movement.gathering import Gather
from delegate.ops.movement.generating import Tile
from delegate.ops.movement.padding import MirrorMode, MirrorPad
from delegate.ops.movement.rearranging import StridedSlice
from delegate.ops.movement.updating import DynamicUpdateSlice
from delegate.ops.nn.resampling import ResizeBilinear, ResizeNearestNeighbor
from delegate.ops.nn.sampling import RandomUniform
from tests.cases.custom.unpooling import there_and_back
from tests.support.case import case, fed
from tests.support.comparing import compare
from tests.support.engines import PATHS, assert_same, engine, oracle, run, to_bytes

FORMATS = st.sampled_from(
    [
        {},
        {"dtype": np.uint8, "scale": 0.1, "zero_point": 9},
        {"dtype": np.int8, "scale": 0.1, "zero_point": -9},
        {"dtype": np.int16, "scale": 0.1},
    ]
)


def shapes(least=1, most=4, longest=6):
    return st.lists(st.integers(1, longest), min_size=least, max_size=most)


@st.composite
def resizes(draw):
    kind = draw(st.sampled_from([ResizeBilinear, ResizeNearestNeighbor]))
    op = kind(*draw(st.sampled_from([(False, False), (True, False), (False, True)])))
    return op, fed(*draw(shapes(4, 4, 9)), **draw(FORMATS)), draw(shapes(2, 2, 24))


@st.composite
def strided_slices(draw):
    shape = draw(shapes())
    count = draw(st.integers(1, len(shape)))
    begin, end = (draw(st.lists(st.integers(-8, 8), min_size=count, max_size=count)) for _ in range(2))
    strides = draw(st.lists(st.sampled_from([1, 2, 3, -1, -2]), min_size=count, max_size=count))
    masks = st.integers(0, 2**count - 1)
    return StridedSlice(draw(masks), draw(masks)), fed(*shape, **draw(FORMATS)), begin, end, strides


@st.composite
def gathers(draw):
    shape = draw(shapes())
    axis = draw(st.integers(0, len(shape) - 1))
    shared = draw(st.integers(0, axis))
    indices = fed(*shape[:shared], *draw(shapes(0, 2)), dtype=np.int32, low=0, high=shape[axis] - 1)
    return Gather(axis, shared), fed(*shape, **draw(FORMATS)), indices


@st.composite
def mirrors(draw):
    shape, mode = draw(shapes()), draw(st.sampled_from(MirrorMode))
    margins = [[draw(st.integers(0, size - (mode is MirrorMode.REFLECT))) for _ in range(2)] for size in shape]
    return MirrorPad(mode), fed(*shape, **draw(FORMATS)), margins


@st.composite
def blocks(draw):
    block = draw(shapes(1, 2, 3))
    counts = [draw(st.integers(3, 5)) for _ in block]
    margins = [[draw(st.integers(0, size)) for _ in range(2)] for size in block]
    if draw(st.booleans()):
        return BatchToSpaceND(), fed(2 * int(np.prod(block)), *counts, 3, **draw(FORMATS)), block, margins
    space = [count * size - sum(margin) for count, size, margin in zip(counts, block, margins, strict=True)]
    return SpaceToBatchND(), fed(2, *space, 3, **draw(FORMATS)), block, margins


@st.composite
def updates(draw):
    shape, number_format = draw(shapes()), draw(FORMATS)
    update = fed(*(draw(st.integers(1, size)) for size in shape), **number_format)
    return DynamicUpdateSlice(), fed(*shape, **number_format), update, fed(len(shape), dtype=np.int32, low=-2, high=6)


FAMILIES = [resizes(), strided_slices(), gathers(), mirrors(), blocks(), updates()]


def check(drawn, path):
    one = case("drawn", *drawn)
    compare(one.model(), path, one.feeds())


@settings(max_examples=400)
@given(st.one_of(FAMILIES))
def test_drawn_op_on_numpy(drawn):
    check(drawn, "numpy")


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@settings(max_examples=15)
@given(st.one_of(FAMILIES))
def test_drawn_op_on_the_device(path, drawn):
    check(drawn, path)


@pytest.mark.parametrize("path", PATHS[:-1])
def test_a_long_int8_resize_stays_inside_the_image(path):
    """LiteRT's step is rounded up to 1/1024 of a pixel, so that it runs past the last one."""
    one = case("long", ResizeBilinear(), fed(1, 1, 3, 1, dtype=np.int8, scale=1, values=[0, 50, 100]), [1, 2000])
    (row,) = run(engine(to_bytes(one.model()), path)[0], one.feeds()[0])
    assert (row.flat[0], row.flat[256], row.flat[-1]) == (0, 25, 100)
    assert (np.diff(row.ravel()) >= 0).all()


@pytest.mark.parametrize("path", PATHS[:-1])
def test_places_of_maxima_count_taps_row_by_row_and_skip_padding(path):
    image = -np.float32([[5, 1, 7], [3, 4, 2], [9, 8, 6]]).reshape(1, 3, 3, 1)
    one = case("places", MaxPoolingWithArgmax2D(Padding.SAME, 2, 2, 2, 2), fed(1, 3, 3, 1))
    maxima, places = run(engine(to_bytes(one.model()), path)[0], [image])
    assert (maxima.ravel().tolist(), places.ravel().tolist()) == ([-1, -2, -8, -6], [1, 2, 1, 0])


@pytest.mark.parametrize("excluded", ["MaxPoolingWithArgmax2D", "MaxUnpooling2D"])
def test_a_host_gets_both_ops_of_a_pair_or_neither(excluded):
    one = there_and_back("split", 2, 2, fed(1, 4, 4, 3))
    content, feeds = to_bytes(one.model()), one.feeds()
    interpreter, opencl = engine(content, "host", "AUTO", exclude_ops=[excluded])
    assert_same(run(interpreter, *feeds), run(oracle(content, "AUTO"), *feeds))
    assert opencl.report().delegated_nodes == 0


def test_strings_are_gathered_and_tiled():
    builder = GraphBuilder()
    chosen = builder.add(Gather(), builder.input((3,), TensorType.STRING), [2, 0, 1, 2])
    content = to_bytes(builder.finish(builder.add(Tile(), chosen, [2])))
    feed = [np.array([b"one", b"", b"three"])]
    assert_same(run(engine(content, "numpy")[0], feed), run(oracle(content), feed))


def test_an_unseeded_random_op_differs_between_invokes_and_interpreters():
    content = to_bytes(case("unseeded", RandomUniform(), [1000]).model())
    draws = [draw for _ in range(2) for draw in run(engine(content, "numpy")[0], [], [])]
    assert len({draw.tobytes() for draw in draws}) == 4
    assert all(0 <= draw.min() < 0.1 and 0.9 < draw.max() < 1 for draw in draws)
