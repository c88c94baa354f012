"""The tuner, with a clock that makes each later candidate faster, so that no test depends on real times."""

import pytest

from delegate.delegation.progress import Observer, observing
from delegate.delegation.tuning import search
from delegate.delegation.tuning.trials import Trial
from delegate.devices.native.device import NativeDevice
from delegate.devices.opencl.device import OpenCLDevice
from tests.cli.conftest import command  # noqa: F401
from tests.compiler.gpu import models
from tests.support.comparing import compare
from tests.support.engines import to_bytes

ONE, TWO = [(9, 20, 36)], [(9, 20, 36), (1, 64, 8)]


class Bench:
    def __init__(self, monkeypatch, folder):
        self.folder, self.tried, self.sources, self.gain = folder, [], [], 0.5
        load_choice, places = Trial._load, {}

        def loaded(trial, choice):
            self.tried.append(choice)
            places[program := load_choice(trial, choice)] = len(self.tried)
            return program

        monkeypatch.setattr(search, "_MOST_CANDIDATES", 2)
        monkeypatch.setattr(Trial, "_load", loaded)
        monkeypatch.setattr(Trial, "_seconds", lambda _, program: self.gain ** places[program])
        for kind in (NativeDevice, OpenCLDevice):
            monkeypatch.setattr(
                kind, "load", lambda x, plan, load=kind.load: self.sources.append(plan.source) or load(x, plan)
            )

    def source(self, sizes=ONE, path="gpu-schedules", **options):
        """That of the model's kernels, once they have given LiteRT's answer."""
        self.tried.clear()
        report = compare(models.products(sizes), path, cache_dir=self.folder, **options)
        assert report.delegated_nodes == report.nodes
        return self.sources[-1]


@pytest.fixture
def bench(monkeypatch, tmp_path):
    return Bench(monkeypatch, tmp_path)


@pytest.mark.parametrize("path", ["cpu-schedules", "gpu-schedules"])
@pytest.mark.parametrize("sizes", [ONE, [(8, 64, 1)]], ids=["contraction", "reduction"])
def test_a_faster_schedule_is_used_from_then_on(bench, sizes, path):
    usual, tuned = bench.source(sizes, path), bench.source(sizes, path, tune=True)
    assert len(bench.tried) == 2
    assert bench.source(sizes, path) == bench.source(sizes, path, tune=True) == tuned != usual
    assert not bench.tried


def test_a_schedule_that_is_barely_faster_is_not_kept(bench):
    bench.gain = 0.97
    assert bench.source() == bench.source(tune=True)
    assert len(bench.tried) == 2


def test_a_schedule_with_a_wrong_answer_is_not_kept(bench, monkeypatch):
    answer = Trial._answer
    monkeypatch.setattr(Trial, "_answer", lambda *x: [each * 1.01 ** len(bench.tried) for each in answer(*x)])
    assert bench.source() == bench.source(tune=True)
    assert len(bench.tried) == 2


def test_a_search_goes_on_where_it_was_interrupted(bench):
    class Impatient(Observer):
        def found(self, finding):
            raise KeyboardInterrupt

    with observing(Impatient()), pytest.raises(KeyboardInterrupt):
        bench.source(TWO, tune=True)
    first = bench.tried.copy()
    bench.source(TWO, tune=True)
    assert len(first) == len(bench.tried) == 2
    assert first != bench.tried


def test_a_damaged_record_costs_only_its_damaged_lines(bench):
    usual, tuned = bench.source(), bench.source(tune=True)
    (record,) = (bench.folder / "tuning").iterdir()
    line = record.read_bytes()
    record.write_bytes(b"\xff\0" + line + line[:-3])
    assert bench.source() == tuned
    record.write_bytes(line.split()[0] + b" 999 0 3;")
    assert bench.source() == usual


def test_results_that_cannot_be_kept_still_serve_this_model(bench, caplog):
    (bench.folder / "tuning").touch()
    assert bench.source() != bench.source(tune=True)
    assert "cannot be kept" in caplog.text


def test_the_command_keeps_to_its_budget_and_says_what_it_found(bench, command):  # noqa: F811
    (bench.folder / "model.tflite").write_bytes(to_bytes(models.products(ONE)))
    arguments = ["tune", "model.tflite", "--cache-dir", bench.folder, "--selection", "all", "--schedules", "gpu"]
    assert "Timed 0 of 1 kernel; 0 became faster.\nRun the command again" in command(*arguments, "--seconds", 0).out
    result = command(*arguments)
    assert ["FULLY_CONNECTED", "1", "2", "500000.0", "250000.0"] in result.rows
    assert not result.err
    assert "No kernel is left to tune." in command(*arguments).out
    assert "nothing to tune" in command(*arguments, "--exclude-ops", "FULLY_CONNECTED", status=1).err
