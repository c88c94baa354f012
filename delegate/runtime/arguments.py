"""The arguments of the interpreter's constructor, checked and turned into what it needs."""

from __future__ import annotations

import enum
import mmap
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from delegate.execution.evaluation import CustomFunction
from delegate.flatbuffer import read_model
from delegate.flatbuffer.operators import BUILTIN_CODES
from delegate.graph import Model
from delegate.importing import without_collections
from delegate.ops import REGISTRY

if TYPE_CHECKING:
    from delegate.delegation.delegate import Delegate


class OpResolverType(enum.Enum):
    """AUTO and BUILTIN add an OpenCL delegate unless one is given. The others add none."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def load_model(path: str | bytes | os.PathLike[str] | None, content: bytes | bytearray | memoryview | None) -> Model:
    if not isinstance(content, bytes | bytearray | memoryview | np.ndarray | mmap.mmap | None):
        raise ValueError(f"`model_content` must be bytes, not {type(content).__name__}")
    if path and content is not None and len(content):
        raise ValueError("Can't both provide `model_path` and `model_content`")
    if isinstance(path, bytes) and b"\0" in path:  # No path has that byte: a model was given as the first argument.
        return read_model(path)
    if path:
        return read_model(os.fsdecode(path))
    if content is not None and len(content):
        return read_model(content)
    raise ValueError("`model_path` or `model_content` must be specified.")


def choose_delegate(given: Sequence[Delegate], resolver: OpResolverType) -> Delegate | None:
    # By name, so that LiteRT's own enumeration works too.
    if not isinstance(resolver, enum.Enum) or resolver.name not in OpResolverType.__members__:
        raise ValueError(f"Unrecognized passed in op resolver type: {resolver!r}")
    if not given and resolver.name not in ("AUTO", "BUILTIN"):
        return None
    with without_collections():
        from delegate.delegation.delegate import Delegate  # NumPy alone does not load the compiler or a driver.

    if not given:
        return Delegate()
    if not isinstance(given, Sequence) or len(given) > 1 or (found := own_delegate(given[0])) is None:
        raise ValueError(
            "experimental_delegates takes a list of one delegate, "
            "made by delegate.OpenCLDelegate(...) or load_delegate(delegate.library_path(), ...)"
        )
    return found


def own_delegate(given: object) -> Delegate | None:
    """The delegate itself, or the one behind what LiteRT's `load_delegate` made of our library. None for any other."""
    from delegate.delegation.delegate import BY_ADDRESS, Delegate

    if isinstance(given, Delegate):
        return given
    address = getattr(given, "_get_native_delegate_pointer", None)
    return BY_ADDRESS.get(address()) if address else None


def custom_functions(functions: Mapping[str, CustomFunction]) -> dict[str, CustomFunction]:
    for name, function in functions.items():
        if name in REGISTRY and name in BUILTIN_CODES:
            raise ValueError(f"custom_ops: {name!r} is a builtin op and cannot be replaced")
        if not callable(function):
            raise ValueError(f"custom_ops: the value for {name!r} must be a function, not {function!r}")
    return dict(functions)


def require_thread_count(num_threads: int | None) -> None:
    if num_threads is not None and (not isinstance(num_threads, int) or num_threads < 1):
        raise ValueError(f"num_threads should be an int >= 1, not {num_threads!r}")
