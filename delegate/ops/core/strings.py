"""String tensors: how a file stores them, and the arrays of `bytes` objects that ops exchange."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

import numpy as np

from delegate.graph import Array, Shape

_WORD = np.dtype("<i4")


def as_strings(array: Array) -> Array:
    """An array of text or bytes as `bytes` objects. Text becomes UTF-8."""
    return _objects(map(_as_bytes, array.ravel().tolist()), array.shape)


def encode_strings(array: Array) -> Array:
    """The stored form: the count, where each string starts, where the last one ends, and then the strings."""
    strings = as_strings(array).ravel().tolist()
    offsets = itertools.accumulate(map(len, strings), initial=(len(strings) + 2) * _WORD.itemsize)
    return np.frombuffer(np.array([len(strings), *offsets], _WORD).tobytes() + b"".join(strings), np.uint8)


def decode_strings(stored: Array, shape: Shape) -> Array:
    """The inverse of `encode_strings`. Raises ValueError unless the bytes hold as many strings as `shape`."""
    data, count = stored.tobytes(), math.prod(shape)
    if not count:
        return _objects((), shape)
    header = (count + 2) * _WORD.itemsize
    words = np.frombuffer(data, _WORD, count + 2).tolist() if header <= len(data) else []
    bounds = [header, *words[1:], len(data)]
    if words[:1] != [count] or bounds != sorted(bounds):
        raise ValueError(f"the stored bytes are not the {count} strings that shape {list(shape)} needs")
    return _objects((data[start:end] for start, end in itertools.pairwise(words[1:])), shape)


def _as_bytes(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return bytes(value)
    raise ValueError(f"a string tensor holds str or bytes, not {type(value).__name__}")


def _objects(strings: Iterable[bytes], shape: Shape) -> Array:
    return np.fromiter(strings, object, math.prod(shape)).reshape(shape)
