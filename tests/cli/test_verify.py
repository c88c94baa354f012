import numpy as np
import pytest

from delegate.delegation import runner
from delegate.ops import REGISTRY
from tests.support.small_models import chain, saved


def miscompile(monkeypatch, only_if_fused):
    """Have the device compute SIN for TANH."""

    def executable(graph, *arguments):
        for node in graph.nodes:
            if node.op.name == "TANH" and not (only_if_fused and node.inputs[0] in graph.outputs):
                node.op = REGISTRY["SIN"]()
        return real(graph, *arguments)

    real = runner.Executable
    monkeypatch.setattr(runner, "Executable", executable)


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
