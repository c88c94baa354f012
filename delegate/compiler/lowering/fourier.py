"""The Fourier transform as a few matrix products: Cooley and Tukey's algorithm, with radices that fill vectors.

A transform of length A * B is B transforms of length A, a multiplication by twiddle factors, and A transforms of
length B. That takes more arithmetic than radix 2, but makes few passes over memory and needs no kernel of its own.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from delegate.compiler.lowering.complex_values import Complex
from delegate.compiler.lowering.tracing import Trace, handles, refuse
from delegate.graph import Array
from delegate.ops.core import primitives

_LONGEST_UNSPLIT = 32
"""Timed on one Zen 5 core: beyond this, the arithmetic that a split saves repays its twiddle factors."""
_MOST_ROOTS = 2**20
"""In one table. Only a length with large prime factors, or one of over a million, needs more."""
_VECTOR = 16
"""Floats in the widest one."""


@handles(primitives.real_fourier_transform)
def _real_fourier_transform(trace: Trace, x: Any, height: int, width: int) -> Any:
    *batch, rows, columns = x.shape
    if not x.size:
        return np.zeros((*batch, height, width // 2 + 1), np.complex64)
    images, frames = math.prod(batch), math.prod(x.shape[:-1])
    spectra = _along_rows(_padded(x.reshape(frames, columns), width)).reshape(images, rows, -1)
    if height > 1:
        spectra = _down_columns(Complex(_padded(spectra.real, height), _padded(spectra.imag, height)), height)
    return spectra.reshape(*batch, height, width // 2 + 1)


def _padded(x: Any, length: int) -> Any:
    """With zeros, along the second axis."""
    widths = [(0, 0), (0, length - x.shape[1]), *[(0, 0)] * (x.ndim - 2)]
    return x if x.shape[1] == length else primitives.pad(x, widths, 0)


def _along_rows(x: Any) -> Complex:
    """The first half of the spectrum of each row of a real matrix."""
    frames, length = x.shape
    kept = length // 2 + 1
    if (radix := _first_radix(length)) == length:
        return _real_product(x, _roots(length, length, kept))
    sequences = x.reshape(frames, radix, -1).swapaxes(1, 2)
    partial = _real_product(sequences, _roots(radix, radix, radix)) * _roots(length, length // radix, radix)
    return _down_columns(partial, math.ceil(kept / radix)).reshape(frames, -1)[:, :kept]


def _down_columns(x: Complex, kept: int) -> Complex:
    """The first `kept` frequencies along the second of three axes."""
    batch, length, columns = x.shape
    radix = max(divisor for divisor in range(1, math.isqrt(length) + 1) if length % divisor == 0)
    if length <= _LONGEST_UNSPLIT or radix == 1:
        roots, parts = _roots(length, kept, length), np.concatenate([x.real, x.imag], 1)
        real, imag = np.hstack([roots.real, -roots.imag]), np.hstack([roots.imag, roots.real])
        return Complex(primitives.matmul(real, parts), primitives.matmul(imag, parts))
    rest = length // radix
    partial = _down_columns(x.reshape(batch, radix, -1), radix).reshape(batch, radix, rest, columns)
    twiddled = (partial * _roots(length, radix, rest)[..., np.newaxis]).transpose(0, 2, 1, 3).reshape(batch, rest, -1)
    return _down_columns(twiddled, math.ceil(kept / radix)).reshape(batch, -1, columns)[:, :kept]


def _real_product(x: Any, roots: Array) -> Complex:
    return Complex(*(primitives.matmul(x, np.ascontiguousarray(part)) for part in (roots.real, roots.imag)))


def _first_radix(length: int) -> int:
    """It becomes the last axis of every later product, so it is the least of those that fill their vectors best."""
    radices = [radix for radix in range(2, _LONGEST_UNSPLIT + 1) if length % radix == 0]
    if length <= _LONGEST_UNSPLIT or not radices:
        return length
    return max(radices, key=lambda radix: radix / math.ceil(radix / _VECTOR))


def _roots(length: int, rows: int, columns: int) -> Array:
    """A corner of the matrix of the transform of this length."""
    if rows * columns > _MOST_ROOTS:
        refuse(f"fast Fourier transform of length {length}")
    turns = np.outer(np.arange(rows), np.arange(columns)) % length / length
    # Rounding makes the zeros exact, so that the first and the last frequency of real values are real.
    roots: Array = np.exp(-2j * np.pi * turns).round(14).astype(np.complex64)
    return roots
