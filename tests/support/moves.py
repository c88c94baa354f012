"""The ways in which a random graph grows: each appends nodes that read `x`."""

import math

import numpy as np
from hypothesis import strategies as st

from delegate.graph import TensorType
from delegate.ops import Activation, Padding
from delegate.ops.movement.padding import MirrorMode
from tests.support.case import fed

FLOAT32, INT8, INT32 = TensorType.FLOAT32, TensorType.INT8, TensorType.INT32
EXACT = {"RESHAPE", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "PAD", "MIRROR_PAD", "CONCATENATION", "SPLIT", "PACK"}
EXACT |= {"UNPACK", "GATHER", "TILE", "REVERSE_V2", "SELECT_V2", "RESIZE_NEAREST_NEIGHBOR"}
EXACT |= {"ABS", "NEG", "RELU", "RELU6", "MAXIMUM", "MINIMUM"}
"""Ops whose floats are among those of their operands, but for the sign."""
_ACTIVATIONS = [Activation.NONE, Activation.NONE, Activation.RELU, Activation.RELU6]


def _unary(grower, x):
    names = {FLOAT32: ["RELU", "TANH", "LOGISTIC", "ABS", "NEG", "HARD_SWISH", "RELU6", "GELU", "LEAKY_RELU"]}
    names |= {INT8: ["RELU", "TANH", "RELU6", "LEAKY_RELU", "HARD_SWISH", "ABS"], INT32: ["NEG", "ABS"]}
    # LiteRT's HARD_SWISH overflows on the greatest floats.
    name = grower.pick([name for name in names[x.type] if name != "HARD_SWISH" or grower.can_sum(x)])
    like = fed(scale=1 / 128) if (name, x.type) == ("TANH", INT8) else None
    grower.add(name, x, like=like, **{"alpha": 0.2} if name == "LEAKY_RELU" else {})


def _binary(grower, x):
    def broadcasts(y):
        pairs = list(zip(x.shape[::-1], y.shape[::-1], strict=False))
        return all(a == b or 1 in (a, b) for a, b in pairs) and math.prod(np.broadcast_shapes(x.shape, y.shape)) < 4000

    source = grower.pick(["graph", "graph", "constant", "input"])
    if source == "graph":
        y = grower.pick([y for y in grower.pool if y.type is x.type and (y is x or broadcasts(y))])
    else:
        shape = [grower.pick([size, size, 1]) for size in x.shape[grower.draw(st.integers(0, x.rank)) :]]
        is_fed = source == "input"
        y = grower.add_input(x.type, tuple(shape)) if is_fed else grower.constant(*shape, **grower.encoding(x.type))
    operands = grower.pick([(x, y), (y, x)])
    name = grower.pick(["ADD", "MUL", "SUB"] + ["MAXIMUM", "MINIMUM"] * (x.type is not INT8))
    grower.add(name, *operands, **{} if name in EXACT else {"fused_activation_function": grower.pick(_ACTIVATIONS)})


def reshape(grower, x):
    sizes = list(grower.draw(st.permutations(x.shape)))
    cut = grower.draw(st.integers(0, x.rank))
    grower.add("RESHAPE", x, [math.prod(sizes[:cut]), *sizes[cut:]][cut == 0 and x.rank > 0 :], like=x)


def _transpose(grower, x):
    grower.add("TRANSPOSE", x, grower.draw(st.permutations(range(x.rank))), like=x)


def _slice(grower, x):
    begin = [grower.draw(st.integers(0, size - 1)) for size in x.shape]
    sizes = [grower.draw(st.integers(1, size - start)) for size, start in zip(x.shape, begin, strict=True)]
    grower.add("SLICE", x, begin, sizes, like=x)


def _pad(grower, x):
    grower.add("PAD", x, [[grower.pick([0, 0, 1]), grower.pick([0, 0, 2])] for _ in x.shape], like=x)


def _join(grower, x):
    alike = [y for y in grower.pool if (y.type, y.shape, y.quantization) == (x.type, x.shape, x.quantization)]
    axis = grower.draw(st.integers(-x.rank, x.rank - 1))
    grower.add("CONCATENATION", x, grower.pick(alike), like=x, axis=axis)


