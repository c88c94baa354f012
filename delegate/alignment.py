"""Memory that begins where vector loads and drivers want it to."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

ALIGNMENT = 128
"""Bytes in the longest cache line of any processor."""
PAGE = 4096


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.uint8, alignment: int = ALIGNMENT) -> NDArray[Any]:
    block = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + alignment, np.uint8)
    return np.ndarray(shape, dtype, block, -block.ctypes.data % alignment)


def zeroed_pages(count: int) -> NDArray[np.uint8]:
    """At least `count` bytes that a driver can use in place. Never none, since OpenCL forbids an empty buffer."""
    return aligned_zeros((max(aligned(count), ALIGNMENT),), alignment=PAGE)
