import numpy as np
import pytest

import delegate
from delegate.errors import EditError, ModelError
from delegate.graph import Editor, InputPort, Model, OutputPort, Signature, Tensor, cut, listing, tensor_like
from delegate.ops import REGISTRY, Activation, Opaque, Padding
from delegate.passes import optimize
from tests.support.dags import dag
from tests.support.engines import oracle, run, to_bytes
from tests.support.rewriting import Sketch
from tests.support.shared import shared_file

X = np.float32([-2, 0.5, 3])
Neg, Mul = REGISTRY["NEG"], REGISTRY["MUL"]


@pytest.fixture
def model():
    """sum = size + twice, where size = |x| and twice = 2 size."""
    add = Sketch()
    x = add.input(3)
    size = add("ABS", x)
    twice = add("MUL", size, 2.0)
    total = add("ADD", size, twice)
    x.name, size.name, twice.name, total.name = "x", "size", "twice", "sum"
    return Model([add.finish(total)], {"main": Signature(0, {"x": x}, {"answer": total})})


def answer(model):
    return oracle(to_bytes(model)).get_signature_runner("main")(x=X)["answer"].tolist()


def test_a_connection_lists_both_ends(model):
    editor = Editor(model)
    connection = editor.connection(editor.tensor("size"))
    assert connection.source == OutputPort(editor.node(0))
    assert connection.destinations == [InputPort(editor.node("twice"), 0), InputPort(editor.node("sum"), 0)]
    assert (editor.connection(editor.tensor(0)).source, connection.is_output) == (None, False)


def add_and_connect(editor):
    negated = editor.add(Neg(), [editor.tensor("x")], [tensor_like(editor.tensor("x"), name="negated")])
    editor.connect(OutputPort(negated), InputPort(editor.node("twice")))


EDITS = {
    "insert after a tensor": (lambda e: e.insert(e.tensor("size"), Neg()), -3 * abs(X)),
    "insert before a port": (lambda e: e.insert(InputPort(e.node("sum"), 1), Neg()), -abs(X)),
    "insert after an input": (lambda e: e.insert(e.tensor("x"), Mul(), e.tensor("x")), 3 * X * X),
    "insert before an output": (lambda e: e.insert(e.tensor("sum"), Neg()), -3 * abs(X)),
    "extract": (lambda e: e.extract(e.node("size")), 3 * X),
    "extract an output": (lambda e: e.extract(e.node("sum"), 1), 2 * abs(X)),
    "replace": (lambda e: e.replace(e.node("sum"), Mul()), 2 * X * X),
    "replace uses": (lambda e: e.replace_uses(e.tensor("twice"), e.tensor("x")), abs(X) + X),
    "set options": (lambda e: e.set_options(e.node(2), fused_activation_function=Activation.RELU6), [6, 1.5, 6]),
    "add and connect": (add_and_connect, abs(X) - 2 * X),
}


@pytest.mark.parametrize("name", EDITS)
def test_litert_runs_the_edited_model_through_its_signature(model, name):
    edit, expected = EDITS[name]
    with Editor(model) as editor:
        edit(editor)
    assert answer(model) == list(expected)


MISUSES = {
    "has no input 2": lambda e: e.connect(e.tensor("x"), InputPort(e.node("sum"), 2)),
    "has no output 1": lambda e: OutputPort(e.node("sum"), 1),
    "two producers": lambda e: e.add(Neg(), [e.tensor("x")], [e.tensor("twice")]),
    "cycle": lambda e: e.replace_uses(e.tensor("size"), e.tensor("twice")),
    "is INT32": lambda e: e.connect(Tensor.of(np.int32([1])), InputPort(e.node("sum"))),
    "'size' is in use": lambda e: e.remove(e.node("size")),
    "'sum' is in use": lambda e: e.remove(e.node("sum")),
    "no tensor is named": lambda e: e.node("nothing"),
    "no node writes": lambda e: e.node("x"),
    "no node -1": lambda e: e.node(-1),
    "no option 'stride'": lambda e: e.set_options(e.node("sum"), stride=2),
    "not a valid Activation": lambda e: e.set_options(e.node("sum"), fused_activation_function="RELU"),
    "named 'x' already": lambda e: e.rename(e.node("sum"), "x"),
    "neither a constant": lambda e: e.set_outputs([tensor_like(e.tensor("x"))]),
}