def _split(grower, x):
    axis = grower.pick([axis for axis, size in enumerate(x.shape) if size % 2 == 0])
    grower.add("SPLIT", axis, x, like=x, num_splits=2)


def _reduce(grower, x):
    axes = grower.draw(st.lists(st.integers(0, x.rank - 1), min_size=1, unique=True))
    name = grower.pick(["REDUCE_MAX", "REDUCE_MIN", "SUM", "MEAN"])
    grower.add(name, x, axes, like=x, keep_dims=grower.draw(st.booleans()))


def _softmax(grower, x):
    grower.add("SOFTMAX", x, like=fed(scale=1 / 256, zero_point=-128) if x.type is INT8 else x)


def _recode(grower, x):
    """Floats are quantized only as they come in: later, an error in the last place could round to another step.

    LiteRT leaves it undefined what becomes of NaN and infinity.
    """
    if x.type is INT8 and FLOAT32 in grower.types and grower.draw(st.booleans()):
        grower.add("DEQUANTIZE", x, type=FLOAT32)
    elif x.type is INT8 or (INT8 in grower.types and x in grower.builder.graph.inputs and not grower.specials):
        grower.add("QUANTIZE", x, type=INT8)
    else:
        _unary(grower, x)


def _weighted(grower, name, x, shape, channels, **options):
    if x.type is INT8:
        scale = 0.01 / math.sqrt(math.prod(shape) / channels)
        weights = grower.constant(*shape, dtype=np.int8, low=-127, scale=scale)
        bias = grower.constant(channels, dtype=np.int32, scale=scale * x.quantization.scales[0])
    else:
        limit = math.sqrt(3 * channels / math.prod(shape))
        weights, bias = grower.constant(*shape, low=-limit, high=limit), grower.constant(channels, low=-1, high=1)
    grower.add(name, x, weights, bias, fused_activation_function=grower.pick(_ACTIVATIONS), **options)


def _fully_connected(grower, x):
    channels = grower.pick([1, 3, 8, 19])
    _weighted(grower, "FULLY_CONNECTED", x, (channels, x.shape[-1]), channels, keep_num_dims=grower.draw(st.booleans()))


def _window(grower, x):
    height, width = (grower.draw(st.integers(1, min(size, 3))) for size in x.shape[1:3])
    slide = {"padding": grower.pick(Padding), "stride_h": grower.pick([1, 2]), "stride_w": grower.pick([1, 2])}
    name = grower.pick(["CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D"])
    if name == "CONV_2D":
        channels = grower.pick([1, 3, 8, 19])
        _weighted(grower, name, x, (channels, height, width, x.shape[3]), channels, **slide)
    elif name == "DEPTHWISE_CONV_2D":
        _weighted(grower, name, x, (1, height, width, x.shape[3]), x.shape[3], **slide)
    else:
        grower.add(name, x, like=x, filter_height=height, filter_width=width, **slide)


def _axis(grower, x):
    return grower.draw(st.integers(0, x.rank - 1))


def _stride(grower, x):
    steps = [grower.pick([1, 1, 2, -1, -3]) for _ in x.shape]
    begin = [grower.draw(st.integers(0, size - 1)) for size in x.shape]
    grower.add("STRIDED_SLICE", x, begin, [0] * x.rank, steps, like=x, end_mask=2**x.rank - 1)


def _rearrange(grower, x):
    axis = _axis(grower, x)
    along = [int(other == axis) for other in range(x.rank)]
    match grower.pick(["reverse", "tile", "mirror", "pack", "unpack", "gather"]):
        case "reverse":
            grower.add("REVERSE_V2", x, [axis], like=x)
        case "tile":
            grower.add("TILE", x, [1 + extra for extra in along], like=x)
        case "mirror":
            grower.add("MIRROR_PAD", x, [[extra, extra] for extra in along], like=x, mode=MirrorMode.SYMMETRIC)
        case "pack":
            grower.add("PACK", x, x, like=x, values_count=2, axis=axis)
        case "unpack" if x.shape[axis] <= 3:
            grower.add("UNPACK", x, like=x, num=x.shape[axis], axis=axis)
        case _:
            grower.add(
                "GATHER", x, grower.constant(3, dtype=np.int32, low=0, high=x.shape[axis] - 1), like=x, axis=axis
            )


