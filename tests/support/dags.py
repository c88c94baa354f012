"""Graphs that have edges and no arithmetic."""

import itertools

from hypothesis import strategies as st

from delegate.graph import Graph, Node, Tensor, TensorType
from delegate.ops import Opaque

OP = Opaque("NOTHING", 32)


def scalar(name, type=TensorType.FLOAT32):
    return Tensor(name, type, ())


def dag(count, edges):
    """Node i writes tensor i. A node that no edge enters reads the input, and one that none leaves is an output."""
    tensors = [scalar(str(index)) for index in range(count + 1)]
    nodes = [Node(OP, [], [tensor]) for tensor in tensors[:count]]
    for earlier, later in edges:
        nodes[later].inputs.append(tensors[earlier])
    for node in nodes:
        node.inputs = node.inputs or [tensors[-1]]
    read = {earlier for earlier, _ in edges}
    return Graph(tensors, nodes, tensors[-1:], [tensors[index] for index in range(count) if index not in read])


def chain(count):
    return dag(count, list(itertools.pairwise(range(count))))


@st.composite
def dags(draw, shuffled=False):
    """With omitted and repeated inputs, nodes of no or several outputs, control flow, and perhaps control edges."""
    tensors, nodes = [scalar("a"), scalar("b")], []
    for index in range(draw(st.integers(0, 14))):
        inputs = draw(st.lists(st.sampled_from([*tensors[::-1], None]), max_size=3))
        outputs = [scalar(f"{index}:{port}") for port in range(draw(st.sampled_from([1, 1, 1, 2, 0])))]
        nodes.append(Node(draw(st.sampled_from([OP, OP, OP, Opaque("WHILE", 119)])), inputs, outputs))
        tensors += outputs
    pairs = list(itertools.combinations(nodes, 2))
    edges = draw(st.none() | st.lists(st.sampled_from(pairs), max_size=4)) if pairs else None
    outputs = draw(st.lists(st.sampled_from(tensors), max_size=3))
    if shuffled and edges is not None:
        nodes = draw(st.permutations(nodes))
    return Graph(draw(st.permutations(tensors)), nodes, tensors[:2], outputs, control_edges=edges)
