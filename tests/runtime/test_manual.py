"""The examples of docs/interpreter.md and docs/compiled-model.md."""

import re

import numpy as np
from flatbuffers import flexbuffers
from tflite import BuiltinOperator

import delegate
from delegate.graph import Node, Tensor
from delegate.ops import Opaque
from tests.graph.test_manual import DOCS
from tests.support.engines import run
from tests.support.rewriting import Sketch


def example(containing, graph, page="interpreter.md"):
    """The names that the example leaves, with `graph` as its model."""
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    (code,) = (block for block in blocks if containing in block)
    delegate.save(graph, "model.tflite")
    exec(code, names := {})
    return names


def test_the_first_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add = Sketch()
    assert example("get_output_details", add.finish(add("ADD", add.input(2), 1.5)))["result"].tolist() == [1.5, 1.5]


def test_the_custom_op(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add = Sketch()
    x = add.input(3)
    graph = add.finish(y := Tensor("y", x.type, x.shape))
    options = bytes(flexbuffers.Dumps({"threshold": 1}))
    graph.tensors.append(y)
    graph.nodes.append(Node(Opaque("Shrink", BuiltinOperator.CUSTOM, custom_options=options), [x], [y]))
    (result,) = run(example("custom_ops", graph)["interpreter"], [np.float32([-2, 0.5, 3])])
    assert result.tolist() == [-2, 0, 3]


def test_the_compiled_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add = Sketch()
    graph = add.finish(add("ADD", add.input(3), 1.5))
    assert example("CompiledModel", graph, "compiled-model.md")["first_two"].tolist() == [2.5, 2.5]
