"""`install` and `uninstall` in a running process."""

import importlib.util
import os
import sys
import types

import pytest
from ai_edge_litert import compiled_model, interpreter

import delegate
from delegate.delegation.options import Options
from delegate.redirect.environment import STARTUP_FOLDER


@pytest.fixture(autouse=True)
def _uninstalled():
    yield
    delegate.uninstall()


def test_names_that_were_imported_before_follow_it_both_ways(monkeypatch):
    monkeypatch.setitem(sys.modules, "library", library := types.ModuleType("library"))
    library.Runner, library.Compiled = originals = interpreter.Interpreter, compiled_model.CompiledModel
    finders = list(sys.meta_path)
    delegate.install()
    delegate.install()
    assert library.Runner is interpreter.Interpreter
    assert issubclass(library.Runner, delegate.Interpreter)
    assert issubclass(library.Compiled, delegate.CompiledModel)
    assert importlib.import_module("tflite_runtime.interpreter").OpResolverType is delegate.OpResolverType
    delegate.uninstall()
    assert (library.Runner, library.Compiled) == originals == (interpreter.Interpreter, compiled_model.CompiledModel)
    assert (importlib.util.find_spec("tflite_runtime"), sys.meta_path) == (None, finders)


@pytest.mark.parametrize("path", [None, "", "first" + os.pathsep])
def test_it_sets_only_what_children_need_and_restores_it(path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False) if path is None else monkeypatch.setenv("PYTHONPATH", path)
    monkeypatch.setenv("DELEGATE_PRECISION", "float32")
    before = dict(os.environ)
    delegate.install(selection="all")
    delegate.install(precision="float16")
    changed = {"PYTHONPATH": STARTUP_FOLDER + (os.pathsep + path if path else ""), "DELEGATE_PRECISION": "float16"}
    assert os.environ == before | changed
    delegate.uninstall()
    assert os.environ == before


def test_the_programs_own_changes_outlive_it(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "first")
    monkeypatch.setenv("DELEGATE_DEVICE", "auto")
    delegate.install(device="cpu")
    os.environ["PYTHONPATH"] += os.pathsep + "second"
    os.environ["DELEGATE_DEVICE"] = "gpu"
    delegate.uninstall()
    assert (os.environ["PYTHONPATH"].split(os.pathsep), os.environ["DELEGATE_DEVICE"]) == (["first", "second"], "gpu")


def test_options_survive_the_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    options = {"device": 1, "exclude_ops": ["ADD", "MUL"], "max_delegated_partitions": None, "tune": True}
    wanted = Options(**options, cache_dir=str(tmp_path / "kernels"))
    delegate.install(**options, cache_dir="kernels")
    assert Options() == wanted


@pytest.mark.parametrize("options", [{"precision": "half"}, {"colour": 1}, {"num_threads": 0}, {"verbose": "no"}])
def test_a_bad_option_changes_nothing(options):
    before = dict(os.environ), list(sys.meta_path)
    with pytest.raises(ValueError, match=next(iter(options))):
        delegate.install(**options)
    assert (os.environ, sys.meta_path) == before
