"""Small graphs that reach each family of GPU kernels."""

import numpy as np

from delegate.ops import Activation, Padding
from tests.support.rewriting import Sketch


def products(sizes, dtype=np.float32):
    """A fully connected layer for each (rows, depth, columns)."""
    sketch = Sketch(dtype)
    return sketch.finish(*(_dense(sketch, *size) for size in sizes))


def _dense(sketch, rows, depth, columns):
    x = sketch.input(rows, depth)
    if sketch.is_float:
        return sketch.layer("FULLY_CONNECTED", x, columns, depth)
    # Weights this small keep most results inside the output's range.
    return sketch("FULLY_CONNECTED", x, sketch.constant(columns, depth, dtype=np.int8, low=-127, scale=0.04 / depth))


def block(dtype=np.float32):
    """A padded convolution, a depthwise one, a pool and a classifier, with sizes that fill no tile."""
    sketch, same = Sketch(dtype), {"padding": Padding.SAME}
    x = sketch.layer("CONV_2D", sketch.input(1, 7, 6, 5), 10, 3, 3, 5, **same)
    x = sketch.layer("DEPTHWISE_CONV_2D", x, 1, 3, 3, 10, **same)
    pooled = sketch("MAX_POOL_2D", x, filter_height=2, filter_width=2, stride_h=2, stride_w=2, **same)
    return sketch.finish(x, sketch.layer("FULLY_CONNECTED", pooled, 7, 120))


def separable(dtype=np.float32, side=7, channels=12, columns=9, stride=1):
    """A depthwise convolution and a pointwise one."""
    sketch = Sketch(dtype)
    options = {
        "padding": Padding.VALID,
        "stride_h": stride,
        "stride_w": stride,
        "fused_activation_function": Activation.RELU6,
    }
    x = sketch.layer("DEPTHWISE_CONV_2D", sketch.input(1, side, side, channels), 1, 3, 3, channels, **options)
    return sketch.finish(sketch.layer("CONV_2D", x, columns, 1, 1, channels))


def matmul():
    """A product whose factors are both computed."""
    sketch = Sketch()
    return sketch.finish(sketch("BATCH_MATMUL", sketch.input(2, 9, 37), sketch.input(2, 6, 37), adj_y=True))


def attention(heads=2, rows=9, length=37, width=5):
    """Two such products around a softmax, with the heads side by side in the result."""
    sketch = Sketch()
    queries, keys = sketch.input(heads, rows, width), sketch.input(heads, width, length)
    scores = sketch("MUL", sketch("BATCH_MATMUL", queries, keys), np.float32(0.1))
    mixed = sketch("BATCH_MATMUL", sketch("SOFTMAX", scores, beta=1.0), sketch.input(heads, length, width + 1))
    return sketch.finish(sketch("TRANSPOSE", mixed, [1, 0, 2]))


def chained_products(dtype=np.float32, crossing=False):
    """With `crossing`, each row of the second product needs every row of the first."""
    sketch = Sketch(dtype)
    first, other = sketch("BATCH_MATMUL", sketch.input(3, 6, 5), sketch.input(3, 5, 6)), sketch.input(3, 6, 6)
    return sketch.finish(sketch("BATCH_MATMUL", *((other, first) if crossing else (first, other))))


def norm(*shape, axes=(-1,)):
    sketch = Sketch()
    x = sketch.input(*shape)
    centred = sketch("SUB", x, sketch("MEAN", x, list(axes), keep_dims=True))
    variance = sketch("MEAN", sketch("SQUARE", centred), list(axes), keep_dims=True)
    return sketch.finish(sketch("MUL", centred, sketch("RSQRT", sketch("ADD", variance, np.float32(0.1)))))


def softmax(*shape):
    sketch = Sketch()
    return sketch.finish(sketch("SOFTMAX", sketch.input(*shape), beta=1.0))


def crossing(size):
    """Each row of the result needs a sum from every row before, so its steps cannot be cut along rows."""
    sketch = Sketch()
    x = sketch.input(size, size)
    sums = sketch("RESHAPE", sketch("SUM", x, [1]), [1, size])
    return sketch.finish(sketch("SUB", x, sums))


def bottleneck(dtype=np.float32, side=7, taps=1):
    """The end of a MobileNet v2 block and the start of the next, whose result is padded for a depthwise layer."""
    sketch, same = Sketch(dtype), {"padding": Padding.SAME}
    narrow = sketch.layer("CONV_2D", sketch.input(1, side, side, 40), 12, 1, 1, 40)
    narrow = sketch("ADD", narrow, sketch.input(1, side, side, 12))
    wide = sketch.layer("CONV_2D", narrow, 301, taps, taps, 12, **same)
    return sketch.finish(narrow, sketch.layer("DEPTHWISE_CONV_2D", wide, 1, 3, 3, 301, **same))


def squared():
    """The second product reads the first by rows and as a whole."""
    sketch = Sketch()
    x = sketch.layer("FULLY_CONNECTED", sketch.input(200, 8), 200, 8)
    return sketch.finish(sketch("BATCH_MATMUL", x, x))
