"""A branch or loop body that cannot take the present shapes fails only if it runs."""

import numpy as np
import pytest

from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.subgraphs import Composite, If, StablehloCase, While
from tests.support.engines import PATHS, assert_same, engine, oracle, run, to_bytes
from tests.support.subgraphs import call, subgraph

STORED = (6, 8)


def add(builder, name, *inputs, type=None, **options):
    return builder.add(REGISTRY[name](**options), *inputs, type=type)


def plus_fifth_row(builder, x):
    row = add(builder, "STRIDED_SLICE", add(builder, "TANH", x), [4], [5], [1], shrink_axis_mask=1)
    return add(builder, "ADD", x, row)


def negated(builder, x):
    return add(builder, "NEG", x)


def has_fifth_row(builder, x):
    rows = add(builder, "SHAPE", x, type=TensorType.INT32)
    return add(builder, "GREATER", add(builder, "SLICE", rows, [0], [1]), 4, type=TensorType.BOOL)


def has_positive_sum(builder, x):
    return add(builder, "GREATER", add(builder, "SUM", x, [0, 1]), 0.0, type=TensorType.BOOL)


def branch(builder, x, guard, first=1, guarded=plus_fifth_row):
    (result,) = call(builder, If(first, first + 1), [guard(builder, x), x], [x])
    return result, [subgraph([x], guarded), subgraph([x], negated)]


def case(builder, x, guard):
    index = add(builder, "CAST", guard(builder, x), type=TensorType.INT32)
    (result,) = call(builder, StablehloCase((1, 2)), [index, x], [x])
    return result, [subgraph([x], negated), subgraph([x], plus_fifth_row)]


def loop(builder, x, guard):
    carried = [guard(builder, x), x]
    condition = subgraph(carried, lambda inner, again, x: add(inner, "LOGICAL_AND", again, again))
    body = subgraph(carried, lambda inner, again, x: [add(inner, "LOGICAL_NOT", again), plus_fifth_row(inner, x)])
    return call(builder, While(1, 2), carried, carried)[1], [condition, body]


def nested(builder, x, guard):
    inner = GraphBuilder()
    result, branches = branch(inner, inner.input(x.shape), guard, first=2)
    return call(builder, Composite(1, "test.guarded"), [x], [x])[0], [inner.finish(result), *branches]


def content_of(control, guard, **details):
    builder = GraphBuilder()
    result, called = control(builder, builder.input(STORED), guard, **details)
    return to_bytes(Model([builder.finish(add(builder, "MUL", result, 2.0)), *called]))


def answer(interpreter, rows, value):
    interpreter.resize_tensor_input(0, (rows, STORED[1]))
    return run(interpreter, [value * np.linspace(1, 2, rows * STORED[1], dtype=np.float32).reshape(rows, -1)])


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("guard", [has_fifth_row, has_positive_sum])
@pytest.mark.parametrize("control", [branch, case, loop, nested])
@pytest.mark.parametrize("turns", [[(3, -1), (7, 1)], [(7, 1), (2, -1), (6, 1)]], ids=["short-first", "long-first"])
def test_what_does_not_run_does_not_fail(turns, control, guard, path):
    content, resolver = content_of(control, guard), "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter, opencl = engine(content, path, resolver)
    for rows, value in turns:
        assert_same(answer(interpreter, rows, value), answer(oracle(content, resolver), rows, value))
    if opencl:
        report = opencl.report()
        assert report.delegated_nodes
        assert {refusal.op for refusal in report.refused} <= {"IF", "STABLEHLO_CASE", "WHILE", "STABLEHLO_COMPOSITE"}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("control", [branch, case, loop])
def test_what_runs_fails_and_leaves_the_interpreter_usable(control, path):
    content, resolver = content_of(control, has_positive_sum), "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    interpreter, _ = engine(content, path, resolver)
    expected = answer(oracle(content, resolver), 3, -1)
    with pytest.raises(RuntimeError, match=r"STRIDED_SLICE.*index 4 is out of bounds"):
        answer(interpreter, 3, 1)
    assert_same(answer(interpreter, 3, -1), expected)


def plus_missing_constant(builder, x):
    return add(builder, "ADD", x, add(builder, "GATHER", np.float32([1, 2]), [7]))


def plus_huge_sum(builder, x):
    wide = add(builder, "BROADCAST_TO", x, [2**26, *STORED])
    return add(builder, "SUM", add(builder, "NEG", wide), [0])


@pytest.mark.parametrize("path", ["numpy", "cpu-schedules"])
@pytest.mark.parametrize(("guarded", "message"), [(plus_missing_constant, "GATHER"), (plus_huge_sum, "over the limit")])
def test_bad_constants_and_too_much_memory_wait_for_a_run_too(guarded, message, path):
    interpreter, _ = engine(content_of(branch, has_positive_sum, guarded=guarded), path)
    x = np.ones(STORED, np.float32)
    assert_same(run(interpreter, [-x]), [2 * x])
    with pytest.raises(RuntimeError, match=message):
        run(interpreter, [x])
