"""Models that cannot run are refused at allocation, by a message that names the cause."""

import numpy as np
import pytest
from tflite import BuiltinOperator

from delegate.graph import Graph, Model, Node, Tensor, TensorType
from delegate.graph.validation import MAX_NESTING, MAX_RANK
from delegate.ops import REGISTRY, GraphBuilder, Opaque
from delegate.ops.control.hashtables import Hashtable, HashtableFind
from delegate.ops.control.resources import ReadVariable, VarHandle
from delegate.ops.control.subgraphs import Composite, If, While
from tests.support.engines import assert_same, engine, run, to_bytes
from tests.support.subgraphs import call, subgraph

ADD, NEG, RESHAPE = (REGISTRY[name]() for name in ("ADD", "NEG", "RESHAPE"))


def refusal(model, path="numpy"):
    interpreter = engine(to_bytes(model), path)[0]
    with pytest.raises(RuntimeError) as caught:
        interpreter.allocate_tensors()
    return str(caught.value)


def wired(*nodes, shape=(2,)):
    """Nodes as (op, names read, names written), over tensors a to d. The input is a, and the output is c."""
    tensors = {name: Tensor(name, TensorType.FLOAT32, shape) for name in "abcd"}
    built = [Node(op, [tensors.get(x) for x in read], [tensors[x] for x in written]) for op, read, written in nodes]
    return Graph(list(tensors.values()), built, [tensors["a"]], [tensors["c"]])


def calling(index):
    return wired((Composite(index), "a", "c"))


def test_one_message_names_every_missing_op_and_what_to_do():
    flex, edge, own = (Opaque(name, BuiltinOperator.CUSTOM) for name in ("FlexSaveV2", "edgetpu-custom-op", "Mine"))
    builtin = Opaque("STABLEHLO_SORT", BuiltinOperator.STABLEHLO_SORT)
    main = wired((flex, "a", "b"), (edge, "b", "d"), (Composite(1), "d", "c"))
    message = refusal(Model([main, wired((own, "a", "b"), (builtin, "b", "c"))]))
    for part in ("FlexSaveV2", "2.19", "edgetpu-custom-op", "Edge TPU", "Mine", "custom_ops", "STABLEHLO_SORT"):
        assert part in message


def test_a_subgraph_that_is_never_called_does_not_matter():
    model = Model([wired((NEG, "a", "c")), wired((Opaque("Mine", BuiltinOperator.CUSTOM), "d", "c"))])
    assert_same(run(engine(to_bytes(model), "numpy")[0], [np.float32([1, 2])]), [np.float32([-1, -2])])


BAD_MODELS = {
    "node 0 (ADD) reads 'c' before it is written": wired((ADD, "ac", "b"), (NEG, "b", "c")),
    "reads 'c' before it is written": wired((NEG, "c", "c")),
    "reads 'd', which has no data": wired((ADD, "ad", "c")),
    "an output is 'c', which has no data": wired((NEG, "a", "b")),
    "node 1 (NEG) writes 'c'": wired((NEG, "a", "c"), (NEG, "a", "c")),
    "node 0 (NEG) writes 'a'": wired((NEG, "a", "a"), (NEG, "a", "c")),
    "RESHAPE (writing 'c'): it cannot take 3 inputs": wired((RESHAPE, "aaa", "c")),
    "VAR_HANDLE (writing 'c'): it cannot take 1 inputs": wired((VarHandle(), "a", "c")),
    "an input that it needs is omitted": wired((ADD, "a-", "c")),
    "it has 2 outputs, not 1": wired((NEG, "a", "bc")),
    "bytes at one time": wired((NEG, "a", "b"), (ADD, "ab", "c"), shape=(2**16, 2**15)),
    "calls subgraph 5": calling(5),
    "calls subgraph -1": calling(-1),
    "in a circle": Model([calling(1), calling(0)]),
    "nest more than": Model([*map(calling, range(1, MAX_NESTING + 2)), wired((NEG, "a", "c"))]),
    "subgraph 1 takes 1 inputs": Model([wired((Composite(1), "aa", "c")), wired((NEG, "a", "c"))]),
    "subgraph 1 gives (FLOAT32), not (BOOL)": Model([wired((While(1, 1), "a", "c")), wired((NEG, "a", "c"))]),
    "must be one value": Model([wired((If(1, 1), "aa", "c")), wired((NEG, "a", "c"))]),
    "cannot be of type FLOAT32": Model([wired((If(1, 1), "aa", "c"), shape=()), wired((NEG, "a", "c"))]),
    "must be one handle": wired((ReadVariable(), "a", "c")),
}


@pytest.mark.parametrize("path", ["numpy", "cpu-schedules"])
@pytest.mark.parametrize("message", BAD_MODELS)
def test_bad_model(message, path):
    assert message in refusal(BAD_MODELS[message], path)


@pytest.mark.parametrize("shape", [(1,) * (MAX_RANK + 1), (2**20, 2**20), (0, 2**30, 2**30)])
def test_an_input_resized_over_a_limit_is_named(shape):
    interpreter = engine(to_bytes(wired((NEG, "a", "c"))), "numpy")[0]
    interpreter.resize_tensor_input(0, shape)
    with pytest.raises(RuntimeError, match=r"tensor 'a'.* over the limit"):
        interpreter.allocate_tensors()


def test_a_result_over_the_limit_names_its_node():
    builder = GraphBuilder()
    column, row = builder.input((1, 1)), builder.input((1, 2**20))
    graph = builder.finish(builder.add(ADD, column, row))
    column.shape = (2**20, 1)
    assert "ADD (writing 'add_2'): shape [1048576, 1048576] is over the limit" in refusal(graph)


def test_the_deepest_nesting_runs():
    model = Model([*map(calling, range(1, MAX_NESTING + 1)), wired((NEG, "a", "c"))])
    assert_same(run(engine(to_bytes(model), "numpy")[0], [np.float32([1, 2])]), [np.float32([-1, -2])])


@pytest.mark.parametrize("words", [[2, 12, 13], [1, 13, 12], [1, 12, 99], [1, -4, 13], [1]])
def test_damaged_strings(words):
    stored = np.frombuffer(np.array(words, np.int32).tobytes() + b"x", np.uint8)
    text = Tensor("text", TensorType.STRING, (1,), stored)
    assert "tensor 'text'" in refusal(Graph([text], outputs=[text]))


def unassigned(builder):
    return builder.add(ReadVariable(), builder.add(VarHandle("", "v"), type=TensorType.RESOURCE), type=TensorType.INT32)


def unfilled(builder):
    table = builder.add(Hashtable(), type=TensorType.RESOURCE)
    return builder.add(HashtableFind(), table, ["key"], np.zeros(1, np.int64), type=TensorType.INT64)


@pytest.mark.parametrize(("body", "message"), [(unassigned, "'v'.* before it is assigned"), (unfilled, "is filled")])
def test_a_resource_that_is_used_too_early_fails_the_invoke(body, message):
    with pytest.raises(RuntimeError, match=message):
        run(engine(to_bytes(subgraph([], body)), "numpy")[0], [])


def test_a_condition_of_several_values_fails_the_invoke():
    builder = GraphBuilder()
    flags = builder.input((2,), TensorType.BOOL)
    model = Model([builder.finish(*call(builder, While(1, 1), [flags], [flags])), subgraph([flags], lambda _, x: x)])
    with pytest.raises(RuntimeError, match=r"WHILE.*must be one value"):
        run(engine(to_bytes(model), "numpy")[0], [np.array([False, False])])
