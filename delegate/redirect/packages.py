"""The packages that are redirected, and the way past redirection to what is really installed."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

INTERPRETER_MODULES = {
    "ai_edge_litert": "ai_edge_litert.interpreter",
    "tflite_runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}
"""Where each package defines its `Interpreter`."""
COMPILED_MODEL_MODULE = "ai_edge_litert.compiled_model"
STAND_IN = "delegate"
"""The `origin` in the spec of a module that stands in for one that is not installed."""


def installed_spec(name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    """What an import would find if we were not there."""
    for finder in list(sys.meta_path):
        is_ours = hasattr(finder, "starts_redirection") or hasattr(finder, "redirects")
        if not is_ours and hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, None)) is not None:
            return spec
    return None


def is_installed(package: str) -> bool:
    """Python itself takes None in `sys.modules` to mean that a package is absent."""
    return sys.modules.get(package, ...) is not None and installed_spec(package) is not None


def original_of(found: type) -> Any:
    """The package's own class, for the one that an import gave."""
    return vars(found).get("original") or found
