"""Ops that a host has no kernel for."""

from dataclasses import replace

import pytest

from delegate.graph import Node
from delegate.ops import REGISTRY
from tests.cases import CASES
from tests.support.engines import assert_same, engine, run, to_bytes


@pytest.mark.parametrize("name", ["Flex-erf-tiny", "TransformLandmarks-2d"])
def test_they_are_delegated_although_that_would_not_pay(name):
    (case,) = (case for case in CASES if case.name == name)
    model, (feed, _) = case.model(), case.feeds()
    graph = model.subgraphs[0]
    # A node that stays with the host, so that the partition is not the whole model.
    graph.tensors.append(negated := replace(graph.outputs[0], name="negated"))
    graph.nodes.append(Node(REGISTRY["NEG"](), [*graph.outputs], [negated]))
    graph.outputs = [negated]
    interpreter, opencl = engine(to_bytes(model), "host", selection="auto", exclude_ops=["NEG"])
    assert_same(run(interpreter, feed), [-case.expected(*feed)[0]])
    assert opencl.report().delegated_nodes == 1
