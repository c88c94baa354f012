"""Hypothesis strategies of small networks on images."""

import math

import numpy as np
from hypothesis import strategies as st

from delegate.graph import Tensor, TensorType
from delegate.ops import Activation, Padding
from tests.support.graphs import Example
from tests.support.rewriting import Sketch, seeded_feed


class Layers(Sketch):
    """Float weights keep the variance, so that depth does not magnify rounding."""

    def weighted(self, name, x, *shape, **options):
        if not self.is_float:
            return self.layer(name, x, *shape, **options)
        channels = shape[-1] if name == "DEPTHWISE_CONV_2D" else shape[0]
        limit = math.sqrt(3 * channels / math.prod(shape))
        weights, bias = self.constant(*shape, low=-limit, high=limit), self.constant(channels, low=-1, high=1)
        return self(name, x, weights, bias, **options)

    def convolve(self, x, channels, taps=(3, 3), **options):
        return self.weighted("CONV_2D", x, channels, *taps, x.shape[3], **options)

    def depthwise(self, x, taps=(3, 3), **options):
        return self.weighted("DEPTHWISE_CONV_2D", x, 1, *taps, x.shape[3], **options)


@st.composite
def networks(draw, most_layers=6):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    add = Layers(pick(np.float32, np.float32, np.int8))
    images = [add.input(pick(1, 1, 2), pick(24, 17, 33, 50), pick(8, 5, 13), pick(8, 3, 16, 19))]
    for _ in range(draw(st.integers(2, most_layers))):
        images.append(pick(*_LAYERS)(add, pick, images))
    graph = add.finish(*(x for x in images[1:-1] if pick(*[False] * 7, True)), images[-1])
    return Example(graph, [seeded_feed(graph)])


def _window(pick, x):
    stride = pick(1, 1, 1, 2)
    taps = min(pick(3, 1, 2, 5), x.shape[1]), min(pick(3, 1), x.shape[2])
    return taps, {"padding": pick(Padding.SAME, Padding.SAME, Padding.VALID), "stride_h": stride, "stride_w": stride}


def _convolution(add, pick, images):
    taps, options = _window(pick, images[-1])
    activation = pick(Activation.NONE, Activation.RELU)
    return add.convolve(images[-1], pick(8, 16, 5, 24), taps, fused_activation_function=activation, **options)


def _depthwise(add, pick, images):
    taps, options = _window(pick, images[-1])
    return add.depthwise(
        images[-1], taps, dilation_h_factor=pick(1, 2) if options["padding"] is Padding.SAME else 1, **options
    )


def _pool(add, pick, images):
    (height, width), options = _window(pick, images[-1])
    return add(pick("MAX_POOL_2D", "AVERAGE_POOL_2D"), images[-1], filter_height=height, filter_width=width, **options)


def _pad(add, pick, images):
    return add("PAD", images[-1], [[0, 0], *([pick(1, 0, 3), pick(0, 2)] for _ in range(3))])


def _residual(add, pick, images):
    return add("ADD", images[-1], pick(*(x for x in images if x.shape == images[-1].shape)))


def _concatenation(add, pick, images):
    axis, last = pick(3, 3, 1, 2), images[-1]
    fitting = [x for x in images if np.array_equal(np.delete(x.shape, axis), np.delete(last.shape, axis))]
    return add("CONCATENATION", last, pick(*fitting), axis=axis)


def _softmax(add, pick, images):
    return add("SOFTMAX" if add.is_float else "RELU", images[-1])


def _gate(add, pick, images):
    x = images[-1]
    gated = add(pick("MUL", "SUB"), x, add("REDUCE_MAX", x, pick([1, 2], [3]), keep_dims=True))
    return pick(_convolution, _residual)(add, pick, [*images, gated])


def _flip(add, pick, images):
    return add("REVERSE_V2", images[-1], [pick(1, 2, 3)])


def _transpose(add, pick, images):
    return add("TRANSPOSE", images[-1], [0, 2, 1, 3])


