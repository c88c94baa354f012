"""Digests of all that a compiled plan, or a node's cost, depends on."""

from __future__ import annotations

import dataclasses
import enum
import functools
import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.delegation.caching.digests import bytes_digest
from delegate.graph import Array, Node, Tensor
from delegate.source_digest import SOURCE_DIGEST

GENERATOR = f"{SOURCE_DIGEST} {np.__version__}"
"""NumPy folds the constants."""
_PLAIN = frozenset({int, float, bool, str, bytes, type(None)})
_IRRELEVANT = frozenset({"name", "shape_signature", "has_rank", "extras"})
"""Fields of tensors and nodes that do not bear on what is computed. A file and a host state them differently."""
_MOST_TELLING = 64
"""Values in a constant that may be an op's parameters rather than its weights."""


class _ForeignError(Exception):
    """An object that is not ours, such as a user's own op: no digest covers its code."""


def fingerprint(*things: object, digest: Callable[[Array], str] = bytes_digest) -> bytes | None:
    """Equal for graphs and records that differ only in the names of tensors. None if that cannot be told."""
    return _Walk(digest, has_weights=True).hashed(things)


def layer_fingerprint(node: Node) -> bytes | None:
    """The same for nodes that differ only in the values of their weights, which are not read."""
    return _Walk(bytes_digest, has_weights=False).hashed(node)


class _Walk:
    """Turns things into nested lists of plain values. It follows every field, so a new one cannot be forgotten."""

    def __init__(self, digest: Callable[[Array], str], has_weights: bool) -> None:
        self._digest, self._has_weights = digest, has_weights
        self._seen: dict[Tensor, int] = {}

    def hashed(self, thing: object) -> bytes | None:
        try:
            return hashlib.sha256(repr([GENERATOR, self._plain(thing)]).encode()).digest()
        except _ForeignError:
            return None

    def _plain(self, thing: Any) -> Any:
        if isinstance(thing, tuple | list):
            return [each if type(each) in _PLAIN else self._plain(each) for each in thing]
        if isinstance(thing, Tensor):
            return self._tensor(thing)
        if isinstance(thing, enum.Enum):
            return thing.name
        if isinstance(thing, np.ndarray | np.generic):
            array = np.asarray(thing)
            values = self._plain([array.tolist()]) if array.dtype.hasobject else self._digest(array)
            return array.dtype.str, array.shape, array.strides, values
        if isinstance(thing, dict):
            return "dict", self._plain(list(thing.items()))
        kind: type = type(thing)
        label, names = _fields(kind)
        return label, self._plain([getattr(thing, name) for name in names])

    def _tensor(self, tensor: Tensor) -> Any:
        if tensor in self._seen:
            return {self._seen[tensor]}
        self._seen[tensor] = len(self._seen)
        values = {name: getattr(tensor, name) for name in _fields(Tensor)[1]}
        if not self._has_weights and _is_weight(tensor):
            values["data"] = "weights"
        return self._plain(list(values.values()))


def _is_weight(tensor: Tensor) -> bool:
    is_real = tensor.quantization is not None or tensor.type.dtype.kind == "f"
    return is_real and tensor.data is not None and tensor.data.size > _MOST_TELLING


@functools.cache
def _fields(kind: type) -> tuple[str, list[str]]:
    if not dataclasses.is_dataclass(kind) or not kind.__module__.startswith("delegate."):
        raise _ForeignError
    ignored = _IRRELEVANT if kind in (Tensor, Node) else ()
    return f"{kind.__module__}.{kind.__name__}", [x.name for x in dataclasses.fields(kind) if x.name not in ignored]
