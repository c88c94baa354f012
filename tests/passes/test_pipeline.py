import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.graph import Node, Tensor, TensorType, listing
from delegate.ops import REGISTRY
from delegate.passes import PASSES, optimize
from tests.support.engines import assert_same
from tests.support.graphs import graphs
from tests.support.rewriting import Sketch, evaluate, rewritten


@settings(max_examples=150)
@given(graphs(max_nodes=12))
def test_no_pass_changes_an_answer(example):
    graph, feed = example.graph, example.feeds[0]
    expected = evaluate(graph, feed)
    optimize(graph, observe=lambda name, graph: assert_same(evaluate(graph, feed), expected))


@settings(max_examples=150)
@given(st.data(), st.sampled_from([np.float32, np.int8]))
def test_graphs_full_of_transposes_keep_their_answer_and_gain_none(data, dtype):
    add = Sketch(dtype)
    pool = [add.input(2, 3, 4), add.input(4, 2, 3)]

    def pick(choices):
        return data.draw(st.sampled_from(choices))

    def alike(x):
        return pick([y for y in pool[::-1] if y.shape == x.shape])

    moves = [
        lambda x: add("TRANSPOSE", x, pick([[1, 2, 0], [2, 0, 1]])),
        lambda x: add("TRANSPOSE", x, pick([[2, 0, 1], [1, 2, 0], [0, 2, 1]])),
        lambda x: add("RELU", x),
        lambda x: add("SUB", x, alike(x)),
        lambda x: add("ADD", add.constant(*x.shape[pick([0, 1, 2, 3]) :]), x),
        lambda x: add("CONCATENATION", x, alike(x), axis=pick([0, 1, -1])),
        lambda x: add("PAD", x, [[1, 0], [0, 0], [0, 2]]),
    ]
    for _ in range(data.draw(st.integers(4, 14))):
        pool.append(pick(moves)(pick(pool[:-4:-1])))
    read = add.builder.graph.consumers()
    graph = add.finish(*(x for x in pool[2:] if x not in read or pick([False] * 5 + [True])))
    before = [node.op.name for node in graph.nodes]
    assert rewritten(graph).count("TRANSPOSE") <= before.count("TRANSPOSE")


def test_the_record_says_where_each_node_went():
    add = Sketch()
    x = add.input(1, 4, 4, 3)
    add("TANH", x)
    padded = add("PAD", x, [[0, 0], [1, 1], [1, 1], [0, 0]])
    unbiased = add("CONV_2D", padded, add.constant(4, 3, 3, 3), np.zeros(4, np.float32))
    graph = add.finish(add("ADD", unbiased, add("NEG", add.constant(4))))
    tanh, pad, convolution, negation, shift = graph.nodes
    dumps = []
    removals = optimize(graph, observe=lambda name, graph: dumps.append((name, listing(graph))))
    assert [(removal.node, removal.by, removal.heir) for removal in removals] == [
        (negation, "propagate_constants", None),
        (tanh, "trim", None),
        (pad, "fold_padding", convolution),
        (convolution, "fold_scale_and_shift", shift),
    ]
    assert [name for name, _ in dumps] == [rewrite.__name__ for rewrite in PASSES]
    assert ("PAD(" in dumps[0][1], "PAD(" in dumps[-1][1]) == (True, False)


def test_reads_of_a_variable_are_neither_merged_nor_moved():
    add = Sketch()
    graph = add.builder.graph
    graph.tensors.append(state := Tensor("state", TensorType.FLOAT32, (1, 2), is_variable=True))
    early = add("RESHAPE", state, [1, 2])
    graph.tensors.append(unused := Tensor("unused", TensorType.FLOAT32, (1, 2)))
    graph.nodes.append(Node(REGISTRY["NEG"](), [state], [unused]))
    before = list(add.finish(add("ADD", early, add("RESHAPE", state, [1, 2]))).nodes)
    assert (optimize(graph), graph.nodes) == ([], before)


@pytest.mark.parametrize("between", ["TANH", "TRANSPOSE"])
def test_a_graph_of_thousands_of_nodes(between):
    """Quadratic time would take minutes here."""
    add = Sketch()
    x = add.input(2, 3)
    for _ in range(1000):
        x = add("TRANSPOSE", x, [1, 0])
        x = add("TANH", x) if between == "TANH" else add("TRANSPOSE", x, [1, 0])
    graph = add.finish(add("SOFTMAX", x))
    optimize(graph)
    assert {node.op.name for node in graph.nodes} == {between, "SOFTMAX"} - {"TRANSPOSE"}
