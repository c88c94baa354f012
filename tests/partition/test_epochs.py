import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.errors import ModelError
from delegate.graph import Graph, TensorType
from delegate.ops import Opaque
from delegate.partition import partition
from tests.support.dags import chain, dag, dags, scalar

TWO_BRANCHES = [(0, 1), (1, 2), (2, 3), (1, 4), (3, 5), (4, 5)]


def numbers(graph, delegated, clustering=True):
    index = graph.node_indices()
    parts = partition(graph, {graph.nodes[number] for number in delegated}, clustering)
    return [[index[node] for node in part.nodes] for part in parts]


def by_sweeping(graph, delegated, clustering):
    """TFLite's algorithm as it is described, in all its slowness."""
    edges = graph.control_edges
    if edges is None:
        edges = list(itertools.pairwise(node for node in graph.nodes if clustering and node.op.name == "WHILE"))
    producers, done = graph.producers(), set()

    def epoch():
        members = []
        while True:
            before = len(members)
            for node in graph.nodes:
                needs = {producers[x] for x in node.operands if x in producers} | {a for a, b in edges if b is node}
                fits = not members or (node in delegated) == (members[0] in delegated)
                if node not in done and needs <= done and fits:
                    members.append(node)
                    done.add(node)
                elif len(members) > before and not clustering:
                    return members
            if len(members) == before:
                return members

    return list(iter(epoch, []))


@settings(max_examples=300)
@given(dags(shuffled=True), st.data(), st.booleans())
def test_partitions_of_random_graphs(graph, data, clustering):
    delegated = {node for node in graph.nodes if data.draw(st.booleans())}
    parts = partition(graph, delegated, clustering)
    assert [part.nodes for part in parts] == by_sweeping(graph, delegated, clustering)
    assert sorted((node for part in parts for node in part.nodes), key=graph.nodes.index) == graph.nodes
    available = set(graph.inputs)
    for position, part in enumerate(parts):
        assert {node in delegated for node in part.nodes} == {part.delegated}
        read = {x for node in part.nodes for x in node.operands}
        written = {x for node in part.nodes for x in node.outputs}
        wanted = {*graph.outputs, *(x for later in parts[position + 1 :] for x in later.inputs)}
        assert part.inputs == sorted(read - written, key=graph.tensors.index)
        assert part.outputs == sorted(written & wanted, key=graph.tensors.index)
        assert available.issuperset(part.inputs)
        available.update(part.outputs)
    if clustering:
        assert all(first.delegated != second.delegated for first, second in itertools.pairwise(parts))


def test_a_later_node_joins_the_first_epoch():
    assert numbers(dag(6, TWO_BRANCHES), {2, 3}) == [[0, 1, 4], [2, 3], [5]]


def test_a_control_edge_holds_a_node_back():
    graph = dag(6, TWO_BRANCHES)
    graph.control_edges = [(graph.nodes[3], graph.nodes[4])]
    assert numbers(graph, {2, 3}) == [[0, 1], [2, 3], [4, 5]]


def test_without_clustering_the_order_is_kept():
    assert numbers(dag(6, TWO_BRANCHES), {2, 3}, clustering=False) == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("effect", ["IF", "WHILE", "CALL_ONCE", "resource"])
def test_side_effects_stay_in_order_unless_the_model_states_its_edges(effect):
    graph = dag(6, TWO_BRANCHES)
    graph.tensors.append(resource := scalar("resource", TensorType.RESOURCE))
    for node in graph.nodes[3:5]:
        if effect == "resource":
            node.inputs.append(resource)
        else:
            node.op = Opaque(effect, 0)
    assert numbers(graph, {2, 3}) == [[0, 1], [2, 3], [4, 5]]
    graph.control_edges = []
    assert numbers(graph, {2, 3}) == [[0, 1, 4], [2, 3], [5]]


def test_an_output_that_no_node_writes_is_in_no_partition():
    graph = chain(1)
    graph.outputs += graph.inputs
    (part,) = partition(graph, set(graph.nodes))
    assert (part.inputs, part.outputs) == (graph.inputs, graph.nodes[0].outputs)


def test_an_empty_graph_has_no_partitions():
    assert partition(Graph(), ()) == []


def test_a_cycle_is_reported():
    with pytest.raises(ModelError, match="cycle: node 1"):
        partition(dag(3, [(0, 1), (1, 2), (2, 1)]), ())


def test_a_hundred_thousand_alternating_nodes():
    """Sweeping would take hours here."""
    assert numbers(chain(100_000), range(0, 100_000, 2)) == [[index] for index in range(100_000)]


def test_a_long_chain_stored_backwards():
    graph = chain(20_000)
    graph.nodes.reverse()
    assert numbers(graph, ()) == [list(reversed(range(20_000)))]
