"""The host reader gives the graph that the file reader gives."""

import dataclasses
import enum
import typing

import numpy as np
import pytest

from delegate.flatbuffer import read_model
from delegate.graph import BlockQuantization, Graph, Node, Tensor, TensorType
from delegate.host.params import ROWS, UNREAD
from delegate.host.reader import read_graph
from delegate.ops import REGISTRY, Opaque
from delegate.ops.core.base import Contextual
from delegate.ops.core.custom_op import CustomOp
from tests.cases import CASES
from tests.host.probe import look
from tests.support.engines import oracle, to_bytes
from tests.support.hosts import HOST
from tests.support.shared import MODELS

DELEGATED_CASES = [case for case in CASES if case.delegated and not case.left_to_host]
OPS_WITH_ROWS = [kind for kind in REGISTRY.values() if kind.options_table in ROWS]


def options_of(op):
    """As plain values, with floats as a file stores them."""
    values = {field.name: getattr(op, field.name) for field in dataclasses.fields(op) if field.name != UNREAD}
    return {name: np.float32(value) if isinstance(value, float) else value for name, value in values.items()}


def plain(value, indices):
    """A form that compares by value, with tensors as their indices."""
    if isinstance(value, Tensor):
        return indices[value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return plain(list(vars(value).values()), indices)
    return [plain(item, indices) for item in value] if isinstance(value, list | tuple) else value


def describe(graph):
    indices = graph.tensor_indices()

    def tensor(x):
        data = None if x.data is None or not x.data.size else (x.data.shape, x.data.dtype, x.data.tobytes())
        return x.name, x.type, x.shape, x.is_variable, data, plain([x.quantization, x.sparsity], indices)

    def node(x):
        is_read = x.op.name in REGISTRY and not issubclass(REGISTRY[x.op.name], Contextual)
        options = (type(x.op), options_of(x.op)) if is_read and not isinstance(x.op, Opaque) else None
        return x.op.name, options, plain([x.inputs, x.outputs, x.intermediates], indices)

    computed, read = graph.producers(), graph.consumers()
    return {
        "tensors": [tensor(x) for x in graph.tensors],
        "nodes": [node(x) for x in graph.nodes],
        # A host tells only of the inputs that are read and of the outputs that are computed, and not their order.
        "inputs": {indices[x] for x in graph.inputs if read[x] and not x.is_variable},
        "outputs": {indices[x] for x in graph.outputs if x in computed},
    }


def assert_readers_agree(content):
    graphs, _interpreter = look(content, read_graph)
    for from_host, from_file in zip(graphs, read_model(content).subgraphs, strict=True):
        got, want = describe(from_host), describe(from_file)
        for part, wanted in want.items():
            assert got[part] == wanted


def skip_unless_loadable(content):
    try:
        oracle(content, "AUTO")
    except ValueError:
        pytest.skip(f"{HOST} cannot load the model")
    encodings = {type(x.quantization) for graph in read_model(content).subgraphs for x in graph.tensors}
    if HOST == "tflite-runtime" and BlockQuantization in encodings:
        pytest.skip(f"{HOST} drops blockwise quantization")


@pytest.mark.parametrize("case", DELEGATED_CASES, ids=lambda case: case.name)
def test_readers_agree_on_case(case):
    content = to_bytes(case.model())
    if HOST != "ai-edge-litert":
        skip_unless_loadable(content)
    assert_readers_agree(content)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_readers_agree_on_real_model(path):
    skip_unless_loadable(content := path.read_bytes())
    assert_readers_agree(content)


def test_every_option_of_a_delegated_op_is_in_a_row():
    kinds = {type(node.op) for case in DELEGATED_CASES for graph in case.model().subgraphs for node in graph.nodes}
    missing = [
        f"{kind.name}.{field.name}"
        for kind in kinds
        if not issubclass(kind, CustomOp)
        for field in dataclasses.fields(kind)
        if field.name not in [UNREAD, *ROWS.get(kind.options_table, ("", ""))[1].split()]
    ]
    assert sorted(missing) == []


def unusual(hint, default):
    if hint is TensorType:
        return TensorType.INT64 if default is not TensorType.INT64 else TensorType.INT32
    if isinstance(hint, enum.EnumType):
        return next(member for member in hint if member != default)
    if typing.get_origin(hint) is tuple:
        return 3, 5
    return not default if hint is bool else hint(default + 1)


@pytest.mark.parametrize("kind", OPS_WITH_ROWS, ids=lambda kind: kind.name)
def test_each_option_is_read_from_its_own_member(kind):
    """Cases may give two options one value, which would hide a swap. A host loads these nodes without checking them."""
    hints, usual = typing.get_type_hints(kind), kind()
    changes = [{name: unusual(hints[name], value)} for name, value in options_of(usual).items()]
    ops = [usual, *(dataclasses.replace(usual, **change) for change in changes)]
    x, *results = tensors = [Tensor(f"t{index}", TensorType.FLOAT32, (1,)) for index in range(len(ops) + 1)]
    nodes = [Node(op, [x], [result]) for op, result in zip(ops, results, strict=True)]
    content = to_bytes(Graph(tensors, nodes, [x], results))
    skip_unless_loadable(content)
    (graph,), _interpreter = look(content, read_graph)
    assert [options_of(node.op) for node in graph.nodes] == [options_of(op) for op in ops]
