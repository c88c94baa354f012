"""What the commands do, as library calls. Each takes the `Subject` that `load` makes of a file or a built-in model."""

from delegate.opencl.options import Options
from delegate.tools.benchmarking import Benchmark, Duration, benchmark
from delegate.tools.explaining import Explanation, explain
from delegate.tools.page import render_page
from delegate.tools.samples import sample_feed
from delegate.tools.subject import Subject, load
from delegate.tools.verifying import Verdict, verify

__all__ = [
    "Benchmark",
    "Duration",
    "Explanation",
    "Options",
    "Subject",
    "Verdict",
    "benchmark",
    "explain",
    "load",
    "render_page",
    "sample_feed",
    "verify",
]
