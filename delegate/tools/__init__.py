"""What the commands do, as library calls. Each takes the `LoadedModel` that `load` returns.

Those for generation take what `load_language_model` returns.
"""

from typing import TYPE_CHECKING

from delegate.delegation.options import Options
from delegate.importing import on_first_use

if TYPE_CHECKING:
    from delegate.tools.benchmarking.measurement import Benchmark, Duration, benchmark
    from delegate.tools.explaining.explanation import Explanation, explain
    from delegate.tools.explaining.page import render_page
    from delegate.tools.inputs.samples import sample_feed
    from delegate.tools.language.checking import verify_generation
    from delegate.tools.language.decoders import load_language_model
    from delegate.tools.language.timing import GenerationBenchmark, benchmark_generation
    from delegate.tools.loading import LoadedModel, load
    from delegate.tools.verifying import Verdict, verify

__all__ = [
    "Benchmark",
    "Duration",
    "Explanation",
    "GenerationBenchmark",
    "LoadedModel",
    "Options",
    "Verdict",
    "benchmark",
    "benchmark_generation",
    "explain",
    "load",
    "load_language_model",
    "render_page",
    "sample_feed",
    "verify",
    "verify_generation",
]

# A command imports only the tools that it uses.
_MODULES = {
    ".benchmarking.measurement": ["Benchmark", "Duration", "benchmark"],
    ".explaining.explanation": ["Explanation", "explain"],
    ".explaining.page": ["render_page"],
    ".inputs.samples": ["sample_feed"],
    ".language.checking": ["verify_generation"],
    ".language.decoders": ["load_language_model"],
    ".language.timing": ["GenerationBenchmark", "benchmark_generation"],
    ".loading": ["LoadedModel", "load"],
    ".verifying": ["Verdict", "verify"],
}
__getattr__ = on_first_use(__name__, {name: module for module, names in _MODULES.items() for name in names})
