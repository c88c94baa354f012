"""Projections that need no weights: by hashing, and by a Hadamard matrix."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor, TensorType
from delegate.ops.core.base import FLOAT, NATIVE, KnownOp, require, require_types
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.farmhash import fingerprints
from delegate.ops.core.primitives import matmul

_LARGEST_FACTOR = 64
"""A Hadamard matrix is applied as Kronecker factors of at most this size, each of which is one matrix product."""


class ProjectionType(enum.IntEnum):
    UNKNOWN = 0
    SPARSE = 1
    DENSE = 2


@dataclass(frozen=True)
class LshProjection(KnownOp):
    """Each seed gives a bit: the sign of the weighted sum of the hashes of the input's rows.

    The sparse form packs each row of bits into a number, and gives each row a range of its own.
    """

    name = "LSH_PROJECTION"
    options_table = "LSHProjectionOptions"
    type: ProjectionType = ProjectionType.UNKNOWN

    def shape(self, seeds: Tensor, x: Tensor, weights: Tensor | None = None) -> Shape:
        require(self.type is not ProjectionType.UNKNOWN, "its type must be SPARSE or DENSE")
        require(
            seeds.rank == 2 and seeds.shape[1] <= 32, f"seeds of shape {list(seeds.shape)} are not rows of at most 32"
        )
        require(x.rank > 0 and x.shape[0] > 0, f"an input of shape {list(x.shape)} has no rows")
        require(weights is None or weights.shape == x.shape[:1], "there must be one weight for each row of the input")
        return (seeds.size if self.type is ProjectionType.DENSE else seeds.shape[0],)

    def prepare(self, node: Node) -> Evaluator:
        seeds, x, *weights = node.operands
        require_types([seeds, *weights], FLOAT)
        require_types([x], NATIVE)
        require_types(node.outputs, frozenset({TensorType.INT32}))
        return self.evaluate

    def evaluate(self, seeds: Array, x: Array, weights: Array | None = None) -> Any:
        heads = np.frombuffer(seeds.tobytes(), np.uint8).reshape(seeds.size, 4).repeat(len(x), axis=0)
        tails = np.tile(np.frombuffer(x.tobytes(), np.uint8).reshape(len(x), -1), (seeds.size, 1))
        hashes = fingerprints(np.concatenate([heads, tails], axis=1)).view(np.int64).astype(np.float64)
        bits = (hashes.reshape((*seeds.shape, len(x))) * (1 if weights is None else weights)).sum(axis=2) > 0
        if self.type is ProjectionType.DENSE:
            return bits.ravel()
        rows, width = bits.shape
        return (bits @ (1 << np.arange(width))[::-1] + (np.arange(rows) << width % 32)).astype(np.int32)


@dataclass(frozen=True)
class HadamardRotation(CustomOp):
    """The orthonormal Walsh-Hadamard transform of each run of values, which AI Edge Quantizer puts before a product."""

    name = "aeq.hadamard_rotation"
    hadamard_size: int = 1

    def shape(self, x: Tensor) -> Shape:
        size = self.hadamard_size
        require(size > 0 and size.bit_count() == 1, f"hadamard_size must be a power of two, but is {size}")
        require(x.rank > 0 and x.shape[-1] % size == 0, f"runs of {size} do not divide shape {list(x.shape)}")
        return x.shape

    def evaluate(self, x: Array) -> Array:
        shape, runs, remaining = x.shape, x.size // self.hadamard_size, self.hadamard_size
        while remaining > 1:
            size = min(remaining, _LARGEST_FACTOR)
            # Each turn transforms the innermost factor of a run and makes it the outermost, so all end where they were.
            turned = matmul(x.reshape((x.size // size, size)), _hadamard_matrix(size))
            x, remaining = turned.reshape((runs, self.hadamard_size // size, size)).swapaxes(1, 2), remaining // size
        return x.reshape(shape)


@functools.cache
def _hadamard_matrix(size: int) -> Array:
    signs = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
    return np.array(signs, np.float32) / np.float32(math.sqrt(size))
