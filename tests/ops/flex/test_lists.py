"""Tensor lists in loops whose length is open, and their faults."""

import numpy as np
import pytest

from delegate.flatbuffer import read_model
from delegate.graph import Model, TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.subgraphs import While
from tests.support.engines import assert_same, engine, run, to_bytes
from tests.support.flex import flex
from tests.support.shared import shared_file
from tests.support.subgraphs import call, subgraph

LIST, FLOAT, INTEGER = TensorType.VARIANT, TensorType.FLOAT32, TensorType.INT32
OWN_PATHS = ["numpy", "cpu-schedules", "gpu-schedules"]
WEIGHTS = np.random.default_rng(0).uniform(-1, 1, (4, 4)).astype(np.float32)


def recurrence():
    """state = tanh(state @ weights + row) for each row of the input, giving every state."""
    builder = GraphBuilder()
    add, x = builder.add, builder.input((1, 1, 4), shape_signature=(-1, -1, 4))
    length = add(REGISTRY["GATHER"](), add(REGISTRY["SHAPE"](), x, type=INTEGER), 0)
    rows = add(flex("TensorListFromTensor"), x, [-1, 4], type=LIST)
    states = add(flex("TensorListReserve"), [-1, 4], length, type=LIST)
    carried = [builder.constant(0), length, add(REGISTRY["GATHER"](), add(flex("ZerosLike"), x), 0), rows, states]

    def condition(builder, step, length, *others):
        return builder.add(REGISTRY["LESS"](), step, length, type=TensorType.BOOL)

    def body(builder, step, length, state, rows, states):
        add, (row,) = builder.add, call(builder, flex("TensorListGetItem"), [rows, step, [-1, 4]], [state])
        state = add(REGISTRY["TANH"](), add(REGISTRY["ADD"](), add(flex("MatMul"), state, WEIGHTS), row))
        states = add(flex("TensorListSetItem"), states, step, state)
        return [add(REGISTRY["ADD"](), step, 1), length, state, rows, states]

    filled = call(builder, While(1, 2), carried, carried)[-1]
    main = builder.finish(add(flex("TensorListStack"), filled, [-1, 4], type=FLOAT))
    return Model([main, subgraph(carried, condition), subgraph(carried, body)])


def at_its_shape(interpreter, x):
    interpreter.resize_tensor_input(interpreter.get_input_details()[0]["index"], x.shape)
    return run(interpreter, [x])


def refused_ops(opencl):
    return {refusal.op for refusal in opencl.report().refused}


@pytest.mark.parametrize("path", OWN_PATHS)
def test_a_loop_collects_its_states_at_any_length(path):
    interpreter, opencl = engine(to_bytes(recurrence()), path)
    for shape in [(1, 1, 4), (6, 3, 4)]:
        x, states = np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32), [np.zeros(4, np.float32)]
        for row in x:
            states.append(np.tanh(states[-1] @ WEIGHTS + row))
        assert_same(at_its_shape(interpreter, x), [np.stack(states[1:])])
    assert opencl is None or refused_ops(opencl).isdisjoint({"FlexMatMul", "ADD", "TANH"})


@pytest.mark.parametrize("path", OWN_PATHS)
def test_a_keras_lstm_of_open_length(path):
    content = shared_file("cases/flex_lstm.tflite").read_bytes()
    main, _, body = read_model(content).subgraphs
    dense, recurrent, kernel = (
        node.operands[1].data for node in (*main.nodes, *body.nodes) if node.op.name == "FULLY_CONNECTED"
    )
    (bias,) = (tensor.data for tensor in body.tensors if tensor.is_constant and tensor.shape == (64,))
    x = np.random.default_rng(0).uniform(-1, 1, (2, 11, 4)).astype(np.float32)
    hidden = cell = np.zeros((2, 16), np.float32)
    for row in x.swapaxes(0, 1):
        admit, keep, candidate, show = np.split(row @ kernel.T + hidden @ recurrent.T + bias, 4, axis=1)
        cell = cell / (1 + np.exp(-keep)) + np.tanh(candidate) / (1 + np.exp(-admit))
        hidden = np.tanh(cell) / (1 + np.exp(-show))
    interpreter, opencl = engine(content, path)
    assert_same(at_its_shape(interpreter, x), [hidden @ dense.T])
    assert opencl is None or refused_ops(opencl).isdisjoint({"FULLY_CONNECTED", "LOGISTIC", "MUL"})


def reserve(builder, length=2, item_shape=(-1,)):
    return builder.add(flex("TensorListReserve"), list(item_shape), length, type=LIST)


def put(builder, items, position, value):
    return builder.add(flex("TensorListSetItem"), items, position, value)


FAULTS = {
    "a list of 2 has no item 2": lambda builder: put(builder, reserve(builder), 2, [1.0]),
    "a list of 2 has no item -1": lambda builder: put(builder, reserve(builder), -1, [1.0]),
    r"both the shapes \[3\] and \[1\]": lambda builder: put(builder, reserve(builder, 2, [3]), 0, [1.0]),
    r"both the shapes \[1\] and \[2\]": lambda builder: put(
        builder, put(builder, reserve(builder), 0, [1.0]), 1, [1.0, 2.0]
    ),
    "holds int32 values, not float32": lambda builder: put(builder, reserve(builder), 0, [1]),
    "does not state their whole shape": reserve,
    "over the limit": lambda builder: reserve(builder, 2**31 - 1),
    "must not be negative": lambda builder: reserve(builder, -2),
    "type FLOAT32 are not implemented": lambda builder: builder.constant(1.0),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_list_is_named(message):
    graph = subgraph([], lambda builder: builder.add(flex("TensorListStack"), FAULTS[message](builder), -1, type=FLOAT))
    with pytest.raises(RuntimeError, match=f"FlexTensorList.*{message}"):
        run(engine(to_bytes(graph), "numpy")[0], [])
