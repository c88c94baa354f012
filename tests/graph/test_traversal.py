import pytest
from hypothesis import given
from hypothesis import strategies as st

from delegate.errors import ModelError
from delegate.graph import levels, post_order, topological_order
from delegate.partition import partition
from tests.support.dags import chain, dag, dags

DIAMOND = [(0, 1), (0, 2), (1, 3), (2, 3), (2, 4)]


def test_a_stored_order_that_can_run_is_kept():
    nodes = dag(5, DIAMOND).nodes
    assert topological_order(nodes) == nodes


@given(dags(), st.randoms(use_true_random=False))
def test_topological_order_honours_data_and_control_edges(graph, random):
    edges, producers = graph.control_edges or [], graph.producers()
    order = topological_order(random.sample(graph.nodes, len(graph.nodes)), edges)
    assert sorted(order, key=graph.nodes.index) == graph.nodes
    data = [(producers[x], node) for node in order for x in node.operands if x in producers]
    assert all(order.index(earlier) < order.index(later) for earlier, later in data + edges)


def test_post_order_visits_only_what_the_roots_need():
    nodes = dag(5, DIAMOND).nodes
    assert [nodes.index(node) for node in post_order(nodes, [nodes[4], nodes[1]])] == [0, 2, 4, 1]


def test_levels_go_by_the_longest_path():
    nodes = dag(5, [*DIAMOND, (0, 4)]).nodes
    assert levels(nodes) == [nodes[:1], nodes[1:3], nodes[3:]]


def test_partitions_are_traversed_like_nodes():
    graph = dag(5, DIAMOND)
    parts = partition(graph, {graph.nodes[2]})
    assert topological_order(parts[::-1]) == parts
    assert levels(parts) == [[part] for part in parts]


def test_a_cycle_is_an_error():
    with pytest.raises(ModelError, match="cycle"):
        topological_order(dag(2, [(0, 1), (1, 0)]).nodes)


def test_depth_is_no_limit():
    nodes = chain(20_000).nodes
    assert topological_order(nodes[::-1]) == nodes
