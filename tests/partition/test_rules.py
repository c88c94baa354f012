import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from delegate.partition import at_least, at_most, choose, partition
from tests.support.dags import chain, dag, dags


def kept(graph, refused, *rules):
    partitioning = choose(graph, {graph.nodes[index]: "refused" for index in refused}, rules)
    return [[graph.nodes.index(node) for node in part.nodes] for part in partitioning.delegated]


def fold(graph, *indices):
    for index in indices:
        graph.nodes[index].outputs[0].data = np.zeros((), np.float32)
    return graph


def test_the_largest_partitions_stay_and_of_equal_ones_the_first():
    assert kept(chain(11), {2, 6, 9}, at_most(2)) == [[0, 1], [3, 4, 5]]


def test_a_limit_of_zero_delegates_nothing():
    assert kept(chain(3), (), at_most(0)) == []


def test_small_partitions_leave():
    assert kept(chain(11), {2, 6, 9}, at_least(3)) == [[3, 4, 5]]


def test_a_constant_that_both_sides_read_is_not_claimed():
    assert kept(fold(dag(3, [(0, 1), (0, 2), (1, 2)]), 0), {2}) == [[1]]


def test_a_first_constant_gives_way_if_that_saves_a_partition():
    graph = fold(dag(5, [(0, 1), (1, 3), (2, 3), (2, 4), (3, 4)]), 0, 2)
    assert kept(graph, {4}) == [[1, 3]]


def test_a_constant_that_only_the_delegate_reads_is_claimed_but_not_counted():
    graph = fold(chain(2), 0)
    assert (kept(graph, ()), kept(graph, (), at_least(2))) == ([[0, 1]], [])


@given(dags(), st.data(), st.integers(0, 3), st.integers(0, 3), st.booleans())
def test_limits_hold_for_the_partitions_that_tflite_will_make(graph, data, least, most, clustering):
    refusals = {node: "refused" for node in graph.nodes if data.draw(st.booleans())}
    partitioning = choose(graph, refusals, [at_least(least), at_most(most)], clustering)
    assert partitioning.refusals.items() >= refusals.items()
    assert partitioning.partitions == partition(graph, set(graph.nodes) - set(partitioning.refusals), clustering)
    assert len(partitioning.delegated) <= most
    assert all(len(part.nodes) >= least for part in partitioning.delegated)
