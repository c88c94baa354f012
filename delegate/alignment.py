"""Memory that begins where vector loads and drivers want it to."""

from __future__ import annotations

import contextlib
import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ALIGNMENT = 128
"""Bytes in the longest cache line of any processor."""
PAGE = 4096
_LEAST_MAPPED = 32 * PAGE


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.uint8, alignment: int = ALIGNMENT) -> NDArray[Any]:
    block = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + alignment, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % alignment)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    block = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % ALIGNMENT)


def zeroed_pages(count: int) -> NDArray[np.uint8]:
    """At least `count` bytes that a driver can use in place. Never none, since OpenCL forbids an empty buffer."""
    return aligned_zeros((max(aligned(count), ALIGNMENT),), alignment=PAGE)


def lazy_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Aligned zeros that take memory only in the pages that get written, as a cache that is mostly empty should.

    NumPy's own may be recycled memory, which must be cleared, or huge pages, of which one write fills 2 MiB.
    """
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) < _LEAST_MAPPED:
        return aligned_zeros(shape, dtype)
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"{size} bytes cannot be mapped: {error}") from error
    with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.ndarray(shape, dtype, pages)