def _resize(grower, x):
    name = grower.pick(["RESIZE_NEAREST_NEIGHBOR"] + ["RESIZE_BILINEAR"] * grower.can_sum(x))
    size = [grower.pick([1, 3, size, 2 * size]) for size in x.shape[1:3]]
    grower.add(name, x, size, like=x, **grower.pick([{}, {"align_corners": True}, {"half_pixel_centers": True}]))


def _transpose_convolve(grower, x):
    taps, channels = grower.pick([1, 2, 3]), grower.pick([1, 3, 8])
    stride = grower.pick([1, 2, 3])
    weights = grower.constant(channels, taps, taps, x.shape[3], low=-0.5, high=0.5)
    shape = [x.shape[0], stride * x.shape[1], stride * x.shape[2], channels]
    grower.add("TRANSPOSE_CONV", shape, weights, x, stride_h=stride, stride_w=stride)


def _multiply_matrices(grower, x):
    shape = (*x.shape[grower.pick([0, x.rank - 2]) : -2], grower.pick([1, 3, 17]), x.shape[-1])
    y = grower.pick([lambda: x, lambda: grower.constant(*shape), lambda: grower.add_input(FLOAT32, shape)])()
    grower.add("BATCH_MATMUL", x, y, adj_y=True)


def _decide(grower, x):
    """Only on exact values, since an error in the last place could decide otherwise."""
    # LiteRT's ARG_MAX and ARG_MIN go astray in a row that holds NaN.
    name = grower.pick(["LESS", "GREATER_EQUAL"] + ["ARG_MAX", "ARG_MIN"] * (not grower.specials))
    if name.startswith("ARG"):
        grower.add(name, x, _axis(grower, x), type=INT32)
    else:
        y = grower.constant(x.shape[-1], **grower.encoding(x.type))
        grower.add("SELECT_V2", grower.add(name, x, y, type=TensorType.BOOL), y, x, type=x.type, like=x)


def _scan(grower, x):
    flags = {name: grower.draw(st.booleans()) for name in ("exclusive", "reverse")}
    grower.add("CUMSUM", x, _axis(grower, x), **flags)


def _cast(grower, x):
    grower.add("CAST", x, type=FLOAT32)


def _is_full(x, most=5):
    return x.size > 0 and 0 < x.rank <= most


def _sums(grower, x):
    return x.type is not INT32 and _is_full(x, 6) and grower.can_sum(x)


# The limits on rank and on empty operands are those of LiteRT's reference kernels.
MOVES = [
    (_unary, lambda grower, x: True),
    (_binary, lambda grower, x: True),
    (_binary, lambda grower, x: x.size > 0),
    (_window, lambda grower, x: _sums(grower, x) and x.rank == 4),
    (_window, lambda grower, x: _sums(grower, x) and x.rank == 4),
    (_transpose_convolve, lambda grower, x: _sums(grower, x) and x.rank == 4 and x.type is FLOAT32),
    (_resize, lambda grower, x: x.type is not INT32 and x.rank == 4 and x.size > 0),
    (_fully_connected, _sums),
    (_multiply_matrices, lambda grower, x: _sums(grower, x) and 2 <= x.rank <= 5 and x.type is FLOAT32),
    (_softmax, _sums),
    (_reduce, _sums),
    (_scan, lambda grower, x: x.type is not INT8 and _is_full(x) and grower.can_sum(x)),
    (_decide, lambda grower, x: _is_full(x, 4) and x not in grower.rounded),
    (_recode, lambda grower, x: x.type is not INT32),
    (_cast, lambda grower, x: x.type is INT32 and FLOAT32 in grower.types),
    (reshape, lambda grower, x: True),
    (_transpose, lambda grower, x: x.rank > 1),
    (_slice, lambda grower, x: _is_full(x)),
    (_stride, lambda grower, x: _is_full(x)),
    (_pad, lambda grower, x: _is_full(x)),
    (_rearrange, lambda grower, x: _is_full(x)),
    (_join, lambda grower, x: x.rank > 0),
    (_split, lambda grower, x: x.size > 0 and any(size % 2 == 0 for size in x.shape)),
]
