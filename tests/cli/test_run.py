import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import delegate
from delegate.graph import TensorType
from tests.support.engines import oracle, run
from tests.support.shared import shared_file
from tests.support.small_models import chain, colour_classifier, identity, saved

A, B = np.random.default_rng(0).normal(size=(2, 1, 8)).astype(np.float32)


def test_the_cat_gets_the_top_five_of_litert(command):
    model, picture = shared_file("models/mobilenet_v1_025_224_f32.tflite"), shared_file("inputs/chelsea.png")
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((224, 224)), np.float32)[None]
    (scores,) = run(oracle(model.read_bytes()), [(pixels - 127.5) / 127.5])
    rows = command("run", model, picture).rows[-5:]
    assert [int(row[0]) for row in rows] == np.argsort(-scores[0])[:5].tolist()
    assert rows[0][-1] == "cat"


def test_metadata_gives_scaling_and_labels_unless_flags_do(command):
    model = saved(colour_classifier())
    Image.new("RGB", (9, 7), (51, 255, 0)).save("un café.png")
    result = command("run", model, "un café.png")
    assert "9x7 to 4x4 RGB, mean 0 (metadata), std 255 (metadata)" in result.out
    assert result.rows[-3:] == [["1", "1.0000", "green"], ["0", "0.2000", "red"], ["2", "0.0000", "blue"]]
    Path("labels").write_text("rouge\nvert\n[b]leu\x1b[2J\n")
    result = command("run", model, "un café.png", "--mean", "0,255,-255", "--labels", "labels", "--top", 1)
    assert "mean 0,255,-255 (given), std 255 (metadata)" in result.out
    assert result.rows[-1] == ["2", "1.0000", r"[b]leu\x1b[2J"]


@pytest.mark.parametrize("content", ["rouge\nvert\nbleu é\n".encode("latin-1"), b"1: euro\n1: pound\ncoin\n"])
def test_a_bad_attached_label_file_costs_only_the_labels(command, content):
    model = colour_classifier()
    model.files["colours"] = content
    Image.new("RGB", (4, 4), (0, 255, 0)).save("green.png")
    result = command("run", saved(model), "green.png", "--top", 1)
    assert result.rows[-1] == ["1", "1.0000"]
    assert result.err.startswith("warning: The classes have no labels: the file attached to the model")


def test_floats_are_quantized_and_scores_dequantized(command):
    np.save("x.npy", [-1.0, 0.75, 100.0])
    result = command("run", saved(identity((1, 3), TensorType.INT8, 0.25, -3)), "x.npy", "-o", "y.npz")
    assert np.load("y.npz")["y"].tolist() == [[-7, 0, 127]]
    assert result.rows[-4:-1] == [["2", "32.5000"], ["1", "0.7500"], ["0", "-1.0000"]]


