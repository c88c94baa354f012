"""Which nodes are claimed, and what the report says. Claiming builds no kernel."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import delegate
from delegate.graph import TensorType
from delegate.ops import Opaque
from tests.support.comparing import compare, delegated_nodes
from tests.support.dags import dag
from tests.support.rewriting import Sketch

SCHEMA = json.loads((Path(__file__).resolve().parents[2] / "schema" / "report.schema.json").read_text())


def claim(graph, fallback="numpy", **options):
    opencl = delegate.OpenCLDelegate(**{"selection": "all", **options})
    opencl.apply(None, fallback).claim(graph, 0)
    report = opencl.report()
    jsonschema.validate(json.loads(json.dumps(report.as_dict())), SCHEMA)
    assert sorted(node for part in report.partitions for node in part.nodes) == list(range(report.nodes))
    left = [node for part in report.partitions if not part.delegated for node in part.nodes]
    assert [refusal.node for refusal in report.refused] == sorted(left)
    assert report.delegated_nodes == report.nodes - len(left)
    return report


def chain(names, shape=(1, 8)):
    add = Sketch()
    x = add.input(*shape)
    for name in names.split():
        x = add(name, x)
    return add.finish(x)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0], [2, 3, 4], [6, 7]]),
        ({"max_delegated_partitions": 2}, [[2, 3, 4], [6, 7]]),
        ({"max_delegated_partitions": 0}, []),
        ({"min_nodes_per_partition": 3}, [[2, 3, 4]]),
        ({"first_delegate_node_index": 3}, [[3, 4], [6, 7]]),
        ({"last_delegate_node_index": 3}, [[0], [2, 3]]),
    ],
)
def test_limits(options, expected):
    report = claim(chain("ABS TANH NEG ABS NEG TANH ABS NEG"), exclude_ops=["TANH"], **options)
    assert delegated_nodes(report) == expected
    for refusal in report.refused:
        assert ("exclude_ops" if refusal.op == "TANH" else next(iter(options))) in refusal.reason


def test_boundaries_are_the_files_tensor_indices():
    report = claim(chain("ABS TANH NEG"), exclude_ops=["TANH"])
    assert [(part.inputs, part.outputs) for part in report.partitions] == [([0], [1]), ([1], [2]), ([2], [3])]


def test_each_refusal_has_its_own_reason():
    add = Sketch()
    x = add.input(2, 3)
    reshaped = add("RESHAPE", x, add.builder.input((2,), TensorType.INT32))
    graph = add.finish(reshaped, add("CAST", x, type=TensorType.FLOAT64), add("NEG", x), add("ABS", x))
    graph.nodes[2].op = Opaque("Mystery", 32)
    shape, kind, unknown = claim(graph).refused
    assert "known only at run time" in shape.reason
    assert "float64" in kind.reason.lower()
    assert (unknown.op, unknown.reason) == ("Mystery", "the op is not implemented")


def test_a_graph_with_a_cycle_is_left_whole():
    assert all("cycle" in refusal.reason for refusal in claim(dag(2, [(0, 1), (1, 0)])).refused)


@pytest.mark.parametrize(("fallback", "schedules"), [("numpy", "gpu"), ("host", "cpu")])
def test_auto_leaves_a_tiny_model_and_says_why(fallback, schedules):
    """The native device starts sooner than NumPy does, and a driver later."""
    (refusal,) = claim(chain("ABS"), fallback, selection="auto", schedules=schedules).refused
    assert "would not pay" in refusal.reason


@pytest.mark.parametrize("fallback", ["numpy", "host"])
def test_auto_takes_heavy_work(fallback):
    add = Sketch()
    graph = add.finish(add.layer("CONV_2D", add.input(1, 56, 56, 64), 64, 3, 3, 64))
    assert claim(graph, fallback, selection="auto").refused == []


def test_a_constant_that_is_an_output_stays_with_the_interpreter():
    add = Sketch()
    constant = add("NEG", np.float32([1, 2]))
    graph = add.finish(constant, add("ADD", add.input(2), constant))
    assert delegated_nodes(compare(graph, "host", selection="all")) == [[1]]


def test_there_is_no_report_before_a_model():
    with pytest.raises(RuntimeError, match="nothing to report"):
        delegate.OpenCLDelegate().report()


def test_auto_does_not_credit_a_host_with_more_threads_than_cores():
    add, opencl = Sketch(), delegate.OpenCLDelegate()
    opencl.apply(4096, "host").claim(add.finish(add.layer("CONV_2D", add.input(1, 56, 56, 64), 64, 3, 3, 64)), 0)
    assert opencl.report().refused == []
