"""Run .tflite models on fused OpenCL kernels."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from delegate.errors import DeviceError, EditError, ModelError, PreparationError, UnsupportedError
from delegate.importing import without_collections
from delegate.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from delegate.api import OpenCLDelegate, load_delegate
    from delegate.flatbuffer.files import load, save
    from delegate.host import library_path
    from delegate.runtime import Interpreter, OpResolverType, SignatureRunner

__all__ = [
    "DeviceError",
    "EditError",
    "Interpreter",
    "ModelError",
    "OpResolverType",
    "OpenCLDelegate",
    "PreparationError",
    "SignatureRunner",
    "UnsupportedError",
    "__version__",
    "library_path",
    "load",
    "load_delegate",
    "save",
]

_MODULES = {
    "Interpreter": "delegate.runtime",
    "OpResolverType": "delegate.runtime",
    "SignatureRunner": "delegate.runtime",
    "OpenCLDelegate": "delegate.api",
    "load_delegate": "delegate.api",
    "library_path": "delegate.host",
    "load": "delegate.flatbuffer.files",
    "save": "delegate.flatbuffer.files",
}


def __getattr__(name: str) -> Any:
    """Load each part on first use, so that a program pays for neither the host bridge nor the device unasked."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with without_collections():
        return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
