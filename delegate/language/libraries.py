"""The libraries of the extra `llm`. Each is imported when a file needs it, since timing a model needs none."""

from __future__ import annotations

from typing import Any

from delegate.importing import import_extra


def import_library(name: str) -> Any:
    return import_extra(name, "llm", "generating text")
