"""Where the fields of each table lie, as the generated bindings state it.

The bindings' own accessors are slow, and check no bounds. So we ask them once for each table's layout, and
`tables` does the reading and writing.
"""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import re
import struct
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
from flatbuffers import number_types

from delegate.flatbuffer.generated import (
    compiled_generated,
    litertlm_generated,
    tflite_additions_generated,
    tflite_metadata_generated,
)

_BINDINGS: list[ModuleType] = [
    tflite_additions_generated,
    tflite_metadata_generated,
    compiled_generated,
    litertlm_generated,
]


@dataclass(frozen=True)
class Field:
    """A scalar, a vector of scalars, or else a reference to a string, a table or a vector of tables."""

    slot: int
    scalar: Any = None
    """The `flatbuffers.number_types` flags of a scalar."""
    default: Any = None
    element: np.dtype[Any] | None = None
    """The type of a vector's scalars."""

    @functools.cached_property
    def packer(self) -> struct.Struct:
        packer: struct.Struct = self.scalar.packer_type
        return packer


@functools.cache
def layout(table: str) -> dict[str, Field]:
    """The fields of a table by their names in the schema."""
    ours = (module for module in _BINDINGS if hasattr(module, table))
    bindings = _tflite_module(table) or next(ours)
    additions = tflite_additions_generated
    return fields_in(bindings, table) | (fields_in(additions, table) if hasattr(additions, table) else {})


def fields_in(bindings: ModuleType, table: str) -> dict[str, Field]:
    """The fields that one generated module gives a table."""
    accessors = getattr(bindings, table)
    fields = {}
    for name in vars(accessors):
        if add := getattr(bindings, f"{table}Add{name}", None):
            probe = _Probe()
            add(probe, 0)
            as_numpy = getattr(accessors, f"{name}AsNumpy", None)
            fields[_snake_case(name)] = Field(*probe.found, element=as_numpy(probe) if as_numpy else None)
    return fields


def members(enumeration: type) -> dict[str, int]:
    """The members of a generated enum or union."""
    return {name: value for name, value in vars(enumeration).items() if not name.startswith("_")}


def tflite_members(enumeration: str) -> dict[str, int]:
    """Those of an enum or a union in TFLite's schema."""
    return members(getattr(_tflite_module(enumeration), enumeration))


def _tflite_module(name: str) -> ModuleType | None:
    """One module of the `tflite` package, if it has it. Importing the package would load all of its 190."""
    package = importlib.util.find_spec("tflite")
    if package is None:
        raise ModuleNotFoundError("No module named 'tflite'", name="tflite")
    found = importlib.machinery.PathFinder.find_spec(f"tflite.{name}", package.submodule_search_locations)
    if found is None or found.loader is None:
        return None
    found.loader.exec_module(module := importlib.util.module_from_spec(found))
    return module


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).lower()


class _Probe:
    """Stands in for a builder and for a table, to learn what generated code asks of them."""

    found: tuple[int, Any, Any]

    def __getattr__(self, method: str) -> Any:
        kind = method.removeprefix("Prepend").removesuffix("Slot")
        flags = None if kind == "UOffsetTRelative" else getattr(number_types, f"{kind}Flags")

        def prepend(slot: int, value: Any, default: Any) -> None:
            self.found = (slot, flags, flags and flags.py_type(default))

        return prepend

    @property
    def _tab(self) -> _Probe:
        return self

    def Offset(self, slot: int) -> int:  # noqa: N802
        return slot

    def GetVectorAsNumpy(self, flags: Any, offset: int) -> np.dtype[Any]:  # noqa: N802
        element: np.dtype[Any] = number_types.to_numpy_type(flags)
        return element
