import pytest

from delegate.tools.benchmarking import timing


@pytest.mark.parametrize(("limits", "count"), [((3, 0, 99), 3), ((3, 5, 99), 5), ((50, 1, 4), 4), ((0, 0, 9), 0)])
def test_runs_go_on_until_both_minimums_or_the_maximum(monkeypatch, limits, count):
    seconds = []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: len(seconds))
    assert timing.repeat(lambda: seconds.append(1), *limits) == [1] * count
