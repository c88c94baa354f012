"""Attention on a CPU: a tile of rows goes through the keys block by block, with a running softmax."""

from __future__ import annotations

import math

from delegate.compiler.codegen.formulas import MOST_LANES
from delegate.compiler.codegen.nest import Axis, Point, widest
from delegate.compiler.codegen.prelude import WIDEST_JOINED
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import KEY_BLOCK, Step
from delegate.compiler.kernels.attention import AttentionKernel, unrolled_loop
from delegate.compiler.kernels.cpu.kernel import FLOATS_PER_LINE, CpuKernel, cheapest_block
from delegate.compiler.kernels.cpu.register_transpose import transposition
from delegate.compiler.kernels.cpu.writer import swizzles
from delegate.compiler.target import Target
from delegate.sizes import estimate, is_open

_WORK = {3: 1.0, 2: 1.05, 1: 1.5}
"""For each vector of rows, by the number in a tile, as timed on Zen 3."""
_LEAST_VECTORS_FOR_REMAINDER = 5
"""Of a known number of rows, from which a last tile that is not full gets code of its own."""
_KEYS_AT_ONCE = 2 * KEY_BLOCK
"""A block of keys costs a pass over the sums. Two blocks of the mask at once are up to 4% quicker than one."""
_MOST_UNROLLED = 8
_LEAST_LANES = 4
_MULTIPLY_ADDS_PER_CYCLE = 1.5
"""Vectors, softmax included, as measured on Zen 3."""


class CpuAttention(AttentionKernel, CpuKernel):
    def __init__(self, step: Step, target: Target) -> None:
        rows = estimate(step.shape[-2])
        self._lanes = min(target.lanes, max(widest(2 * rows - 1, target.lanes), _LEAST_LANES))
        vectors = -(-rows // self._lanes)
        has_remainder = not is_open(step.shape[-2:]) and vectors >= _LEAST_VECTORS_FOR_REMAINDER
        self._vectors = max(_WORK) if has_remainder else cheapest_block(vectors, _WORK)
        super().__init__(step, target, self._lanes * self._vectors)
        self.distribute([Axis(math.prod(self.counts), {})])
        self.cycles = estimate(math.prod(step.shape) * step.depth) / min(rows, self._lanes) / _MULTIPLY_ADDS_PER_CYCLE

    def write_tile(self, writer: Writer, tile: Point) -> None:
        (part,), source = tile.values(), writer.source
        last = 0 if is_open([self.rows]) else -(-self.rows // self._lanes) % self._vectors
        if last == 0:
            self._write_vectors(writer, part, self._vectors)
            return
        with source.block(f"if (({part}) % {self.counts[-1]} < {self.counts[-1] - 1})"):
            self._write_vectors(writer, part, self._vectors)
        with source.block("else"):
            self._write_vectors(writer, part, last)

    def _write_vectors(self, writer: Writer, part: Index, vectors: int) -> None:
        lanes, stored = self._lanes, widest(self.step.shape[-1], self._lanes)
        unrolled = widest((self.target.registers - vectors - 1) // vectors, _MOST_UNROLLED)
        loops = {
            "each_vector": unrolled_loop("v", vectors), "each_unrolled": unrolled_loop("u", unrolled),
            "each_lane": unrolled_loop("lane", lanes), "each_row": unrolled_loop("row", lanes),
        }  # fmt: skip
        sizes = {
            "n": lanes, "lanes": lanes, "vectors": vectors, "unrolled": unrolled, "spare": max(unrolled, lanes),
            "block": _KEYS_AT_ONCE, "mask_block": KEY_BLOCK,
            "stored": stored, "stored_part": swizzles(lanes // stored)[0],
            "transpose_square": transposition(self.target, "square", lanes),
        }  # fmt: skip
        self.write_part(writer, part, __package__, "attention.cl", **sizes, **loops, **self._softmax_fields())

    def _softmax_fields(self) -> dict[str, object]:
        core, lanes = self.core, self._lanes
        joined = min(4, (WIDEST_JOINED if self.target.is_native else MOST_LANES) // lanes)
        keeping = (
            f"weights[key + {n}][v] = powers{part}; total += powers{part};" for n, part in enumerate(swizzles(joined))
        )
        has_rows = core.bias is not None and core.bias.strides[-2] == 1
        return {
            "joined": joined, "wide": joined * lanes, "keep_powers": " ".join(keeping),
            "each_weight": ", ".join(f"weights[key + {n}][v]" for n in range(joined)),
            "each_peak": ", ".join(["peak"] * joined), "has_bias_rows": int(has_rows),
            "bias_vector": f"vload{lanes}(0, &BIAS(first_row + v * {lanes}, start + key))" if has_rows else "0.0f",
            "prefetch_next": self._prefetches() if self.target.is_native else "",
        }  # fmt: skip

    def _prefetches(self) -> str:
        """Where heads are interleaved, the processor sees no stream: this block's values, and the next keys."""
        places = {"VALUE(start + key": self.core.values, f"KEY(start + {_KEYS_AT_ONCE} + key": self.core.keys}
        return " ".join(
            f"__builtin_prefetch(&{place}, {channel}), 0, 2);"
            for place, view in places.items()
            if view.strides[-1] == 1 and view.strides[-2] != view.shape[-1]
            for channel in range(0, view.shape[-1], FLOATS_PER_LINE)
        )
