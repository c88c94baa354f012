import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from delegate import tools
from delegate.delegation import runner
from delegate.ops import REGISTRY
from tests.support.small_models import chain, colour_classifier, rounding_network, saved


def tamper(monkeypatch, edit):
    """Have the device compute each partition as `edit` leaves it."""

    def executable(graph, *arguments, **keywords):
        edit(graph)
        return real(graph, *arguments, **keywords)

    real = runner.Executable
    monkeypatch.setattr(runner, "Executable", executable)


def miscompile(monkeypatch, only_if_fused):
    """Have the device compute SIN for TANH."""

    def edit(graph):
        for node in graph.nodes:
            if node.op.name == "TANH" and not (only_if_fused and node.inputs[0] in graph.inputs):
                node.op = REGISTRY["SIN"]()

    tamper(monkeypatch, edit)


@pytest.mark.parametrize(("flags", "reference"), [([], "LiteRT"), (["--against=numpy", "--signature=gap"], "NumPy")])
def test_a_right_answer_passes(command, flags, reference):
    out = command("verify", saved(chain()), *flags).out
    assert "4 of 4 nodes" in out and f"agrees with that of {reference}" in out


@pytest.mark.parametrize("against", ["litert", "numpy"])
def test_the_first_wrong_node_is_named(failure, monkeypatch, against):
    miscompile(monkeypatch, only_if_fused=False)
    line = failure("verify", saved(chain()), "--against", against)
    assert "The first to diverge is node 2 (TANH)" in line and "relative error of" in line


def test_a_fault_of_fusion_is_found_by_bisection(failure, monkeypatch):
    miscompile(monkeypatch, only_if_fused=True)
    assert "once delegation reaches node 2 (TANH)" in failure("verify", saved(chain()))


def test_given_inputs_are_used(command, monkeypatch):
    miscompile(monkeypatch, only_if_fused=False)
    np.savez("equal.npz", np.ones((1, 8)), np.ones((1, 8)))
    assert "in 1 run." in command("verify", saved(chain()), "equal.npz").out


def test_numpy_against_itself_is_no_pass(failure):
    assert "nothing is delegated" in failure("verify", saved(chain()), "--against=numpy", "--min-nodes-per-partition=9")


@pytest.mark.parametrize("against", ["litert", "numpy"])
def test_right_nodes_pass_however_much_the_model_amplifies_their_rounding(command, against):
    model = saved(rounding_network())
    record = json.loads(command("verify", model, "--against", against, "--json").out)
    assert record["outputs"]["y"]["error"] > 0.1
    assert record["holds"] and record["step_error"] < 1e-3 and record["divergence"] is None


def test_a_given_tolerance_binds_the_outputs_whatever_the_cause(command, failure):
    assert "The model amplifies that rounding" in command("verify", saved(rounding_network())).out
    assert "the model amplifies their rounding" in failure("verify", "model.tflite", "--tolerance", 0.05)


def test_a_slightly_wrong_product_is_named_among_right_ones_that_differ_more(failure, monkeypatch):
    """It is off by 0.5%, which is less than the 3% that the outputs are allowed."""

    def edit(graph):
        for weights in (tensor for tensor in graph.tensors if tensor.name == "weights 6"):
            weights.quantization = type(weights.quantization)(weights.quantization.scales * 1.005, np.int64([0]))

    tamper(monkeypatch, edit)
    line = failure("verify", saved(rounding_network()))
    assert "The first to diverge is node 16 (FULLY_CONNECTED)" in line and "relative error of 5.0e-03" in line


def test_a_fault_of_fusion_is_not_taken_for_rounding(failure, monkeypatch):
    miscompile(monkeypatch, only_if_fused=True)
    assert "once delegation reaches node 2 (TANH)" in failure("verify", saved(rounding_network()), "--runs", 1)


def test_a_fault_that_only_the_whole_plan_has_is_not_taken_for_rounding(failure, monkeypatch):
    """Showing any inner tensor hides it, as it might a fault of the memory plan."""

    def edit(graph):
        if [tensor.name for tensor in graph.outputs] == ["y"]:
            bias = graph.nodes[-2].inputs[2]
            bias.data = bias.data + 100

    tamper(monkeypatch, edit)
    assert "once delegation reaches" in failure("verify", saved(rounding_network()), "--runs", 1)


def test_benchmark_judges_an_answer_in_the_same_way(command, monkeypatch):
    brief = tools.Duration(num_runs=1, min_secs=0, warmup_min_secs=0)
    loaded, options = tools.load(saved(rounding_network())), tools.Options(selection="all")
    assert tools.benchmark(loaded, options, duration=brief, check=True).error > 0.1
    miscompile(monkeypatch, only_if_fused=False)
    with pytest.raises(RuntimeError, match=re.escape("node 2 (TANH) is wrong")):
        tools.benchmark(tools.load(saved(rounding_network(seed=1))), options, duration=brief, check=True)


def test_it_takes_the_folders_and_flags_of_run(command):
    Path("pictures").mkdir()
    for name in ("a.png", "c.png"):
        Image.new("RGB", (5, 5), "red").save(f"pictures/{name}")
    Path("pictures/b.png").write_text("no picture")
    result = command("verify", saved(colour_classifier()), "pictures", "--std", 2, "--json", status=1)
    bad, verdict = map(json.loads, result.out.splitlines())
    assert Path(bad["file"]).name == "b.png" and (verdict["holds"], verdict["runs"]) == (True, 2)
    assert "must not be zero" in command("verify", "model.tflite", "pictures", "--std", 0, status=1).err
