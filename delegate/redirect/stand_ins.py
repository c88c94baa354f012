"""What redirected imports give: our classes under a package's names, and whole modules where it is not installed."""

from __future__ import annotations

import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from delegate.redirect import compiled_options, interpreter
from delegate.redirect.compiled_model import RedirectedCompiledModel
from delegate.redirect.packages import COMPILED_MODEL_MODULE, STAND_IN
from delegate.redirect.tensorflow_use import wants_only_the_interpreter
from delegate.runtime import OpResolverType
from delegate.runtime.compiled_model import HardwareAccelerator
from delegate.runtime.tensor_buffer import TensorBuffer

_EXPERIMENTAL = {"OpResolverType": OpResolverType, "load_delegate": interpreter.load_delegate}
_INTERPRETER = _EXPERIMENTAL | {
    "Delegate": interpreter.Delegate,
    "Interpreter": interpreter.RedirectedInterpreter,
    "InterpreterWithCustomOps": interpreter.RedirectedInterpreterWithCustomOps,
    "SignatureRunner": interpreter.RedirectedRunner,
}
_OPTIONS = {name: getattr(compiled_options, name) for name in ("CpuKernelMode", "CpuOptions", "GpuOptions", "Options")}
_ENVIRONMENT = {name: getattr(compiled_options, name) for name in ("Environment", "EnvironmentOptions")}
_HARDWARE = {"HardwareAccelerator": HardwareAccelerator}
_BUFFER = {"TensorBuffer": TensorBuffer}

# The versions are those whose interfaces ours is tested against.
_MODULES: dict[str, dict[str, Any]] = {
    "ai_edge_litert": {"__version__": "2.4.1"},
    "ai_edge_litert.interpreter": _INTERPRETER,
    COMPILED_MODEL_MODULE: {
        "CompiledModel": RedirectedCompiledModel,
        **_OPTIONS,
        **_ENVIRONMENT,
        **_HARDWARE,
        **_BUFFER,
    },
    "ai_edge_litert.cpu_kernel_mode": _OPTIONS,
    "ai_edge_litert.cpu_options": _OPTIONS,
    "ai_edge_litert.environment": _ENVIRONMENT,
    "ai_edge_litert.gpu_options": _OPTIONS,
    "ai_edge_litert.hardware_accelerator": _HARDWARE,
    "ai_edge_litert.options": _OPTIONS | _HARDWARE,
    "ai_edge_litert.tensor_buffer": _BUFFER,
    "tflite_runtime": {"__version__": "2.14.0"},
    "tflite_runtime.interpreter": _INTERPRETER,
    "tensorflow": {"__version__": "2.22.1"},
    "tensorflow.lite": {"Interpreter": interpreter.RedirectedInterpreter},
    "tensorflow.lite.experimental": _EXPERIMENTAL,
    "tensorflow.lite.python": {},
    "tensorflow.lite.python.interpreter": _INTERPRETER,
}


def class_for(module: str, original: type) -> type:
    """Ours, to take the place of an installed class. It has that class's name, by which `pickle` finds it."""
    base = RedirectedCompiledModel if module == COMPILED_MODEL_MODULE else interpreter.RedirectedInterpreter
    return type(original.__name__, (base,), {"original": original, "__module__": module, "__doc__": original.__doc__})


def spec_for(name: str) -> ModuleSpec | None:
    """For a module of a package that is not installed."""
    if name not in _MODULES or (name == "tensorflow" and not wants_only_the_interpreter(_MODULES)):
        return None
    kind = _TransientSpec if name == "tensorflow" else ModuleSpec
    return kind(name, _Loader(), origin=STAND_IN, is_package=bool(_children(name)))  # type: ignore[arg-type]


class _Loader:
    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(_MODULES[module.__name__])
        if module.__name__.startswith("tensorflow"):  # Its modules are there without being imported.
            for name in _children(module.__name__):
                setattr(module, name.rpartition(".")[2], sys.modules.get(name) or self._load(name))

    def _load(self, name: str) -> ModuleType:
        spec = spec_for(name)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        self.exec_module(module)
        return module


class _TransientSpec(ModuleSpec):
    """Of a module that leaves `sys.modules` as soon as it is imported, so that each import of it is judged anew.

    Libraries also take the name in `sys.modules` to mean that the real TensorFlow is in use. A loader cannot remove
    it, but the import system clears `_initializing` when it has no more need of the entry.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "_initializing" and not value:
            sys.modules.pop(self.name, None)


def _children(package: str) -> list[str]:
    return [name for name in _MODULES if name.rpartition(".")[0] == package]
