"""Loops, composites and moving slices as part of a partition."""

import numpy as np
import pytest

import delegate
from delegate.compiler.target import Target
from delegate.delegation.selection.costs import MOST_VARIANTS
from delegate.graph import Model, Quantization, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.subgraphs import Composite, If, While
from delegate.passes import optimize
from delegate.passes.inlining import MOST_NODES, inline_control_flow
from tests.compiler.compiling import compiled
from tests.support.engines import assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.subgraphs import call, subgraph

WIDTH = 32
WEIGHTS = np.random.default_rng(0).uniform(-0.3, 0.3, (WIDTH, WIDTH)).astype(np.float32)


def add(builder, name, *inputs, type=None, **options):
    return builder.add(REGISTRY[name](**options), *inputs, type=type)


def some_rows(tensor):
    tensor.shape, tensor.shape_signature = (1, WIDTH), (-1, WIDTH)
    return tensor


def noise(*shape):
    return [[np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)] for seed in (1, 2)]


def loop(builder, turns, carried, step, first=1):
    """The results, and the subgraphs `first` and `first + 1`. `step` takes a builder, the turn and `carried`."""
    start = [builder.constant(0), turns if hasattr(turns, "type") else builder.constant(turns), *carried]
    condition = subgraph(start, lambda inner, turn, end, *_: add(inner, "LESS", turn, end, type=TensorType.BOOL))
    body = subgraph(start, lambda inner, turn, end, *rest: [add(inner, "ADD", turn, 1), end, *step(inner, turn, *rest)])
    return call(builder, While(first, first + 1), start, like=start)[2:], [condition, body]


def looping(turns, step, shape=(2, 3)):
    builder = GraphBuilder()
    results, callees = loop(builder, turns, [builder.input(shape)], lambda inner, turn, x: [step(inner, turn, x)])
    return Model([builder.finish(*results), *callees])


def by_slices(builder, turn, rows, row):
    def pair(first, second):
        return add(builder, "PACK", first, second, values_count=2)

    head = some_rows(add(builder, "SLICE", rows, [0, 0], pair(turn, -1)))
    tail = some_rows(add(builder, "SLICE", rows, pair(add(builder, "ADD", turn, 1), 0), [-1, -1]))
    return add(builder, "CONCATENATION", head, row, tail)


def by_update(builder, turn, rows, row):
    return add(builder, "DYNAMIC_UPDATE_SLICE", rows, row, add(builder, "PACK", turn, 0, values_count=2))


def recurrence(turns, store):
    """As Keras writes one: the number of turns is the length of the input, and each result is stored in a list."""

    def step(inner, turn, x, state, rows):
        product = add(inner, "FULLY_CONNECTED", state, WEIGHTS, np.arange(WIDTH, dtype=np.float32) / 100)
        state = add(inner, "TANH", add(inner, "ADD", product, add(inner, "GATHER", x, turn)))
        return [x, state, store(inner, turn, rows, state)]

    builder = GraphBuilder()
    x = builder.input((turns, WIDTH))
    length = add(builder, "GATHER", add(builder, "SHAPE", x, type=TensorType.INT32), 0)
    carried = [x, builder.constant(np.ones((1, WIDTH), np.float32)), add(builder, "NEG", x)]
    (_, state, rows), callees = loop(builder, length, carried, step)
    return Model([builder.finish(state, rows), *callees])


def check(model, feeds, path="cpu-schedules", **options):
    content = to_bytes(model)
    interpreter, opencl = engine(content, path, **options)
    assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    return opencl


def assert_one_partition(opencl):
    assert_fully_delegated(opencl)
    (partition,) = opencl.report().partitions
    assert partition.nodes == list(range(opencl.report().nodes))


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize("store", [by_slices, by_update])
def test_a_recurrence_is_one_partition(store, path):
    assert_one_partition(check(recurrence(6, store), noise(6, WIDTH), path))


def test_a_resize_changes_the_number_of_turns():
    content = to_bytes(recurrence(6, by_slices))
    (ours, opencl), theirs = engine(content, "cpu-schedules"), oracle(content)
    for interpreter in (ours, theirs):
        interpreter.resize_tensor_input(0, (9, WIDTH))
    assert_same(run(ours, *noise(9, WIDTH)), run(theirs, *noise(9, WIDTH)))
    assert_one_partition(opencl)


@pytest.mark.parametrize("store", [by_slices, by_update])
def test_more_turns_add_no_code_no_weights_and_no_copy_of_the_list(store):
    def plan(turns):
        subgraphs = recurrence(turns, store).subgraphs
        optimize(graph := inline_control_flow(subgraphs[0], subgraphs))
        return compiled(graph, Target()).plan

    short, long = plan(8), plan(24)
    assert short.source.count("void ") == long.source.count("void ")
    assert long.constants.nbytes - short.constants.nbytes < 2 * WEIGHTS.nbytes
    assert len(long.profile_launches) - len(short.profile_launches) == 16
    assert long.arena_bytes - short.arena_bytes <= 2 * 16 * WIDTH * 4  # The input and the output.


