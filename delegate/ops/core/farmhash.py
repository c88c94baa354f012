"""FarmHash's Fingerprint64, for many keys of one length at once. Its values are fixed for good by its authors."""

from __future__ import annotations

from typing import Any

import numpy as np

from delegate.graph import Array

_K0, _K1, _K2 = np.array([0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F], np.uint64).reshape(3, 1)
"""Arrays rather than scalars, for which NumPy would warn of the overflow that is meant here."""


def fingerprints(keys: Array) -> Array:
    """The uint64 hash of each row of a matrix of bytes. Rows have at least four."""
    length = keys.shape[1]
    return np.asarray(_of_short(keys) if length <= 16 else _of_medium(keys) if length <= 64 else _of_long(keys))


def _word(keys: Array, start: int, size: int = 8) -> Array:
    start %= keys.shape[1]
    return keys[:, start : start + size].copy().view(f"<u{size}")[:, 0].astype(np.uint64)


def _rotate(x: Array, count: int) -> Any:
    return x >> count | x << 64 - count


def _mix(x: Array) -> Any:
    return x ^ x >> 47


def _join(u: Array, v: Array, factor: Array) -> Any:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor


def _of_short(keys: Array) -> Any:
    length = keys.shape[1]
    factor = _K2 + 2 * length
    if length < 8:
        return _join((_word(keys, 0, 4) << 3) + length, _word(keys, -4, 4), factor)
    a, b = _word(keys, 0) + _K2, _word(keys, -8)
    return _join(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)


def _of_medium(keys: Array) -> Any:
    length = keys.shape[1]
    factor = _K2 + 2 * length
    a, b = _word(keys, 0) * (_K1 if length <= 32 else _K2), _word(keys, 8)
    c, d = _word(keys, -8) * factor, _word(keys, -16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _join(y, a + _rotate(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f = _word(keys, 16) * factor, _word(keys, 24)
    g, h = (y + _word(keys, -32)) * factor, (z + _word(keys, -24)) * factor
    return _join(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _of_long(keys: Array) -> Any:
    length = keys.shape[1]
    y, zero = _K1 * 81 + 113, np.zeros(1, np.uint64)
    state = [_K2 * 81 + _word(keys, 0), y, _mix(y * _K2 + 113) * _K2, zero, zero, zero, zero]
    for start in range(0, length - 64, 64):
        state = _absorb(state, keys[:, start : start + 64], _K1, 1)
    x, y, z, v0, v1, w0, w1 = state
    factor, w0 = _K1 + ((z & 0xFF) << 1), w0 + (length - 1) % 64
    x, y, z, v0, v1, w0, w1 = _absorb([x, y, z, v0 + w0, v1, v0 + w0 + w0, w1], keys[:, -64:], factor, 9)
    return _join(_join(v0, w0, factor) + _mix(y) * _K0 + z, _join(v1, w1, factor) + x, factor)


def _absorb(state: list[Any], block: Array, factor: Array, weight: int) -> list[Any]:
    """The state after 64 more bytes."""
    x, y, z, v0, v1, w0, w1 = state
    words = [_word(block, start) for start in range(0, 64, 8)]
    x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * factor
    return [z, y, x, *_stir(words[:4], v1 * factor, x + w0), *_stir(words[4:], z + w1, y + words[2])]


def _stir(words: list[Array], a: Array, b: Array) -> tuple[Any, Any]:
    first = a + words[0]
    total = first + words[1] + words[2]
    return total + words[3], _rotate(b + first + words[3], 21) + _rotate(total, 44) + first
