"""`load_delegate`, the host's and ours."""

import importlib.util
import os
import re
from pathlib import Path

import pytest

import delegate
from delegate.delegation.options import Options
from delegate.host import read_options
from tests.host.models import assert_right, noise, sandwich
from tests.support.engines import oracle
from tests.support.hosts import HOST, litert

needs_library = pytest.mark.skipif(
    importlib.util.find_spec("delegate.host.opencl_delegate") is None and "CI" not in os.environ,
    reason="the package was installed without a C compiler",
)
both_loaders = pytest.mark.parametrize("load", [litert.load_delegate, delegate.load_delegate], ids=["host", "ours"])


@needs_library
@both_loaders
@pytest.mark.parametrize(
    ("options", "partitions"),
    [
        (None, 0),
        ({"selection": "all"}, 1),
        ({"selection": "all", "exclude_ops": ["TANH", "ADD"]}, 2),
        ({"selection": "all", "exclude_ops": "TANH", "max_delegated_partitions": 1, "inference_preference": 1}, 1),
    ],
)
def test_options_reach_the_delegate(load, options, partitions):
    interpreter = oracle(content := sandwich(), delegates=[load(delegate.library_path(), options)])
    assert_right(interpreter, content, noise(2, 8))
    assert [node["op_name"] for node in interpreter._get_ops_details()].count("DELEGATE") == partitions


@needs_library
@both_loaders
@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("precison", "float16", "'precison' is not an option"),
        ("precision", "half", "precision must be"),
        ("max_delegated_partitions", "many", "max_delegated_partitions must be"),
        ("exclude_ops", "CONV2D", "CONV2D"),
        ("inference_priority2", "9", "inference_priority2 must be"),
        ("device", "no such 100% dévice", "no such 100% dévice"),
    ],
)
def test_a_bad_option_is_named(load, key, value, named):
    with pytest.raises(ValueError, match=f"(?s)Failed to load delegate.*{named}"):
        load(delegate.library_path(), {key: value})


@pytest.mark.parametrize(
    ("texts", "precision"),
    [
        ({"model_token": "Any Text", "experimental_flags": "1"}, "float32"),
        ({"is_precision_loss_allowed": "True"}, "float16"),
        ({"inference_priority1": "2", "inference_priority2": "1"}, "float16"),
        ({"is_precision_loss_allowed": "0", "inference_priority1": "2"}, "float32"),
        ({"is_precision_loss_allowed": "1", "precision": "float32"}, "float32"),
    ],
)
def test_keys_of_the_gpu_delegate(texts, precision):
    assert read_options(texts) == Options(precision=precision)


@needs_library
def test_our_interpreter_accepts_the_same_call():
    content, ours = sandwich(), delegate.load_delegate(delegate.library_path(), {"selection": "all"})
    assert_right(delegate.Interpreter(model_content=content, experimental_delegates=[ours]), content, noise(1, 8))
    assert ours.report().delegated_nodes == 3


@needs_library
@pytest.mark.parametrize("load", [litert.load_delegate, litert.Delegate, delegate.Delegate])
@pytest.mark.parametrize("make", [delegate.Interpreter, delegate.InterpreterWithCustomOps])
def test_our_interpreter_accepts_what_any_loader_makes_of_our_library(load, make):
    loaded = load(delegate.library_path(), {"selection": "all", "exclude_ops": "TANH"})
    assert_right(
        interpreter := make(model_content=sandwich(), experimental_delegates=[loaded]), sandwich(), noise(1, 8)
    )
    assert [refusal.op for refusal in interpreter.report().refused] == ["TANH"]


@needs_library
def test_another_library_is_refused():
    with pytest.raises(ValueError, match="other delegates need LiteRT"):
        delegate.load_delegate("libedgetpu.so.1")


def test_a_missing_library_is_explained(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(RuntimeError, match=r"without a C compiler.*OpenCLDelegate"):
        delegate.library_path()


@needs_library
@pytest.mark.skipif(HOST != "ai-edge-litert", reason="the examples import LiteRT")
def test_the_examples_of_the_manual(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "litert.md").read_text()
    (tmp_path / "model.tflite").write_bytes(content := sandwich())
    monkeypatch.chdir(tmp_path)
    by_object, by_path = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    for example in (by_object, by_path):
        exec(example, names := {})
        assert_right(names["interpreter"], content, noise(1, 8))
