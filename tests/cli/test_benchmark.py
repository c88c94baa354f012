import dataclasses
import json
import re
from pathlib import Path

import numpy as np
import pytest

from delegate import tools
from delegate.cli.input_layers import layer_feed
from tests.support.small_models import chain, saved

BRIEF = ["--num_runs=3", "--min_secs=0", "--warmup_runs=2", "--warmup_min_secs=0"]
LINE = r"^Inference timings in us: Init: \d+, First inference: \d+, Warmup \(avg\): \d+, Inference \(avg\): \d+$"


def test_with_no_model_it_checks_and_times_mobilenet_v2(command):
    out = command("benchmark", *BRIEF).out
    assert out.startswith("mobilenet_v2 (built in; its weights are seeded, not trained): 68 of 68 nodes")
    assert "agrees with NumPy" in out
    assert re.search(LINE, out, re.MULTILINE)


def test_json_has_the_profile_and_the_peers(command):
    flags = ["--json", "--compare", "--enable_op_profiling=true", "--report_peak_memory_footprint=1", "--num_runs=1"]
    options = ["--selection=all", "--exclude-ops", "TANH", "--num_threads=-1"]
    record = json.loads(command("benchmark", f"--graph={saved(chain())}", *BRIEF, *flags, *options).out)
    assert (record["warmup"]["count"], record["inference"]["count"], record["report"]["delegated_nodes"]) == (2, 1, 3)
    assert {op for kernel in record["kernels"] for op in kernel["ops"]} == {"SUB", "ABS", "TANH", "NEG"}
    assert list(record["comparison"]) == ["delegate", "numpy", "xnnpack"]
    assert record["peak_memory_bytes"] > 2**20


def test_switches_take_a_value(command):
    flags = ["--use_gpu=false", "--enable_op_profiling=false", "--signature_to_run_for=gap", "--json"]
    record = json.loads(command("benchmark", saved(chain()), *BRIEF, *flags).out)
    assert (record["report"], record["kernels"]) == (None, [])


def test_every_option_of_the_delegate_is_a_flag(command):
    out = command("benchmark", "--help").out
    assert [x.name for x in dataclasses.fields(tools.Options) if f"--{x.name.replace('_', '-')} " not in out] == []


def test_input_layers_take_shapes_ranges_and_raw_files(command):
    Path("raw").write_bytes(np.arange(6, dtype=np.float32).tobytes())
    feed = layer_feed(tools.load(saved(chain())), "b:0,a:0", "2,3:1,3", "a:0,5.,6e0:b:0,-1e-3,.5", "b::0:raw")
    assert feed["b:0"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert feed["a:0"].shape == (1, 3) and (np.abs(feed["a:0"] - 5.5) <= 0.5).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--require_full_delegation=true", "--selection=all", "--exclude_ops=TANH"], "the first is node 2 (TANH)"),
        (["--input_layer=c"], "has no input 'c'"),
        (["--input_layer_shape=1,8"], "a shape for each of ['a:0', 'b:0']"),
        (["--input_layer_shape=1,8:1,7"], "SUB"),
        (["--input_layer_value_range=a:0,1"], "NAME,LOW,HIGH"),
        (["--input_layer_value_range=a:0,1.2.3,4"], "NAME,LOW,HIGH"),
        (["--input_layer_value_range=a:0,5,4"], "low end first"),
        (["--input_layer_value_range=a:0,0,1e999"], "must be finite"),
        (["--input_layer_value_files=a:0:model.tflite"], "but float32 [1, 8] takes 32"),
        (["--num_runs=0"], "num_runs must be"),
    ],
)
def test_a_mistake_gets_one_line(failure, flags, message):
    assert message in failure("benchmark", saved(chain()), *BRIEF, *flags)