def nested():
    def outer(inner, turn, x):
        results, found = loop(inner, turn, [x], lambda innermost, _, y: [add(innermost, "ADD", y, 0.5)], first=3)
        callees.extend(found)
        return add(inner, "NEG", *results)

    callees = []
    return Model([*looping(4, outer).subgraphs, *callees])


def alternating():
    def step(inner, turn, x):
        return call(inner, If(3, 4), [add(inner, "LESS", turn, 2, type=TensorType.BOOL), x], like=[x])[0]

    model = looping(3, step)
    branches = [subgraph(model.subgraphs[0].inputs, lambda inner, x, op=op: add(inner, op, x)) for op in ("NEG", "EXP")]
    return Model([*model.subgraphs, *branches])


UNROLLED = {
    "no turn": looping(0, lambda inner, turn, x: add(inner, "NEG", x)),
    "grows": looping(3, lambda inner, turn, x: add(inner, "CONCATENATION", x, add(inner, "EXP", x))),
    "uses its counter": looping(3, lambda b, turn, x: add(b, "ADD", x, add(b, "CAST", turn, type=x.type))),
    "reads one value twice": looping(4, lambda inner, turn, x: add(inner, "MUL", x, x)),
    "nested": nested(),
    "branches on its counter": alternating(),
}


@pytest.mark.parametrize("name", UNROLLED)
def test_loops_that_are_unrolled(name):
    assert_one_partition(check(UNROLLED[name], noise(2, 3)))


def test_a_loop_around_a_composite_of_dynamic_range_weights():
    def layer(inner, x):
        weights = inner.constant((WEIGHTS * 400).astype(np.int8))
        weights.quantization = Quantization(np.float32([1 / 400]), np.int64([0]))
        return add(inner, "FULLY_CONNECTED", x, weights, None)

    model = looping(3, lambda inner, turn, x: call(inner, Composite(3, "test.layer"), [x], [x])[0], (1, WIDTH))
    assert_one_partition(check(Model([*model.subgraphs, subgraph(model.subgraphs[0].inputs, layer)]), noise(1, WIDTH)))


def growing(builder, turn, x):
    return add(builder, "NEG", add(builder, "CONCATENATION", x, np.ones((1, 3), np.float32)))


def test_turns_that_differ_only_in_a_number_share_their_kernel():
    model = looping(200, lambda b, turn, x: add(b, "ADD", add(b, "SOFTMAX", x), add(b, "CAST", turn, type=x.type)))
    assert_one_partition(check(model, noise(2, 3)))
    plan = compiled(inline_control_flow(model.subgraphs[0], model.subgraphs), Target()).plan
    assert len(plan.code.functions) < 10


@pytest.mark.parametrize(
    ("turns", "step", "options", "reason"),
    [
        (MOST_NODES, lambda inner, turn, x: add(inner, "NEG", x), {}, f"more than {MOST_NODES} nodes"),
        (MOST_VARIANTS + 16, growing, {}, "its turns differ"),
        (3, lambda b, turn, x: add(b, "NEG", add(b, "ABS", x)), {"exclude_ops": ["ABS"]}, "ABS, which is listed"),
    ],
)
def test_a_loop_that_stays_in_python_has_its_body_delegated(turns, step, options, reason):
    report = check(looping(turns, step), noise(2, 3), **options).report()
    (refusal,) = (refusal for refusal in report.refused if refusal.op != "ABS")
    assert (refusal.op, reason in refusal.reason) == ("WHILE", True)
    assert any(part.delegated and part.subgraph == 2 for part in report.partitions)


def test_preserved_tensors_of_a_body_can_be_read():
    model = looping(2, lambda inner, turn, x: add(inner, "NEG", x))
    interpreter = delegate.Interpreter(model_content=to_bytes(model), experimental_preserve_all_tensors=True)
    (result,) = run(interpreter, noise(2, 3)[0])
    body = model.subgraphs[2]
    assert_same([interpreter.get_tensor(body.tensors.index(body.outputs[-1]), 2)], [result])


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_a_slice_that_begins_where_an_input_says(index):
    builder = GraphBuilder()
    x, begin = builder.input((5, 3, 7)), builder.input((3,), TensorType.of(index))
    content = to_bytes(builder.finish(add(builder, "SLICE", x, begin, index([2, 3, 4]))))
    interpreter, opencl = engine(content, "cpu-schedules")
    (values,), _ = noise(5, 3, 7)
    feeds = [[values, index(start)] for start in ([0, 0, 0], [3, 0, 1], [1, 0, 3])]
    assert_same(run(interpreter, *feeds), run(oracle(content), *feeds))
    assert_one_partition(opencl)
    for start in ([4, 0, 0], [0, 1, 0], [0, 0, -1]):
        with pytest.raises(RuntimeError, match="out of range"):
            run(interpreter, [values, index(start)])


def test_a_very_long_sequence_stays_on_numpy():
    builder, weights = GraphBuilder(), np.float32([[0.5]])
    x, state = builder.input((1, 20_001, 1)), builder.variable((1, 1))
    result = add(builder, "UNIDIRECTIONAL_SEQUENCE_RNN", x, weights, weights, np.float32([1]), state)
    (refusal,) = check(Model([builder.finish(result)]), noise(1, 20_001, 1)[:1]).report().refused
    assert "sequence is too long" in refusal.reason
