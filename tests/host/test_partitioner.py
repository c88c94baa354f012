"""Our partitioner against the host's own PreviewDelegatePartitioning."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.graph import Graph, Node, Tensor, TensorType
from delegate.host.context import Subset
from delegate.host.reader import read_graph
from delegate.ops import REGISTRY
from delegate.partition import partition
from tests.host.probe import look
from tests.support.engines import to_bytes


@st.composite
def dags(draw):
    """A graph that is only loaded, never run, and the positions of the nodes to delegate."""
    graph = Graph()

    def new(type=TensorType.FLOAT32):
        graph.tensors.append(Tensor(f"t{len(graph.tensors)}", type, (1,)))
        return graph.tensors[-1]

    graph.inputs = [new(), new()]
    # A node that touches a resource has side effects.
    types = st.sampled_from([TensorType.FLOAT32] * 7 + [TensorType.RESOURCE])
    for _ in range(draw(st.integers(1, 14))):
        inputs = draw(st.lists(st.sampled_from([*reversed(graph.tensors), None]), min_size=1, max_size=3))
        outputs = [new(type) for type in draw(st.lists(types, min_size=1, max_size=2))]
        graph.nodes.append(Node(REGISTRY["ADD"](), inputs, outputs))
    graph.outputs = draw(st.lists(st.sampled_from(graph.tensors[2:]), min_size=1, max_size=4, unique=True))
    positions = st.integers(0, len(graph.nodes) - 1)
    if (pairs := draw(st.none() | st.lists(st.tuples(positions, positions), max_size=3))) is not None:
        graph.control_edges = [(graph.nodes[min(pair)], graph.nodes[max(pair)]) for pair in pairs if len(set(pair)) > 1]
    return graph, [position for position in range(len(graph.nodes)) if draw(st.booleans())]


def subsets(graph, positions, clustering):
    nodes, tensors = graph.node_indices().get, graph.tensor_indices().get
    parts = partition(graph, {graph.nodes[position] for position in positions}, clustering)
    return [
        Subset(tuple(map(nodes, part.nodes)), tuple(map(tensors, part.inputs)), tuple(map(tensors, part.outputs)))
        for part in parts
        if part.delegated
    ]


@pytest.mark.parametrize("clustering", [True, False])
@settings(max_examples=300)
@given(dag=dags())
def test_partitions_equal_the_hosts(dag, clustering):
    graph, positions = dag
    ((previewed, from_host),), _interpreter = look(
        to_bytes(graph),
        lambda context: (context.preview(positions), read_graph(context)),
        experimental_disable_delegate_clustering=not clustering,
    )
    # Older hosts list an omitted operand among the inputs.
    expected = [subset._replace(inputs=tuple(x for x in subset.inputs if x >= 0)) for subset in previewed]
    assert subsets(graph, positions, clustering) == expected
    assert subsets(from_host, positions, clustering) == expected
