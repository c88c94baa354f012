"""The README's examples run, and CI runs its test command."""

import re
from pathlib import Path

import delegate
from tests.support.rewriting import Sketch

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_its_python_examples_delegate_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add = Sketch()
    delegate.save(add.finish(add.layer("CONV_2D", add.input(1, 56, 56, 64), 64, 3, 3, 64)), "model.tflite")
    scopes = [{}, {}]
    for example, scope in zip(re.findall(r"```python\n(.*?)```", README, re.DOTALL), scopes, strict=True):
        exec(example, scope)
        scope["interpreter"].allocate_tensors()
        scope["interpreter"].invoke()
    ours, hosted = (scope["interpreter"] for scope in scopes)
    (opencl,) = hosted._delegates
    assert (ours.report().delegated_nodes, opencl.report().delegated_nodes) == (1, 1)


def test_ci_runs_its_test_command():
    (command,) = re.findall(r"^.*/pytest.*$", README, re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8")
