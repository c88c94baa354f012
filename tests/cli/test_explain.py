import json
from html.parser import HTMLParser
from pathlib import Path

import delegate
from delegate import tools
from delegate.compiler.plan import KernelTime
from delegate.devices.native.device import NativeDevice
from delegate.runtime import Interpreter
from tests.support.small_models import chain, saved

SPLIT = ["--selection", "all", "--exclude-ops", "TANH"]
HOSTILE = '</title><script>alert(1)</script>"\x1b[2J[red]*/'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_it_says_what_runs_where_and_why(command):
    result = command("explain", saved(chain()), *SPLIT)
    assert "3 of 4 nodes" in result.out
    assert ["0", "0", "device", "2", "0-1", "64", "B", "32", "B", "1"] in [row[:10] for row in result.rows]
    assert ["1", "0", "NumPy", "1", "2", "32", "B", "32", "B"] in result.rows
    assert ["the", "op", "is", "listed", "in", "exclude_ops", "TANH", "2"] in result.rows
    assert ["1", "SUB", "+", "ABS"] in result.rows


def test_json_is_the_report_of_the_delegate(command):
    opencl = delegate.OpenCLDelegate(selection="all", exclude_ops=["TANH"])
    delegate.Interpreter(saved(chain()), experimental_delegates=[opencl]).allocate_tensors()
    assert json.loads(command("explain", "model.tflite", "--json", *SPLIT).out) == opencl.report().as_dict()


def test_the_source_is_what_the_interpreter_loaded(command, monkeypatch):
    loaded, load = [], NativeDevice.load
    monkeypatch.setattr(NativeDevice, "load", lambda device, plan: loaded.append(plan.source) or load(device, plan))
    command("explain", saved(chain(HOSTILE)), "--source", "new/folder", *SPLIT)
    files = sorted(Path("new/folder").iterdir())
    assert [file.name for file in files] == ["partition_0.cl", "partition_2.cl"]
    assert [file.read_text() for file in files] == loaded[:2]


def test_the_page_colours_nodes_and_keeps_names_as_text(command):
    model = chain(HOSTILE)
    model.subgraphs[0].name = HOSTILE
    result = command("explain", saved(model), "--html", "page.html", "--profile", *SPLIT)
    page = Page("page.html")
    kinds = {found["id"]: found["class"].split()[0] for tag, found in page.tags if tag == "g" and "id" in found}
    assert kinds == {"node-0-0": "device", "node-0-1": "device", "node-0-2": "numpy", "node-0-3": "device"}
    assert {found["href"] for _, found in page.tags if "href" in found} == {"#node-0-0", "#node-0-2", "#node-0-3"}
    assert "script" not in dict(page.tags) and not any("src" in found for _, found in page.tags)
    assert HOSTILE.replace("\x1b", r"\x1b") in page.text and "Time per kernel" in page.text
    assert "\x1b" not in result.out


def test_the_library_call_explains_a_model_with_nothing_delegated(command):
    explanation = tools.explain(tools.load(Path(saved(chain()))), tools.Options(min_nodes_per_partition=9))
    assert [(part.bytes_in, part.bytes_out, part.plan) for part in explanation.parts] == [(64, 32, None)]


def test_a_profile_sorts_the_table_and_sets_the_widths_in_the_bar(command, monkeypatch):
    def widths(*flags):
        result = command("explain", saved(chain()), "--html", "page.html", *SPLIT, *flags)
        styles = [found["style"] for tag, found in Page("page.html").tags if tag == "a" and "style" in found]
        return result, [float(style.split()[-1]) for style in styles]

    def profile(interpreter):
        return [KernelTime(*time[:2], share) for time, share in zip(real(interpreter), (0.1, 0.6, 0.3), strict=True)]

    real = Interpreter.profile
    monkeypatch.setattr(Interpreter, "profile", profile)
    assert widths()[1] == [2, 1, 1]
    result, timed = widths("--profile")
    assert timed == [10, 60, 30]
    assert [(row[1], row[-1]) for row in result.rows[-4:-1]] == [("60.0%", "TANH"), ("30.0%", "NEG"), ("10.0%", "ABS")]
