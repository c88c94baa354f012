"""The libraries of the extra `llm`. Each is imported when a file needs it, since timing a model needs none."""

from __future__ import annotations

import importlib
from typing import Any


def import_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = "pip install 'tflite-opencl-delegate[llm]'"
        raise RuntimeError(f"generating text needs the module {error.name!r}: {advice}") from error
