"""What the commands do, as library calls. Each takes the `LoadedModel` that `load` returns."""

from delegate.delegation.options import Options
from delegate.tools.benchmarking.measurement import Benchmark, Duration, benchmark
from delegate.tools.explaining.explanation import Explanation, explain
from delegate.tools.explaining.page import render_page
from delegate.tools.inputs.samples import sample_feed
from delegate.tools.loading import LoadedModel, load
from delegate.tools.verifying import Verdict, verify

__all__ = [
    "Benchmark",
    "Duration",
    "Explanation",
    "LoadedModel",
    "Options",
    "Verdict",
    "benchmark",
    "explain",
    "load",
    "render_page",
    "sample_feed",
    "verify",
]
