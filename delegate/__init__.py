"""Run .tflite models on fused OpenCL kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from delegate.errors import DeviceError, EditError, ModelError, PreparationError, UnsupportedError
from delegate.importing import on_first_use
from delegate.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from delegate.api import OpenCLDelegate, load_delegate
    from delegate.flatbuffer.files import load, save
    from delegate.host import library_path
    from delegate.language.model import LanguageModel
    from delegate.runtime import Interpreter, OpResolverType, SignatureRunner
    from delegate.runtime.compiled_model import CompiledModel, HardwareAccelerator
    from delegate.runtime.tensor_buffer import TensorBuffer

__all__ = [
    "CompiledModel",
    "DeviceError",
    "EditError",
    "HardwareAccelerator",
    "Interpreter",
    "LanguageModel",
    "ModelError",
    "OpResolverType",
    "OpenCLDelegate",
    "PreparationError",
    "SignatureRunner",
    "TensorBuffer",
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
    "CompiledModel": "delegate.runtime.compiled_model",
    "HardwareAccelerator": "delegate.runtime.compiled_model",
    "TensorBuffer": "delegate.runtime.tensor_buffer",
    "LanguageModel": "delegate.language.model",
    "OpenCLDelegate": "delegate.api",
    "load_delegate": "delegate.api",
    "library_path": "delegate.host",
    "load": "delegate.flatbuffer.files",
    "save": "delegate.flatbuffer.files",
}


# A program pays for neither the host bridge nor the device unasked.
__getattr__ = on_first_use(__name__, _MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
