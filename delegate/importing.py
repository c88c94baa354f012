"""Quicker imports and loading."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any


@contextlib.contextmanager
def without_collections() -> Iterator[None]:
    """Imports and graphs make many objects and no garbage. Searching them repeatedly takes a sixth of their time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def import_threadpoolctl() -> Any:
    """Its import sets a variable that changes how OpenMP treats the user's process and all its children."""
    was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
    module = importlib.import_module("threadpoolctl")
    if not was_set:
        os.environ.pop("KMP_DUPLICATE_LIB_OK", None)
    return module


def on_first_use(package: str, modules: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports the module of each of these names only when it is asked for."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        with without_collections():
            return getattr(importlib.import_module(modules[name], package), name)

    return find


def import_extra(name: str, extra: str, purpose: str) -> Any:
    """A library that one of the package's extras installs. Raises RuntimeError, saying so, if it is missing."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        advice = f"pip install 'tflite-opencl-delegate[{extra}]'"
        raise RuntimeError(f"{purpose} needs the module {error.name!r}: {advice}") from error
