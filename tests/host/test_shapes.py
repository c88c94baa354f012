"""Shapes that change under the delegate."""

import numpy as np
import pytest

from delegate import recent
from delegate.graph import TensorType
from delegate.ops import GraphBuilder
from tests.host.models import (
    assert_right,
    delegated_partitions,
    dense,
    host,
    loop,
    noise,
    op,
    opencl,
    sandwich,
    two_signatures,
)
from tests.support.engines import assert_fully_delegated, assert_same, oracle, run, to_bytes

RESOLVERS = ["AUTO", "BUILTIN_REF"]


@pytest.mark.parametrize("resolver", RESOLVERS)
@pytest.mark.parametrize(("excluded", "partitions"), [([], 1), (["TANH"], 2)])
def test_returning_to_a_shape_compiles_nothing(compilations, resolver, excluded, partitions):
    content, ours = sandwich(), opencl(exclude_ops=excluded)
    interpreter = oracle(content, resolver, [ours])
    for seed, batch in enumerate([1, 3, 1, 3]):
        assert_right(interpreter, content, noise(batch, 8, seed=seed))
    assert compilations == [[(1, 8)]] * partitions + [[(3, 8)]] * partitions
    assert len(delegated_partitions(ours)) == partitions


def test_only_the_latest_plans_are_kept(compilations, monkeypatch):
    monkeypatch.setattr(recent, "MOST_BYTES", 0)
    interpreter = host(content := sandwich(), opencl(plans="exact"))
    for batch in [1, 2, 3, 2, 1]:
        assert_right(interpreter, content, noise(batch, 8))
    assert compilations == [[(batch, 8)] for batch in [1, 2, 3, 1]]


def test_a_shape_that_does_not_fit_is_explained_and_can_be_undone():
    interpreter = host(content := sandwich(), opencl())
    interpreter.resize_tensor_input(0, [1, 5])
    with pytest.raises(RuntimeError, match=r"OpenCL delegate: .*FULLY_CONNECTED"):
        interpreter.allocate_tensors()
    assert_right(interpreter, content, noise(2, 8))


@pytest.mark.parametrize("resolver", RESOLVERS)
def test_partition_behind_a_dynamic_tensor(resolver):
    builder = GraphBuilder()
    x, size = builder.input((6, 8)), builder.input((2,), TensorType.INT32)
    rows = builder.add(op("SLICE"), builder.add(op("NEG"), x), [0, 0], size)
    rows.shape, rows.shape_signature = (1, 8), (-1, 8)
    content, ours = to_bytes(builder.finish(builder.add(op("TANH"), dense(builder, rows)))), opencl(exclude_ops="TANH")
    feeds = [[noise(6, 8, seed=count), np.int32([count, 8])] for count in (2, 5, 0, 2)]
    assert_same(run(oracle(content, resolver, [ours]), *feeds), run(oracle(content), *feeds))
    assert delegated_partitions(ours) == [(0, [0]), (0, [2])]


def test_partition_that_the_host_does_not_prepare_again():
    """A RESHAPE that keeps the byte count does not make every host prepare the nodes behind it."""
    builder = GraphBuilder()
    x, shape = builder.input((12,)), builder.input((2,), TensorType.INT32)
    matrix = builder.add(op("RESHAPE"), x, shape)
    matrix.shape = (1, 12)
    ours = opencl()
    interpreter = host(to_bytes(builder.finish(builder.add(op("SUM"), matrix, [1]))), ours)
    shapes, values = [(2, 6), (12, 1), (3, 4)], noise(12)
    results = run(interpreter, *([values, np.int32(shape)] for shape in shapes))
    assert_same(results, [values.reshape(shape).sum(1) for shape in shapes])
    assert delegated_partitions(ours) == [(0, [1])]


def computed_reshape():
    builder = GraphBuilder()
    x = builder.input((1, 8), shape_signature=(-1, 8))
    shape = builder.add(op("MUL"), builder.add(op("SHAPE"), x, type=TensorType.INT32), [1, 1])
    y = builder.add(op("RESHAPE"), builder.add(op("TANH"), x), shape)
    y.shape = x.shape
    return to_bytes(builder.finish(dense(builder, y), shape))


def test_shape_arithmetic_follows_a_resize():
    interpreter = host(content := computed_reshape(), ours := opencl())
    for batch in [1, 3, 1]:
        assert_right(interpreter, content, noise(batch, 8))
    assert_fully_delegated(ours)


@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
@pytest.mark.parametrize("setting", ["experimental_preserve_all_tensors", "experimental_disable_delegate_clustering"])
def test_shape_arithmetic_where_the_host_cuts_partitions_elsewhere(setting):
    interpreter = host(content := computed_reshape(), ours := opencl(exclude_ops="TANH"), **{setting: True})
    for batch in [1, 3]:
        assert_right(interpreter, content, noise(batch, 8))
    assert 4 in delegated_partitions(ours)[-1][1]


def test_signature_runners(compilations):
    content, ours = two_signatures(), opencl()
    interpreters = host(content, ours), oracle(content)
    for batch in [1, 2, 1]:
        for key in ("TANH", "LOGISTIC"):
            got, want = (each.get_signature_runner(key)(x=noise(batch, 8))["y"] for each in interpreters)
            assert_same([got], [want])
    assert delegated_partitions(ours) == [(0, [0, 1]), (1, [0, 1])]
    assert len(compilations) == 4


@pytest.mark.parametrize("resolver", RESOLVERS)
def test_while_body(resolver):
    content, ours = loop(), opencl()
    interpreter = oracle(content, resolver, [ours])
    for start, batch in [(0, 1), (1, 1), (0, 3), (3, 1)]:
        assert_right(interpreter, content, np.array(start, np.int32), noise(batch, 8))
    assert delegated_partitions(ours) == [(0, [1]), (1, [0]), (2, [0, 1])]
    assert [(refusal.op, "control flow" in refusal.reason) for refusal in ours.report().refused] == [("WHILE", True)]