@pytest.mark.parametrize("message", MISUSES)
def test_misuse_is_named_and_changes_nothing(model, message):
    before = to_bytes(model)
    with pytest.raises(EditError, match=message), Editor(model) as editor:
        MISUSES[message](editor)
    assert to_bytes(model) == before


def test_new_outputs_and_trimming(model):
    with Editor(model) as editor:
        editor.set_outputs([editor.tensor("size")])
        editor.remove_dangling()
    assert [tensor.name for tensor in model.subgraphs[0].tensors] == ["x", "size"]
    assert oracle(to_bytes(model)).get_signature_runner("main")(x=X)["size"].tolist() == abs(X).tolist()


def test_order_outlives_a_node_between_two_control_edges():
    graph = dag(3, [])
    first, middle, last = graph.nodes
    graph.control_edges = [(first, middle), (middle, last)]
    with Editor(graph) as editor:
        editor.extract(middle)
        with pytest.raises(EditError, match="cycle"):
            editor.connect(OutputPort(last), InputPort(first))
    assert graph.control_edges == [(first, last)]


def test_cut_copies_what_lies_between(model):
    before = to_bytes(model)
    part = cut(model.subgraphs[0], ["size"], ["twice"])
    assert run(oracle(to_bytes(part)), [X])[0].tolist() == (2 * X).tolist()
    assert (len(part.nodes), to_bytes(model)) == (1, before)
    with pytest.raises(EditError, match="need 'x'"):
        cut(model.subgraphs[0], ["twice"], ["sum"])


def test_saving_keeps_what_the_edit_did_not_touch(model, tmp_path):
    path = tmp_path / "un modèle.tflite"
    model.metadata["note"], model.files["labels.txt"] = b"kept", b"cat\n"
    model.subgraphs[0].nodes[0].op = unknown = Opaque("Mystery", 32, custom_options=b"\1\2")
    delegate.save(model, path)
    loaded = delegate.load(path)
    with Editor(loaded) as editor:
        editor.insert(editor.tensor("sum"), Neg())
    delegate.save(loaded, path)
    again = delegate.load(path)
    assert (again.metadata, again.files, again.subgraphs[0].nodes[0].op) == (model.metadata, model.files, unknown)
    assert again.signatures["main"].outputs["answer"].name == "sum/neg"
    assert list(tmp_path.iterdir()) == [path]


def test_a_model_that_cannot_be_saved_leaves_the_file(model, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(b"old")
    with Editor(model) as editor:
        editor.disconnect(InputPort(editor.node("sum"), 1))
    with pytest.raises(ModelError, match=r"ADD 'sum'.*omitted"):
        delegate.save(model, path)
    add = Sketch()
    padded = add("PAD", add.input(1, 4, 4, 1), [[0, 0], [2, 0], [0, 0], [0, 0]])
    optimize(graph := add.finish(add.convolve(padded, padding=Padding.VALID)))
    with pytest.raises(ModelError, match="fold_padding"):
        delegate.save(graph, path)
    assert path.read_bytes() == b"old"


def test_a_listing_keeps_a_models_text_on_one_line(model):
    model.subgraphs[0].nodes[0].op = Opaque("a\n\x1b[2J", 32)
    assert all(line.isprintable() for line in listing(model.subgraphs[0]).split("\n", 4))


def test_a_real_model_loses_its_softmax(tmp_path):
    source, target = shared_file("models/mobilenet_v1_025_224_f32.tflite"), tmp_path / "logits.tflite"
    model = delegate.load(source)
    with Editor(model) as editor:
        editor.extract(next(node for node in editor.nodes if node.op.name == "SOFTMAX"))
    delegate.save(model, target)
    feed = [np.random.default_rng(0).random((1, 224, 224, 3), np.float32)]
    (scores,), (logits,) = (run(oracle(path.read_bytes(), "AUTO"), feed) for path in (source, target))
    np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(), scores, rtol=1e-4)
    assert delegate.load(target).files == delegate.load(source).files
