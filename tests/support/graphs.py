"""A hypothesis strategy of random valid graphs, with inputs to feed them.

The graphs branch, share and repeat operands, and list tensors as outputs that other nodes also read. Tensors have
ranks 0 to 6 and odd or empty sizes, and are float32, int8 or int32. Floats may hold NaN and infinity.
"""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from delegate.graph import Graph
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.case import fed, stored
from tests.support.moves import EXACT, FLOAT32, INT8, INT32, MOVES, reshape

_LARGEST = 600
"""No operand has more values, which keeps an example quick."""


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
    """An Example whose inputs have `types`. Without `empty`, no axis has size 0.

    The first feed may hold NaN and infinity, so that the second shows whether they linger.
    """
    grower = _Grower(draw, types, empty)
    for _ in range(draw(st.integers(1, 3))):
        grower.add_input(grower.pick(types), grower.shape())
    for _ in range(draw(st.integers(1, max_nodes))):
        x = grower.pick(grower.pool[::-1])
        grower.pick([move for move, fits in MOVES if x.size <= _LARGEST and fits(grower, x)] or [reshape])(grower, x)
    graph = grower.builder.graph
    read = graph.consumers()
    outputs = [x for node in graph.nodes for x in node.outputs if x not in read or draw(st.integers(0, 3)) == 3]
    feeds = [[operand.sample(grower.random) for operand in grower.operands] for _ in range(2)]
    feeds[0] = list(map(grower.spoiled, feeds[0]))
    return Example(grower.builder.finish(*outputs), feeds)


class _Grower:
    def __init__(self, draw, types, empty):
        self.draw, self.types, self.builder = draw, types, GraphBuilder()
        self.random = np.random.default_rng(draw(st.integers(0, 255)))
        self.sizes = [1, 2, 3, 1, 2, 3, 4, 5, 7, 8, 17] + [0] * empty
        self.pool, self.operands = [], []
        self.specials = self.pick([(), (), (np.nan,), (np.inf, -np.inf, np.nan)])
        self.rounded = set()
        """Floats whose last places may differ between engines."""

    def spoiled(self, array):
        if array.dtype.kind == "f" and array.size:
            for value in self.specials:
                array.flat[self.random.integers(array.size)] = value
        return array

    def can_sum(self, x):
        """Most ops turn infinity into the greatest float, and whether a sum of those overflows depends on its order."""
        return np.inf not in self.specials or x not in self.rounded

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
        if name not in EXACT or self.rounded.intersection(node.operands):
            self.rounded.update(output for output in node.outputs if output.type is FLOAT32)
        self.pool += [output for output in node.outputs if output.type in (FLOAT32, INT8, INT32)]
        return node.outputs[0]
