"""Resource variables as the state of partitions."""

import numpy as np
import pytest

from delegate.graph import Model, Signature, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.resources import AssignVariable, ReadVariable, VarHandle
from delegate.ops.control.subgraphs import CallOnce
from tests.support.engines import assert_same, engine, oracle, run, to_bytes
from tests.support.subgraphs import call

FEEDS = [[np.arange(4, dtype=np.float32).reshape(2, 2) + step] for step in range(4)]


class Script:
    """A subgraph with one input, whose variables `a` and `b` start as ones and twos."""

    def __init__(self, initializer=1):
        self.builder = GraphBuilder()
        self.x = self.builder.input((2, 2))
        if initializer:
            self.builder.add_node(CallOnce(initializer))

    def __call__(self, name, *inputs):
        return self.builder.add(REGISTRY[name](), *inputs)

    def read(self, name):
        return call(self.builder, ReadVariable(), [handle(self.builder, name)], [self.x])[0]

    def assign(self, name, value):
        self.builder.add_node(AssignVariable(), handle(self.builder, name), value)


def handle(builder, name):
    return builder.add(VarHandle(shared_name=name), type=TensorType.RESOURCE)


def initializer():
    builder = GraphBuilder()
    for value, name in enumerate("ab", start=1):
        builder.add_node(AssignVariable(), handle(builder, name), np.full((2, 2), value, np.float32))
    return builder.finish()


def swapped(do):
    a, b = do.read("a"), do.read("b")
    do.assign("a", do("ADD", b, do.x))
    do.assign("b", a)
    return [a, b]


def read_between_assignments(do):
    before = do.read("a")
    do.assign("a", do.x)
    between = do.read("a")
    do.assign("a", do("ADD", do("NEG", before), between))
    return [do("MUL", between, do.read("b")), do.read("a"), do.read("b")]


def assigned_in_another_shape(do):
    total = do("ADD", do.read("a"), do.x)
    do.assign("a", do("RESHAPE", total, [4]))
    return [total]


def across_partitions(do):
    first = do.read("a")
    do.assign("a", do("ADD", first, do.x))
    do.assign("a", do("ADD", do("NEG", do.read("a")), do.x))
    return [do("MUL", first, do("NEG", do.read("a")))]


def content_of(body):
    do = Script()
    return to_bytes(Model([do.builder.finish(*body(do)), initializer()]))


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize("body", [swapped, read_between_assignments, assigned_in_another_shape])
def test_a_streaming_model_is_one_partition(body, path):
    content = content_of(body)
    interpreter, opencl = engine(content, path)
    assert_same(run(interpreter, *FEEDS), run(oracle(content), *FEEDS))
    report = opencl.report()
    assert [refusal.op for refusal in report.refused] == ["CALL_ONCE"]
    assert sum(part.delegated for part in report.partitions if part.subgraph == 0) == 1


@pytest.mark.parametrize("excluded", ["NEG", "READ_VARIABLE", "ASSIGN_VARIABLE", "VAR_HANDLE"])
def test_partitions_and_numpy_share_a_variable(excluded):
    content = content_of(across_partitions)
    interpreter, opencl = engine(content, "cpu-schedules", exclude_ops=[excluded])
    assert_same(run(interpreter, *FEEDS), run(oracle(content), *FEEDS))
    assert {refusal.op for refusal in opencl.report().refused} <= {"CALL_ONCE", "VAR_HANDLE", excluded}


def test_a_profile_is_one_step():
    content = content_of(swapped)
    interpreter = engine(content, "cpu-schedules")[0]
    run(interpreter, FEEDS[0])
    interpreter.profile()
    assert_same(run(interpreter, FEEDS[0]), run(oracle(content), *[FEEDS[0]] * 3)[-2:])


def test_signatures_see_one_anothers_assignments():
    graphs, signatures = [], {}
    for index, body in enumerate([swapped, assigned_in_another_shape, lambda do: [do("ADD", do.read("b"), do.x)]]):
        do = Script(initializer=3)
        graphs.append(do.builder.finish(*body(do)))
        signatures[str(index)] = Signature(index, {"x": do.x}, {"y": graphs[-1].outputs[0]})
    content = to_bytes(Model([*graphs, initializer()], signatures))
    ours, opencl = engine(content, "cpu-schedules")

    def results(interpreter):
        return [interpreter.get_signature_runner(key)(x=FEEDS[1][0])["y"] for key in "2002210120"]

    assert_same(results(ours), results(oracle(content)))
    assert {refusal.op for refusal in opencl.report().refused} == {"CALL_ONCE"}


def test_a_read_before_any_assignment_fails_the_invoke():
    do = Script(initializer=None)
    interpreter, opencl = engine(to_bytes(do.builder.finish(do("ADD", do.read("a"), do.x))), "cpu-schedules")
    with pytest.raises(RuntimeError, match=r"READ_VARIABLE.*read before it is assigned"):
        run(interpreter, FEEDS[0])
    assert opencl.report().refused == []
