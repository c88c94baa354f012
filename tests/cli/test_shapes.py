"""Every command on a model whose sizes are open."""

import json

import numpy as np
import pytest
from PIL import Image

from delegate.graph import Model
from delegate.ops import REGISTRY, GraphBuilder
from tests.support.small_models import chain, identity, saved

COMMANDS = {
    "run": [],
    "verify": [],
    "explain": [],
    "tune": ["--seconds", 0],
    "benchmark": ["--num-runs", 1, "--min-secs", 0, "--warmup-min-secs", 0],
}


@pytest.fixture
def model(command):
    """It pairs neighbouring pixels, so it cannot take its placeholder of one."""
    builder = GraphBuilder()
    x = builder.input((1, 2, 2, 3), name="x", shape_signature=(-1, -1, -1, 3))
    y = builder.add(REGISTRY["TANH"](), builder.add(REGISTRY["RESHAPE"](), x, [-1, 6]))
    x.shape, y.name = (1, 1, 1, 3), "y"
    return saved(Model([builder.finish(y)]))


@pytest.mark.parametrize("name", COMMANDS)
def test_sizes_come_from_the_flag_or_from_a_file(command, failure, model, name):
    words = [name, model, "--selection", "all", *COMMANDS[name]]
    assert "placeholder [1, 1, 1, 3]; choose its sizes with --shape x=N,N,N,3" in failure(*words)
    np.save("x.npy", np.zeros((1, 4, 6, 3)))
    for sizes in (["--shape", "x=1,4,6,3"], ["--shape", "1,4,6,3"], ["x.npy"]):
        result = command(*words, *sizes)
        assert "2 of 2 nodes" in result.out and not result.err


def test_explain_counts_the_bytes_of_the_given_shape(command, model):
    rows = command("explain", model, "--selection", "all", "--shape", "1,4,6,3").rows
    assert ["0", "0", "device", "2", "0-1", "288", "B", "288", "B"] in [row[:9] for row in rows]


def test_explain_says_whether_one_plan_serves_every_size(command):
    def explained(op):
        builder = GraphBuilder()
        path = saved(Model([builder.finish(builder.add(REGISTRY[op](), builder.input((4, 8))))]))
        return " ".join(command("explain", path, "--selection", "all", "--shape", "4,9").out.split())

    assert "partition 0 serves them from one plan" in explained("TANH")
    assert "partition 0 needs a plan for each: MATRIX_DIAG needs to know a size that varies" in explained("MATRIX_DIAG")


def test_a_picture_keeps_its_size_unless_a_shape_is_given(command, failure, model):
    def shape(*flags):
        return json.loads(command("run", model, "even.png", "--json", *flags).out)["outputs"]["y"]["shape"]

    Image.new("RGB", (6, 4)).save("even.png")
    Image.new("RGB", (5, 3)).save("odd.png")
    assert (shape(), shape("--shape", "1,2,2,3")) == ([12, 6], [2, 6])
    assert "has [1, 3, 5, 3]; choose its sizes with --shape" in failure("run", model, "odd.png")


def test_the_flag_opens_sizes_that_the_file_does_not(command, failure):
    np.save("x.npy", np.zeros((1, 5)))
    assert "float32 [1, 5]" in command("run", saved(identity((1, 3))), "x.npy", "--shape", "1,5").out
    assert "--shape makes input 'x' [2, 5]" in failure("run", "model.tflite", "x.npy", "--shape", "2,5")


def test_a_signature_takes_shapes_by_its_own_names(command):
    shapes = ["--shape", "left=3,8", "--shape", "right=3,8"]
    assert "float32 [3, 8]" in command("run", saved(chain()), "--signature", "gap", *shapes).out


def test_a_placeholder_that_runs_is_pointed_out(command):
    result = command("run", saved(identity((1, 1, 8), shape_signature=(-1, -1, 8))))
    assert "got the placeholder [1, 1, 8]; --shape" in result.err


@pytest.mark.parametrize(
    ("shapes", "status", "message"),
    [
        (["1,8"], 2, "names none of the inputs"),
        (["a:0=1,8-9"], 2, "is not sizes"),
        (["a:0=1,8", "a:0=2,8"], 2, "two shapes"),
        (["c=1,8"], 1, "has no input 'c'"),
        (["a:0=8"], 1, "has 2 axes"),
    ],
)
def test_a_bad_shape_gets_one_line(failure, shapes, status, message):
    assert message in failure("run", saved(chain()), *(f"--shape={each}" for each in shapes), status=status)
