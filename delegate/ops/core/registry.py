"""The op classes by name. Importing them all would take longer than all the rest of a warm start."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterator, MutableMapping
from typing import TypeVar

from delegate.importing import without_collections

_Op = TypeVar("_Op", bound=type)
_PACKAGE = "delegate.ops"
_FLEX = f"{_PACKAGE}.flex"
_COMMONEST = (
    "nn.convolution elementwise.arithmetic movement.rearranging nn.pooling reduction.reducers nn.softmax "
    "movement.padding elementwise.encoding elementwise.activations elementwise.rectifiers nn.resampling "
    "elementwise.functions nn.batch_matmul movement.gathering elementwise.casting elementwise.logic "
    "elementwise.division movement.updating nn.embedding movement.generating"
)
"""Only the order of the search depends on this, so a new family needs no entry here."""


class Registry(MutableMapping[str, _Op]):
    """Defining an op registers it. A name that is missing imports further families until it is found."""

    def __init__(self) -> None:
        self._ops: dict[str, _Op] = {}
        self._is_complete = False

    def register(self, name: str, op: _Op) -> None:
        """A class of the user's replaces ours, whichever is defined first."""
        if name not in self._ops or not op.__module__.startswith(f"{_PACKAGE}."):
            self._ops[name] = op

    def __getitem__(self, name: str) -> _Op:
        if name not in self._ops:
            self._import_until(name)
        return self._ops[name]

    def __setitem__(self, name: str, op: _Op) -> None:
        self._ops[name] = op

    def __delitem__(self, name: str) -> None:
        self._import_until(None)
        del self._ops[name]

    def __iter__(self) -> Iterator[str]:
        self._import_until(None)
        return iter(self._ops)

    def __len__(self) -> int:
        self._import_until(None)
        return len(self._ops)

    def _import_until(self, name: str | None) -> None:
        for module in () if self._is_complete else _modules(name):
            with without_collections():
                importlib.import_module(module)
            if name in self._ops:
                return
        self._is_complete = True


def _modules(wanted: str | None) -> Iterator[str]:
    """The Flex ops are many, so only the search for one of them passes through theirs early."""
    if wanted and wanted.startswith("Flex"):
        yield from _modules_in(_FLEX)
    yield from (f"{_PACKAGE}.{name}" for name in _COMMONEST.split())
    yield from (name for name in _modules_in(_PACKAGE) if not name.startswith(_FLEX))
    yield from _modules_in(_FLEX)


def _modules_in(package: str) -> Iterator[str]:
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    return (each.name for each in found if ".generated" not in each.name)