def _crop(add, pick, images):
    x = images[-1]
    return add("SLICE", x, [0, x.shape[1] // pick(4, 99), 0, 0], [-1, max(x.shape[1] * 2 // 3, 1), -1, -1])


def _resize(add, pick, images):
    x = images[-1]
    return add("RESIZE_NEAREST_NEIGHBOR", x, [x.shape[1] + 3, x.shape[2]])


_LAYERS = [_convolution, _depthwise] * 3
_LAYERS += [_pool, _pad, _residual, _concatenation, _softmax, _gate, _flip, _transpose, _crop, _resize]


class IntegerLayers(Layers):
    """Float layers with whole weights. Every sum stays so small that it is exact, in whatever order it is taken."""

    LARGEST = 2**14

    def __init__(self):
        super().__init__()
        self.bounds = {}
        """For each tensor, a bound on the size of its values."""

    def __call__(self, name, *inputs, **options):
        result = super().__call__(name, *inputs, **options)
        operands = [x for x in inputs if isinstance(x, Tensor) and x in self.bounds]
        self.bounds[result] = 1 if name == "GREATER" else sum(self.bounds[x] for x in operands)
        return result

    def weighted(self, name, x, *shape, **options):
        is_depthwise = name == "DEPTHWISE_CONV_2D"
        channels = shape[-1] if is_depthwise else shape[0]
        # A mask is convolved with ones, which counts.
        filters = self.random.integers(1 if self.bounds[x] == 1 else -1, 2, (channels, math.prod(shape) // channels))
        filters[self.random.random(filters.shape).argsort() >= max(self.LARGEST // 4 // self.bounds[x], 1)] = 0
        weights = (filters.T if is_depthwise else filters).reshape(shape).astype(np.float32)
        result = self(name, x, weights, self.random.integers(-1, 2, channels).astype(np.float32), **options)
        self.bounds[result] = self.bounds[x] * int(np.abs(filters).sum(axis=1).max()) + 1
        return result


_DATA = {
    "sparse mask": lambda random, shape: random.random(shape) < 0.02,
    "mask with a hole": lambda random, shape: np.broadcast_to(np.indices(shape)[1] % 12 > 6, shape),
    "counts": lambda random, shape: random.poisson(0.5, shape),
    "pixels": lambda random, shape: random.integers(0, 256, shape),
    "signed integers": lambda random, shape: random.integers(-20, 21, shape),
}


@st.composite
def integer_networks(draw, first_layer):
    """Networks on masks, counts and other whole numbers, whose right answers involve no rounding.

    Each begins with a 3x3 convolution, whose numbers of input and output channels are `first_layer`.
    """

    def pick(*choices):
        return draw(st.sampled_from(choices))

    add = IntegerLayers()
    images = [add.input(pick(1, 1, 2), pick(24, 17, 33), pick(24, 12, 13), first_layer[0])]
    data = _DATA[pick(*_DATA)](add.random, images[0].shape).astype(np.float32)
    add.bounds[images[0]] = max(int(np.abs(data).max()), 1)
    images.append(add.convolve(images[0], first_layer[1]))
    for _ in range(draw(st.integers(1, 4))):
        images.append(pick(*_INTEGER_LAYERS)(add, pick, images))
    return Example(add.finish(*(x for x in images[1:-1] if pick(False, False, True)), images[-1]), [[data]])


def _three_by_three(add, pick, images):
    """Winograd takes those with many channels, and pixel packing those with few."""
    return add.convolve(
        images[-1], pick(16, 3, 21, 1, 6), fused_activation_function=pick(Activation.NONE, Activation.RELU)
    )


def _threshold(add, pick, images):
    above = add("GREATER", images[-1], np.float32(pick(0, 1)), type=TensorType.BOOL)
    return add("CAST", above, type=TensorType.FLOAT32)


def _max_pool(add, pick, images):
    (height, width), options = _window(pick, images[-1])
    return add("MAX_POOL_2D", images[-1], filter_height=height, filter_width=width, **options)


_INTEGER_LAYERS = [_three_by_three] * 6 + [_convolution, _threshold] * 2
_INTEGER_LAYERS += [_depthwise, _max_pool, _pad, _residual, _concatenation, _flip, _transpose, _crop]