@pytest.mark.parametrize(
    ("inputs", "key"),
    [
        (["a.npy", "b.npy"], "y"),
        (["b.npy", "a:0=a.npy"], "y"),
        (["named.npz"], "y"),
        (["plain.npz"], "y"),
        (["right=b.npy", "left=a.npy", "--signature", "gap"], "result"),
    ],
)
def test_arrays_reach_their_inputs(command, inputs, key):
    np.save("a.npy", np.asfortranarray(A, np.float64))
    np.save("b.npy", B[0].astype(">f4"))
    np.savez("named.npz", **{"b:0": B, "a:0": A})
    np.savez("plain.npz", A, B)
    model = chain()
    model.subgraphs[0].nodes[1].op = model.subgraphs[0].nodes[3].op  # Without ABS, the order of the inputs shows.
    command("run", saved(model), *inputs, "-o", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")[key], np.tanh(A - B), rtol=1e-5)


def test_a_batch_resizes_the_model(command):
    np.savez("batch.npz", A.repeat(3, axis=0), B.repeat(3, axis=0))
    command("run", saved(chain()), "batch.npz", "-o", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["y"], -np.tanh(np.abs(A - B)).repeat(3, axis=0), rtol=1e-5)


def test_a_npy_file_takes_a_lone_output(command, failure):
    np.save("x.npy", A)
    command("run", saved(identity((1, 8))), "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), A, strict=True)
    model = chain()
    model.subgraphs[0].outputs += model.subgraphs[0].nodes[0].outputs
    assert "there are 2; name a .npz file" in failure("run", saved(model), "-o", "both.npy")


@pytest.mark.parametrize(("name", "key"), [("file", "file"), ("a/b:0", "a/b:0"), ("/../x", "__/x"), ("", "output_0")])
def test_output_names_are_safe_keys(command, name, key):
    command("run", saved(chain(name)), "-o", "out.npz")
    assert list(np.load("out.npz")) == [key]


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((1, 4), np.int8), "takes shape [1, 3], but got [1, 4]"),
        (np.zeros((1, 3)), "takes int8, but got float64"),
        (np.array([[0, 1, 200]]), "cannot hold values from 0 to 200"),
        (np.array([["a", "b", "c"]]), "takes int8, but got <U1"),
        (np.array([None]), "holds Python objects"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(failure, array, message):
    np.save("x.npy", array)
    assert message in failure("run", saved(identity((1, 3), TensorType.INT8)), "x.npy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.png"], "absent.png does not exist"),
        (["text"], "neither a picture nor"),
        (["cut.png"], "could not read cut.png"),
        (["empty"], "the folder empty holds no pictures"),
        (["empty.npz"], "empty.npz is damaged"),
        (["z=good.png"], "has no input 'z'; its inputs are ['x']"),
        (["good.png", "x=good.png"], "got 2 inputs, but model.tflite takes 1"),
        (["good.png", "--std", "0"], "must not be zero"),
        (["good.png", "--mean", "1,2"], "one for each of the input's 3 channels"),
        (["good.png", "--labels", "text"], "text: it lists 2 labels, but the model has 3 classes"),
        (["good.png", "--labels", "absent"], "error: absent: No such file"),
        (["--signature", "other"], "has no signature 'other'"),
        (["--batch", "2"], "for built-in models"),
        (["--precision", "float8"], "precision must be one of"),
        (["--device", "no such device"], "no such device"),
        (["-o", "absent/out.npz"], "could not write absent/out.npz"),
        (["-o", "."], "not a regular file"),
    ],
)
def test_a_mistake_gets_one_line(failure, arguments, message):
    Image.effect_noise((64, 64), 50).save("good.png")
    Path("cut.png").write_bytes(Path("good.png").read_bytes()[:200])
    Path("text").write_text("one\ntwo\n")
    Path("empty.npz").touch()
    Path("empty").mkdir()
    assert message in failure("run", saved(colour_classifier()), *arguments)


def test_a_bad_model_or_command_line_gets_one_line(failure):
    Path("page.tflite").write_text("<!doctype html>")
    assert "page.tflite" in failure("run", "page.tflite")
    assert "neither a file nor a built-in model (mobilenet_v1" in failure("run", "mobilenet")
    assert "--mean" in failure("run", "page.tflite", "--mean", "grey", status=2)
    assert "--colour" in failure("run", "page.tflite", "--colour", status=2)


def test_help_and_version_are_where_people_look_for_them(command):
    overview = command("--help").out
    assert command().out == command("-h").out == overview
    assert "..." not in overview.partition("Commands:")[2]
    assert command("run", "-h").out == command("run", "--help").out
    assert command("--version").out == f"delegate {delegate.__version__}\n"


def test_a_full_disk_leaves_the_old_output(failure, monkeypatch):
    model = saved(chain())
    Path("out.npz").write_text("old")

    class FullDisk(io.FileIO):
        def write(self, content):
            super().write(content[:10])
            raise OSError(28, "No space left on device")

    monkeypatch.setattr("delegate.files.open", FullDisk, raising=False)
    assert "No space left" in failure("run", model, "-o", "out.npz")
    assert sorted(path.name for path in Path().iterdir()) == ["model.tflite", "out.npz"]
    assert Path("out.npz").read_text() == "old"


def test_the_module_runs_on_an_ascii_terminal(command, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([sys.executable, "-m", "delegate", "run", saved(chain("café"))], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert rb"output caf\xe9: float32 [1, 8]" in done.stdout
