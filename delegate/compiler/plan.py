"""A compiled partition, as plain data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from delegate.graph import Array, Shape

ARENA = 0
CONSTANTS = 1
FIRST_SHARED = 2
"""Regions from this number on are the caller's own arrays, which kernels use in place."""
ALIGNMENT = 128
PAGE = 4096


def aligned(count: int) -> int:
    return -(-count // ALIGNMENT) * ALIGNMENT


def aligned_zeros(count: int) -> Array:
    """Bytes that begin a page, as drivers want if they are to use them in place. Never none: OpenCL forbids that."""
    count = max(aligned(count), ALIGNMENT)
    spacious = np.zeros(count + PAGE, np.uint8)
    return spacious[-spacious.ctypes.data % PAGE :][:count]


class Place(NamedTuple):
    region: int
    offset: int
    """In bytes."""


class Frame(NamedTuple):
    """An input that lies within a larger buffer of `size` elements. The offset and the strides count those too."""

    input: int
    size: int
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    fill: bytes
    """One element, for all the places around the input."""


@dataclass(frozen=True)
class Launch:
    """Every kernel takes the arena, the constants, and then `numbers`."""

    kernel: str
    groups: int
    group_size: int
    numbers: tuple[int, ...]
    name: str = ""
    ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    source: str
    sequence: list[Launch]
    stages: list[Launch]
    """The same work cut as finely as it can be, for profiles."""
    constants: Array
    arena_bytes: int
    header_bytes: int
    """The arena begins with this many zeros. In its first words the address of each shared region is then written."""
    inputs: list[Place]
    frames: list[Frame]
    outputs: list[Place]
    """The graph's outputs, and then one more if there are `checks`."""
    checks: int
    """The number of flags in that last output. Each is set if a computed index was out of range."""
    has_alarm: bool
    """If so, the last flag instead says that the run met a NaN or an infinity, which this plan would spread."""

    @property
    def launches(self) -> int:
        return len(self.sequence)


class KernelTime(NamedTuple):
    name: str
    ops: tuple[str, ...]
    seconds: float
