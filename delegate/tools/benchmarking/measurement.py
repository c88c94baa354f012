"""How long a model takes, measured as TFLite's `benchmark_model` does, but with the copying of inputs and outputs."""

from __future__ import annotations

import dataclasses
import logging
import math
import os
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from delegate.compiler.plan import KernelTime
from delegate.delegation.options import Options
from delegate.delegation.report import Report
from delegate.graph import Array
from delegate.tools.benchmarking.checking import check_answer
from delegate.tools.benchmarking.timing import Timing, interleave, repeat
from delegate.tools.engines import Engine, Peer, has_litert
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.loading import LoadedModel

_logger = logging.getLogger(__name__)
_PROFILED_RUNS = 9


@dataclass(frozen=True, kw_only=True)
class Duration:
    """How long to warm up and to measure, with `benchmark_model`'s names and defaults."""

    num_runs: int = 50
    min_secs: float = 1.0
    max_secs: float = 150.0
    warmup_runs: int = 1
    warmup_min_secs: float = 0.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not (least := int(name == "num_runs")) <= value < math.inf:
                raise ValueError(f"{name} must be finite and at least {least}, not {value}")


@dataclass(frozen=True)
class Benchmark:
    """The result of `benchmark`. Times are in microseconds."""

    model: str
    report: Report | None
    error: float | None
    """The largest relative error of an output against NumPy, if that was checked."""
    init: float
    first: float
    warmup: Timing
    inference: Timing
    kernels: list[KernelTime]
    comparison: dict[str, float]
    """The median time of each engine, from interleaved runs."""

    @property
    def line(self) -> str:
        """The line that scripts written for `benchmark_model` look for."""
        return (
            f"Inference timings in us: Init: {self.init:.0f}, First inference: {self.first:.0f}, "
            f"Warmup (avg): {self.warmup.mean:.0f}, Inference (avg): {self.inference.mean:.0f}"
        )

    def as_dict(self) -> dict[str, Any]:
        """The record as JSON types."""
        kernels = [{"name": name, "ops": list(ops), "time": 1e6 * seconds} for name, ops, seconds in self.kernels]
        return asdict(self) | {"kernels": kernels}


def benchmark(
    loaded: LoadedModel,
    options: Options | None = None,
    *,
    feed: Mapping[str, Array] | None = None,
    duration: Duration | None = None,
    num_threads: int | None = None,
    use_delegate: bool = True,
    require_full_delegation: bool = False,
    check: bool = False,
    profile: bool = False,
    compare: bool = False,
) -> Benchmark:
    """Time the model on `feed`, or on seeded noise. `compare` adds NumPy and, where it is installed, LiteRT.

    With `check`, an answer that is not NumPy's raises RuntimeError. With no node delegated, nothing is checked.
    """
    options, feed, duration = options or Options(), feed or sample_feed(loaded), duration or Duration()
    start = time.perf_counter()
    engine = Engine(loaded, dataclasses.replace(options, plans="exact") if use_delegate else "numpy", num_threads)
    call = engine.bind(feed)
    init = time.perf_counter() - start
    answer = call()
    first = time.perf_counter() - start - init
    report = engine.report() if use_delegate else None
    should_check = check and report is not None and report.delegated_nodes > 0
    error = check_answer(loaded, options, feed, answer, num_threads) if should_check else None
    if require_full_delegation:
        require_all_delegated(report)
    warmup = repeat(call, duration.warmup_runs, duration.warmup_min_secs, duration.max_secs)
    inference = repeat(call, duration.num_runs, duration.min_secs, duration.max_secs)
    kernels = profile_kernels(loaded, engine) if profile else []
    calls = {"delegate" if use_delegate else "numpy": call}
    comparison = _compare(loaded, feed, num_threads, calls, duration) if compare else {}
    timings = Timing.of(warmup), Timing.of(inference)
    return Benchmark(loaded.name, report, error, 1e6 * init, 1e6 * first, *timings, kernels, comparison)


def profile_kernels(loaded: LoadedModel, engine: Engine) -> list[KernelTime]:
    """The median time of each kernel and NumPy node, for our own interpreter after it has run once."""
    if loaded.subgraph != 0:
        raise ValueError(f"only the main subgraph can be profiled, and {loaded.signature!r} runs another")
    runs: list[list[KernelTime]] = [engine.interpreter.profile() for _ in range(_PROFILED_RUNS)]
    return [
        times[0]._replace(seconds=statistics.median(each.seconds for each in times))
        for times in zip(*runs, strict=True)
    ]


def usable_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def peer_call(
    loaded: LoadedModel, peer: Peer, feed: Mapping[str, Array], num_threads: int | None
) -> Callable[[], object]:
    """A warmed-up call to another engine. It gets all threads by default, as we do; LiteRT's own default is one."""
    call = Engine(loaded, peer, num_threads or usable_threads()).bind(feed)
    call()
    return call


def _compare(
    loaded: LoadedModel,
    feed: Mapping[str, Array],
    num_threads: int | None,
    own: Mapping[str, Callable[[], object]],
    duration: Duration,
) -> dict[str, float]:
    calls = dict(own)
    if "numpy" not in calls:
        calls["numpy"] = peer_call(loaded, "numpy", feed, num_threads)
    if has_litert():
        try:
            calls["xnnpack"] = peer_call(loaded, "xnnpack", feed, num_threads)
        except (ValueError, RuntimeError) as error:
            _logger.warning("LiteRT cannot run this model: %s", error)
    rounds = min(duration.num_runs, 5)
    return {name: 1e6 * seconds for name, seconds in interleave(calls, rounds, duration.min_secs / rounds).items()}


def require_all_delegated(report: Report | None) -> None:
    if report is None:
        raise ValueError("full delegation is required, but the delegate is switched off")
    if report.refused:
        first = report.refused[0]
        count = f"{len(report.refused)} of {report.nodes} nodes are not delegated"
        raise RuntimeError(f"{count}; the first is node {first.node} ({first.op}): {first.reason}")
