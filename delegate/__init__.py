"""Run .tflite models on fused OpenCL kernels."""

from __future__ import annotations

from typing import TYPE_CHECKING

from delegate.errors import DeviceError, EditError, ModelError, PreparationError, UnsupportedError
from delegate.importing import on_first_use
from delegate.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from delegate.api import Delegate, OpenCLDelegate, load_delegate
    from delegate.flatbuffer.files import load, save
    from delegate.host import library_path
    from delegate.language.model import LanguageModel
    from delegate.redirect import install, uninstall
    from delegate.runtime import Interpreter, InterpreterWithCustomOps, OpResolverType, SignatureRunner
    from delegate.runtime.compiled_model import CompiledModel, HardwareAccelerator
    from delegate.runtime.tensor_buffer import TensorBuffer

__all__ = [
    "CompiledModel",
    "Delegate",
    "DeviceError",
    "EditError",
    "HardwareAccelerator",
    "Interpreter",
    "InterpreterWithCustomOps",
    "LanguageModel",
    "ModelError",
    "OpResolverType",
    "OpenCLDelegate",
    "PreparationError",
    "SignatureRunner",
    "TensorBuffer",
    "UnsupportedError",
    "__version__",
    "install",
    "library_path",
    "load",
    "load_delegate",
    "save",
    "uninstall",
]

_MODULES = {
    "Interpreter": "delegate.runtime",
    "InterpreterWithCustomOps": "delegate.runtime",
    "OpResolverType": "delegate.runtime",
    "SignatureRunner": "delegate.runtime",
    "CompiledModel": "delegate.runtime.compiled_model",
    "HardwareAccelerator": "delegate.runtime.compiled_model",
    "TensorBuffer": "delegate.runtime.tensor_buffer",
    "LanguageModel": "delegate.language.model",
    "OpenCLDelegate": "delegate.api",
    "Delegate": "delegate.api",
    "load_delegate": "delegate.api",
    "library_path": "delegate.host",
    "install": "delegate.redirect",
    "uninstall": "delegate.redirect",
    "load": "delegate.flatbuffer.files",
    "save": "delegate.flatbuffer.files",
}


# A program pays for neither the host bridge nor the device unasked.
__getattr__ = on_first_use(__name__, _MODULES)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
