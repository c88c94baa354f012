"""`delegate run` on many files, on folders and on bundles."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from delegate.flatbuffer import write_model
from delegate.tools import engines
from tests.support.small_models import chain, colour_classifier, identity, running_sum, saved


def records(result):
    return [json.loads(line, parse_constant=pytest.fail) for line in result.out.splitlines()]


def paint(name, colour):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (5, 5), colour).save(name)


def test_a_folder_is_run_on_one_interpreter_and_a_bad_file_costs_only_itself(command, monkeypatch):
    opened, real = [], engines._interpreter
    monkeypatch.setattr(engines, "_interpreter", lambda *given, **more: opened.append(1) or real(*given, **more))
    paint("in/a.PNG", "red")
    paint("in/z/c.bmp", "blue")
    paint("in/.thumbnails/a.png", "red")
    for name in ("b.jpg", "._a.PNG", "notes.txt"):
        Path("in", name).write_text("no picture")
    result = command("run", saved(colour_classifier()), "in", "--json", "--top", 1, status=1)
    first, bad, last = records(result)
    assert [Path(each["file"]) for each in (first, bad, last)] == [Path("in", x) for x in ("a.PNG", "b.jpg", "z/c.bmp")]
    assert first["classes"] == [{"output": "y", "item": 0, "class": 0, "label": "red", "score": 1.0}]
    assert "neither a picture" in bad["error"] and last["classes"][0]["label"] == "blue"
    assert result.err.splitlines()[-1] == "error: 1 of 3 files failed" and len(opened) == 1


def test_many_files_get_a_line_each(command):
    paint("r.png", "red")
    paint("b.png", "blue")
    result = command("run", saved(colour_classifier()), "r.png", "absent.png", "b.png", "--threshold", 0.5, status=1)
    assert result.out.splitlines()[-2:] == ["r.png: red (1.00)", "b.png: blue (1.00)"]
    assert "absent.png does not exist" in result.err


def test_a_mistake_in_the_flags_is_reported_once(failure):
    paint("in/a.png", "red")
    paint("in/b.png", "red")
    Path("labels").write_text("one\ntwo\n")
    assert "it lists 2 labels" in failure("run", saved(colour_classifier()), "in", "--labels", "labels")


def test_the_bar_shows_on_a_terminal_and_stays_out_of_the_results(command, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    paint("in/a.png", "red")
    paint("in/b.png", "red")
    result = command("run", saved(colour_classifier()), "in", "--json")
    assert "2/2" in result.err and len(records(result)) == 2


def test_each_input_gets_an_output_file_of_its_own(command, failure):
    for name, colour in (("in/a.png", "red"), ("in/a.bmp", "lime"), ("in/sub/b.png", "blue")):
        paint(name, colour)
    assert "write -o 'results" in failure("run", saved(colour_classifier()), "in", "-o", "out.npy")
    for _ in range(2):  # The second run must not take the first one's outputs for inputs.
        command("run", "model.tflite", "in", "-o", "in/out/{name}.npy")
    found = {path.relative_to("in/out").as_posix(): np.load(path).argmax() for path in Path("in/out").rglob("*.npy")}
    assert found == {"a.png.npy": 0, "a.bmp.npy": 1, "sub/b.npy": 2}


def test_an_input_is_never_overwritten(failure):
    paint("in/a.png", "red")
    assert "is an input" in failure("run", saved(identity((1, 4, 4, 3))), "in", "-o", "in/{name}.png")
    assert Image.open("in/a.png").size == (5, 5)


def test_named_files_are_shared_and_archives_fill_all_inputs(command):
    def answers(*files):
        return [each["outputs"]["y"]["values"][0][0] for each in records(command("run", model, *files, "--json"))]

    model = saved(chain())
    for value in (1, 2, 4):
        np.save(f"{value}.npy", np.full((1, 8), value, np.float32))
        np.savez(f"{value}.npz", np.full((1, 8), value), np.zeros((1, 8)))
    assert answers("1.npy", "2.npy") == pytest.approx(-np.tanh([1]))
    assert answers("2.npy", "4.npy", "b:0=1.npy") == pytest.approx(-np.tanh([1, 3]))
    assert answers("1.npz", "2.npz") == pytest.approx(-np.tanh([1, 2]))


def test_state_does_not_pass_from_file_to_file(command):
    for name in "ab":
        np.save(f"{name}.npy", np.ones((1, 4), np.float32))
    found = records(command("run", saved(running_sum()), "a.npy", "b.npy", "--json"))
    assert [each["outputs"]["y"]["values"] for each in found] == [[[1, 1, 1, 1]]] * 2


def test_a_record_is_json_even_if_the_values_are_not_finite(command):
    np.save("x.npy", np.float32([[np.nan, np.inf, 2]]))
    (record,) = records(command("run", saved(identity((1, 3))), "x.npy", "--json"))
    assert record["outputs"] == {"y": {"shape": [1, 3], "values": [[None, None, 2]]}}


def zipped(members):
    """With MediaPipe's padding in front."""
    content = io.BytesIO(b"\0\0")
    content.seek(2)
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def bundle(command):
    inner = zipped({"colours.tflite": write_model(colour_classifier()), "gap.tflite": write_model(identity((2,)))})
    Path("all.task").write_bytes(zipped({"gap.tflite": write_model(chain()), "inner.task": inner, "table.pb": b"x"}))
    return "all.task"


def test_a_bundle_lists_its_models(command, failure, bundle):
    names = ["gap.tflite", "inner.task/colours.tflite", "inner.task/gap.tflite"]
    assert [row[0] for row in command("run", bundle).rows[-3:]] == names
    assert records(command("run", bundle, "--json"))[1] == {
        "model": names[1],
        "inputs": [[1, 4, 4, 3]],
        "outputs": [[1, 3]],
    }
    assert ", ".join(names) in failure("explain", bundle)
    assert "has no model 'table'" in failure("run", f"{bundle}:table")
    assert "holds several models" in failure("run", f"{bundle}:gap")


def test_a_model_in_a_bundle_is_taken_by_name(command, bundle):
    paint("a.png", "blue")
    assert command("run", f"{bundle}:colours", "a.png", "--top", 1).rows[-1] == ["2", "1.0000", "blue"]
    assert "4 of 4 nodes" in command("verify", f"{bundle}:gap.tflite").out
    Path("one.task").write_bytes(zipped({"TF_LITE_MODEL": write_model(chain())}))
    assert "one.task:TF_LITE_MODEL: 4 of 4 nodes" in command("verify", "one.task").out


def test_a_bad_bundle_gets_one_line(failure, bundle):
    Path("cut.task").write_bytes(Path(bundle).read_bytes()[:100])
    assert "could not read the bundle cut.task" in failure("run", "cut.task")
    Path("other.zip").write_bytes(zipped({"a.txt": b"text"}))
    assert "no .tflite model in it" in failure("run", "other.zip")
