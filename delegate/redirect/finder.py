"""The import hook. An installed package is imported as ever, and then has one class replaced. Others get stand-ins."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import logging
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from delegate.importing import without_collections
from delegate.redirect.packages import COMPILED_MODEL_MODULE, INTERPRETER_MODULES, STAND_IN, installed_spec

_CLASSES = dict.fromkeys(INTERPRETER_MODULES.values(), "Interpreter") | {COMPILED_MODEL_MODULE: "CompiledModel"}
"""The class that is replaced in each module."""

_logger = logging.getLogger(__name__)
_replaced: list[tuple[type, type]] = []
"""Each original class, and ours."""


class _Finder:
    redirects = True
    """How `installed_spec` knows it."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if name in _CLASSES and (spec := installed_spec(name, path)) is not None:
            spec.loader = _ReplacingLoader(spec.loader)  # type: ignore[assignment]
            return spec
        package = name.partition(".")[0]
        if package not in INTERPRETER_MODULES:
            return None
        is_absent = installed_spec(name) is None if name == package else _is_stand_in(sys.modules.get(package))
        stand_ins = _stand_ins() if is_absent else None
        return stand_ins.spec_for(name) if stand_ins else None


FINDER = _Finder()


class _ReplacingLoader:
    """The module's own loader, followed by the replacement of its class."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _replace_class(module, module.__name__)


def activate() -> None:
    """Redirect later imports, and the names that earlier ones have left in any module."""
    sys.meta_path[:] = [FINDER, *_other_finders()]
    known = len(_replaced)
    for name in _CLASSES:
        if (module := sys.modules.get(name)) is not None and not _is_stand_in(module):
            _replace_class(module, name)
    _rebind(_replaced[known:])


def deactivate() -> None:
    sys.meta_path[:] = _other_finders()
    _rebind([(ours, original) for original, ours in _replaced])
    _replaced.clear()
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in INTERPRETER_MODULES and _is_stand_in(module):
            del sys.modules[name]


def _other_finders() -> list[Any]:
    return [finder for finder in sys.meta_path if finder is not FINDER and not hasattr(finder, "starts_redirection")]


def _is_stand_in(module: ModuleType | None) -> bool:
    return getattr(getattr(module, "__spec__", None), "origin", None) == STAND_IN


def _replace_class(module: ModuleType, name: str) -> None:
    original = getattr(module, _CLASSES[name], None)
    is_replaced = any(original is ours for _, ours in _replaced)
    if isinstance(original, type) and not is_replaced and (stand_ins := _stand_ins()):
        ours = stand_ins.class_for(name, original)
        setattr(module, _CLASSES[name], ours)
        _replaced.append((original, ours))


def _rebind(changes: list[tuple[type, type]]) -> None:
    """`from module import Class` has copied the class into the globals of other modules."""
    replacements = {id(old): new for old, new in changes}
    for module in list(sys.modules.values()) if changes else ():
        # Not `vars`, which would make a lazy module load.
        names = object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}
        for name, old in list(names.items()):
            if id(old) in replacements:
                setattr(module, name, replacements[id(old)])  # This also reaches the caches of TensorFlow's modules.


@functools.cache
def _stand_ins() -> Any:
    """The module that brings in our runtime. None if it cannot be imported, and the program then runs without it."""
    try:
        # Scripts that run a model are often called tflite.py, and importing one would run it again.
        origin = getattr(importlib.util.find_spec("tflite"), "origin", None)
        if origin and not Path(origin).with_name("BuiltinOperator.py").exists():
            raise ImportError(f"{origin} hides the package `tflite`, which it needs")
        with without_collections():
            return importlib.import_module("delegate.redirect.stand_ins")
    except Exception as error:
        _logger.warning("delegate is not used by %s: %s", sys.executable, error)
        return None
