"""Attention on a GPU: a work-group takes a few rows through the keys block by block, with a running softmax."""

from __future__ import annotations

import math

from delegate.compiler.codegen.formulas import FLOAT, Vector
from delegate.compiler.codegen.nest import widest
from delegate.compiler.ir.steps import KEY_BLOCK, Attention, Step
from delegate.compiler.kernels.attention import AttentionKernel, unrolled_loop
from delegate.compiler.kernels.gpu.kernel import GROUP, GpuKernel, GpuWriter
from delegate.compiler.target import Target
from delegate.sizes import estimate

_SUMS_PER_REGISTER = 2
"""Floats of its results that a work-item may hold for each vector register that it has."""


class GpuAttention(AttentionKernel, GpuKernel):
    has_barriers = True

    def __init__(self, step: Step, target: Target) -> None:
        assert isinstance(step.core, Attention)
        self.group_size = widest(target.group_size, KEY_BLOCK)
        self._shares = -(-step.core.values.shape[-1] // self.group_size)
        self._row_floats = step.core.keys.shape[-1] + 2 * KEY_BLOCK
        most = min(_SUMS_PER_REGISTER * target.registers // self._shares, target.local_bytes // (8 * self._row_floats))
        super().__init__(step, target, max(1, min(estimate(step.shape[-2]), target.traits.attention_rows, most)))
        self.parts = math.prod(self.counts)

    def write_group(self, writer: GpuWriter) -> None:
        writer.local_array(Vector("", FLOAT), self.tile_rows * self._row_floats, "reserved")
        loops = {"each_row": unrolled_loop("r", self.tile_rows), "each_share": unrolled_loop("s", self._shares)}
        sizes = {"items": self.group_size, "shares": self._shares}
        self.write_part(writer, GROUP, __package__, "attention.cl", **sizes, **loops)
