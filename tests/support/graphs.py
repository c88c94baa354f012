"""A hypothesis strategy of random valid graphs, with inputs to feed them.

The graphs branch, share and repeat operands, and list tensors as outputs that other nodes also read. Tensors have
ranks 0 to 6 and odd or empty sizes, and are float32, int8 or int32.
"""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from delegate.graph import Graph, TensorType
from delegate.ops import REGISTRY, Activation, GraphBuilder, Padding
from tests.support.case import fed, stored

FLOAT32, INT8, INT32 = TensorType.FLOAT32, TensorType.INT8, TensorType.INT32
_LARGEST = 600
"""No operand has more values, which keeps an example quick."""
_ACTIVATIONS = [Activation.NONE, Activation.NONE, Activation.RELU, Activation.RELU6]


@dataclass(frozen=True)
class Example:
    graph: Graph
    feeds: list
    """Two lists of arrays, one array for each input, as `engines.run` takes them."""

    def __repr__(self):
        def listed(tensors):
            return ", ".join(f"{x.name}:{x.type.name}{list(x.shape)}" if x else "None" for x in tensors)

        lines = [f"{listed(node.outputs)} = {node.op}({listed(node.inputs)})" for node in self.graph.nodes]
        return "\n".join([*lines, f"return {listed(self.graph.outputs)}"])


@st.composite
def graphs(draw, max_nodes=8, types=(FLOAT32, INT8, INT32), empty=True):
    """An Example whose inputs have `types`. Without `empty`, no axis has size 0."""
    grower = _Grower(draw, types, empty)
    for _ in range(draw(st.integers(1, 3))):
        grower.add_input(grower.pick(types), grower.shape())
    for _ in range(draw(st.integers(1, max_nodes))):
        x = grower.pick(grower.pool[::-1])
        grower.pick([grow for grow, fits in _MOVES if x.size <= _LARGEST and fits(x)] or [_reshape])(grower, x)
    graph = grower.builder.graph
    read = graph.consumers()
    outputs = [x for node in graph.nodes for x in node.outputs if x not in read or draw(st.integers(0, 3)) == 3]
    feeds = [[operand.sample(grower.random) for operand in grower.operands] for _ in range(2)]
    return Example(grower.builder.finish(*outputs), feeds)


class _Grower:
    def __init__(self, draw, types, empty):
        self.draw, self.types, self.builder = draw, types, GraphBuilder()
        self.random = np.random.default_rng(draw(st.integers(0, 255)))
        self.sizes = [1, 2, 3, 1, 2, 3, 4, 5, 7, 8, 17] + [0] * empty
        self.pool, self.operands = [], []

    def pick(self, choices):
        return self.draw(st.sampled_from(choices))

    def shape(self):
        sizes = []
        for _ in range(self.pick([2, 4, 4, 3, 1, 0, 5, 6])):
            sizes.append(self.pick([size for size in self.sizes if max(math.prod(sizes), 1) * size <= _LARGEST]))
        return tuple(sizes)

    def encoding(self, type):
        """The fields of an Operand of a type."""
        if type is INT8:
            return {"dtype": np.int8, "scale": self.pick([0.05, 0.031, 0.11]), "zero_point": self.pick([0, -7, 100])}
        return {"dtype": type.dtype, "low": -2, "high": 2}

    def add_input(self, type, shape):
        self.operands.append(fed(*shape, **self.encoding(type)))
        self.pool.append(self.operands[-1].add_to(self.builder, self.random))
        return self.pool[-1]

    def constant(self, *shape, **fields):
        return stored(*shape, **fields).add_to(self.builder, self.random)

    def add(self, name, *inputs, like=None, type=None, **options):
        """Append a node. Its outputs are quantized as `like` is, or else in a way of their own."""
        node = self.builder.add_node(REGISTRY[name](**options), *inputs, type=type)
        for output in node.outputs:
            output.quantization = (like or fed(**self.encoding(output.type))).quantization
        self.pool += node.outputs


def _unary(grower, x):
    names = {FLOAT32: ["RELU", "TANH", "LOGISTIC", "ABS", "NEG", "HARD_SWISH"], INT8: ["RELU", "TANH"], INT32: ["NEG"]}
    name = grower.pick(names[x.type])
    grower.add(name, x, like=fed(scale=1 / 128) if (name, x.type) == ("TANH", INT8) else None)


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
    name = grower.pick(["ADD", "MUL", "SUB"] + ["MAXIMUM"] * (x.type is not INT8))
    grower.add(name, *operands, **{} if name == "MAXIMUM" else {"fused_activation_function": grower.pick(_ACTIVATIONS)})


def _reshape(grower, x):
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
    name = grower.pick(["REDUCE_MAX"] + ["SUM", "MEAN"] * (x.type is FLOAT32))
    grower.add(name, x, axes, like=x, keep_dims=grower.draw(st.booleans()))


def _softmax(grower, x):
    grower.add("SOFTMAX", x, like=fed(scale=1 / 256, zero_point=-128) if x.type is INT8 else x)


def _recode(grower, x):
    """Floats are quantized only as they come in: later, an error in the last place could round to another step."""
    if x.type is INT8 and FLOAT32 in grower.types and grower.draw(st.booleans()):
        grower.add("DEQUANTIZE", x, type=FLOAT32)
    elif x.type is INT8 or (INT8 in grower.types and x in grower.builder.graph.inputs):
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


def _is_real(x):
    return x.type is not INT32 and x.size > 0 and x.rank > 0


# The limits on rank and on empty operands are those of LiteRT's reference kernels.
_MOVES = [
    (_unary, lambda x: True),
    (_binary, lambda x: True),
    (_binary, lambda x: x.size > 0),
    (_window, lambda x: _is_real(x) and x.rank == 4),
    (_window, lambda x: _is_real(x) and x.rank == 4),
    (_fully_connected, _is_real),
    (_softmax, _is_real),
    (_reduce, _is_real),
    (_recode, lambda x: x.type is not INT32),
    (_reshape, lambda x: True),
    (_transpose, lambda x: x.rank > 1),
    (_slice, lambda x: 0 < x.rank <= 5 and x.size > 0),
    (_pad, lambda x: 0 < x.rank <= 5 and x.size > 0),
    (_join, lambda x: x.rank > 0),
    (_split, lambda x: x.size > 0 and any(size % 2 == 0 for size in x.shape)),
]
