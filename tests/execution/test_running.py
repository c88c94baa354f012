"""Shapes found at run time, state, and control flow around delegated partitions."""

import numpy as np
import pytest

from delegate.graph import Model, Signature, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.resources import AssignVariable, ReadVariable, VarHandle
from delegate.ops.control.subgraphs import CallOnce
from tests.cases import CASES
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.subgraphs import call

OWN_PATHS = ["numpy", "cpu-schedules"]
ADD = REGISTRY["ADD"]()
VALUES = np.arange(6, dtype=np.float32)
AROUND_PARTITIONS = [
    "IF-branches-differ-in-shape",
    "WHILE-counts",
    "WHILE-grows",
    "STABLEHLO_COMPOSITE-called-twice",
    "ASSIGN_VARIABLE-float",
]


@pytest.mark.parametrize("name", AROUND_PARTITIONS)
def test_the_device_takes_the_arithmetic_within_control_flow(name):
    (case,) = (case for case in CASES if case.name == name)
    content, feeds = to_bytes(case.model()), case.feeds()
    interpreter, opencl = engine(content, "cpu-schedules")
    assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    assert opencl.report().kernels
    assert not {refusal.op for refusal in opencl.report().refused} & {"ADD", "MUL", "LESS", "CONCATENATION"}


@pytest.mark.parametrize("path", OWN_PATHS)
def test_shapes_that_come_at_run_time_and_a_failed_invoke(path):
    builder = GraphBuilder()
    reshaped = builder.add(REGISTRY["RESHAPE"](), builder.input((6,)), builder.input((2,), TensorType.INT32))
    reshaped.shape = (2, 3)
    row = np.float32([10, 20, 30])
    interpreter = engine(to_bytes(builder.finish(builder.add(ADD, reshaped, row))), path)[0]
    for shape, culprit in [((2, 3), None), ((4, 2), "RESHAPE"), ((6, 1), None), ((3, 2), "ADD"), ((2, 3), None)]:
        feed = [VALUES, np.int32(shape)]
        if culprit:
            with pytest.raises(RuntimeError, match=culprit):
                run(interpreter, feed)
        else:
            assert_same(run(interpreter, feed), [VALUES.reshape(shape) + row])
            assert interpreter.get_output_details()[0]["shape"].tolist() == [shape[0], 3]


def counter():
    """Two signatures that add to one variable, and the subgraph that starts it at 100."""

    def handle(builder):
        return builder.add(VarHandle(shared_name="count"), type=TensorType.RESOURCE)

    def adding(step):
        builder = GraphBuilder()
        builder.add_node(CallOnce(2))
        x, variable = builder.input((1,)), handle(builder)
        total = builder.add(ADD, *call(builder, ReadVariable(), [variable], [x]), builder.add(ADD, x, step))
        builder.add_node(AssignVariable(), variable, total)
        return builder.finish(total)

    start, graphs = GraphBuilder(), [adding(1.0), adding(10.0)]
    start.add_node(AssignVariable(), handle(start), [100.0])
    signatures = {
        key: Signature(index, {"x": graph.inputs[0]}, {"total": graph.outputs[0]})
        for index, (key, graph) in enumerate(zip(("one", "ten"), graphs, strict=True))
    }
    return to_bytes(Model([*graphs, start.finish()], signatures))


@pytest.mark.parametrize("path", OWN_PATHS)
def test_signatures_share_resources_which_a_reset_leaves_alone(path):
    def totals(interpreter):
        for key in ("ten", "one", "ten"):
            yield interpreter.get_signature_runner(key)(x=np.float32([0]))["total"].item()
            interpreter.reset_all_variables()

    assert list(totals(engine(counter(), path)[0])) == list(totals(oracle(counter()))) == [110, 111, 121]


@pytest.mark.parametrize("path", OWN_PATHS)
def test_variable_tensors_last_until_a_reset_and_profile_is_one_step(path):
    builder, weights = GraphBuilder(), np.float32([[0.5, 0.25], [1, 2]])
    x, state = builder.input((1, 2)), builder.variable((1, 2))
    content = to_bytes(builder.finish(builder.add(REGISTRY["RNN"](), x, weights, weights, np.float32([1, 2]), state)))
    feed = [np.float32([[1, 2]])]
    first, second, third = run(oracle(content), feed, feed, feed)
    interpreter = engine(content, path)[0]
    assert_same(run(interpreter, feed, feed), [first, second])
    interpreter.reset_all_variables()
    assert_same(run(interpreter, feed), [first])
    interpreter.profile()
    assert_same(run(interpreter, feed), [third])
