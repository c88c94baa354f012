"""The delegate beside the host's own kernels, other delegates, other interpreters and other threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import delegate
from delegate.graph import SparseDimension, Sparsity, TensorType
from delegate.ops import GraphBuilder
from tests.host.models import assert_right, delegated_partitions, dense, host, noise, op, opencl, sandwich
from tests.support.engines import assert_fully_delegated, assert_same, oracle, run, to_bytes
from tests.support.hosts import HOST


def halves(builder):
    return builder.add(op("DEQUANTIZE"), noise(8, 8).astype(np.float16), type=TensorType.FLOAT32)


def sparse(builder):
    """Each row has its diagonal value and one other."""
    stored = builder.constant(noise(16))
    columns = np.sort([[row, (row + 3) % 8] for row in range(8)]).astype(np.int32).ravel()
    levels = SparseDimension(8), SparseDimension(0, np.arange(0, 17, 2, dtype=np.int32), columns)
    stored.shape, stored.sparsity = (8, 8), Sparsity((0, 1), (), levels)
    return builder.add(op("DENSIFY"), stored)


@pytest.mark.parametrize("weights", [halves, sparse])
@pytest.mark.parametrize(
    ("options", "delegated"),
    [({}, [0, 1, 2]), ({"last_delegate_node_index": 1}, [1]), ({"first_delegate_node_index": 2}, [2])],
)
def test_encoded_weights_that_both_sides_may_read(weights, options, delegated):
    builder = GraphBuilder()
    x, shared = builder.input((1, 8), shape_signature=(-1, 8)), weights(builder)
    content = to_bytes(builder.finish(dense(builder, dense(builder, x, shared), shared)))
    interpreter = host(content, ours := opencl(**options))
    for batch in [1, 2]:
        assert_right(interpreter, content, noise(batch, 8))
    assert delegated_partitions(ours) == [(0, delegated)]


def test_the_hosts_default_delegate_takes_the_rest():
    interpreter = host(content := sandwich(), opencl(last_delegate_node_index=0))
    assert_right(interpreter, content, noise(1, 8))
    added = interpreter._get_ops_details()[3:]
    assert [node["op_name"] for node in added[:2]] == ["DELEGATE", "DELEGATE"]


def test_details_are_the_hosts_own():
    def listed(interpreter):
        interpreter.allocate_tensors()
        return [(x["index"], x["name"], x["shape"].tolist()) for x in interpreter.get_tensor_details()]

    assert listed(oracle(content := sandwich(), delegates=[opencl()])) == listed(oracle(content))


def test_a_tiny_model_is_left_to_the_host_by_default():
    interpreter = host(content := sandwich(), ours := delegate.OpenCLDelegate())
    assert_right(interpreter, content, noise(1, 8))
    assert ["would not pay" in refusal.reason for refusal in ours.report().refused] == [True] * 3


@pytest.mark.skipif(HOST == "tflite-runtime", reason="it preserves only the tensors at the edges of a partition")
@pytest.mark.filterwarnings("ignore:.*preserve_all_tensors")
def test_preserved_tensors_are_filled():
    content, keep = sandwich(), {"experimental_preserve_all_tensors": True}
    interpreters = host(content, ours := opencl(), **keep), host(content, **keep)
    indices = [node["outputs"][0] for node in interpreters[1]._get_ops_details()]
    for interpreter in interpreters:
        run(interpreter, [noise(1, 8)])
    assert_same(*([interpreter.get_tensor(index) for index in indices] for interpreter in interpreters))
    assert_fully_delegated(ours)


def test_a_second_delegate_gets_what_the_first_leaves():
    first, second = opencl(exclude_ops="TANH"), opencl()
    interpreter = host(content := sandwich(), first, second)
    for batch in [1, 2]:
        assert_right(interpreter, content, noise(batch, 8))
    assert (delegated_partitions(first), delegated_partitions(second)) == ([(0, [0]), (0, [2])], [(0, [1])])


def test_one_delegate_in_several_interpreters_on_other_threads():
    content, ours = sandwich(), opencl(exclude_ops="TANH")
    interpreters = [host(content, ours) for _ in range(3)]
    interpreters.append(delegate.Interpreter(model_content=content, experimental_delegates=[ours]))
    feeds = [[[noise(1, 8, seed=100 * thread + turn)] for turn in range(50)] for thread in range(4)]
    for interpreter in interpreters[:2]:
        interpreter.allocate_tensors()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda interpreter, own: run(interpreter, *own), interpreters, feeds))
    for got, own in zip(results, feeds, strict=True):
        assert_same(got, run(oracle(content), *own))
    assert delegated_partitions(ours) == [(0, [0]), (0, [2])]


def test_steady_invokes_bind_nothing(monkeypatch):
    interpreter = host(content := sandwich(), opencl())
    run(interpreter, [noise(1, 8)])
    monkeypatch.setattr("delegate.host.kernel.Kernel._bind", None)
    assert_right(interpreter, content, noise(1, 8, seed=1))
