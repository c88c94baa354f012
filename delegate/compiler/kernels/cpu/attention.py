"""Attention on a CPU: a tile of rows goes through the keys block by block, with a running softmax."""

from __future__ import annotations

import math

from delegate.compiler.codegen.nest import Axis, Point, widest
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import Step
from delegate.compiler.kernels.attention import AttentionKernel, unrolled_loop
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.target import Target
from delegate.sizes import estimate

_MOST_VECTORS = 3
_MOST_UNROLLED = 8
_LEAST_LANES = 4
_MULTIPLY_ADDS_PER_CYCLE = 1.5
"""Vectors, softmax included, as measured on Zen 3."""


class CpuAttention(AttentionKernel, CpuKernel):
    def __init__(self, step: Step, target: Target) -> None:
        rows = estimate(step.shape[-2])
        self._lanes = min(target.lanes, max(widest(2 * rows - 1, target.lanes), _LEAST_LANES))
        needed = -(-rows // self._lanes)
        # Of the sizes that leave as few tiles as the largest, the one that wastes least.
        self._vectors = -(-needed // -(-needed // _MOST_VECTORS))
        super().__init__(step, target, self._lanes * self._vectors)
        self.distribute([Axis(math.prod(self.counts), {})])
        self.cycles = estimate(math.prod(step.shape) * step.depth) / min(rows, self._lanes) / _MULTIPLY_ADDS_PER_CYCLE

    def write_tile(self, writer: Writer, tile: Point) -> None:
        vectors, (part,) = self._vectors, tile.values()
        unrolled = widest((self.target.registers - vectors - 1) // vectors, _MOST_UNROLLED)
        loops = {"each_vector": unrolled_loop("v", vectors), "each_unrolled": unrolled_loop("u", unrolled)}
        sizes = {"n": self._lanes, "lanes": self._lanes, "vectors": vectors, "unrolled": unrolled}
        self.write_part(writer, part, __package__, "attention.cl", **sizes, **loops)
