"""Attention on a CPU for the few rows of one token, over a KV cache whose values are stored transposed.

So few rows cannot fill the lanes, and each value is used only a few times: the speed is that of the memory.
"""

from __future__ import annotations

import math

from delegate.compiler.codegen.nest import Axis, Point, widest
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import KEY_BLOCK, Attention, Step
from delegate.compiler.kernels.attention import AttentionKernel, unrolled_loop
from delegate.compiler.kernels.cpu.kernel import FLOATS_PER_LINE, CpuKernel
from delegate.compiler.target import Target
from delegate.sizes import estimate, is_open, known_factor

_MOST_ROWS = 4
_MOST_UNROLLED = 4
_CHANNELS_AHEAD = 8


def suits_decoding(step: Step, target: Target) -> bool:
    """The kernel prefetches with a built-in of clang's, which a driver may lack."""
    core = step.core
    assert isinstance(core, Attention)
    keys, values = core.keys, core.values
    is_contiguous = keys.strides[-1] == values.strides[-2] == (core.bias.strides[-1] if core.bias else 1) == 1
    is_whole = (
        keys.shape[-1] % target.lanes
        == values.shape[-1] % target.lanes
        == known_factor(keys.shape[-2]) % KEY_BLOCK
        == 0
    )
    is_few = not is_open([step.shape[-2]]) and step.shape[-2] <= _MOST_ROWS
    return is_few and is_contiguous and is_whole and target.is_native


class CpuDecodingAttention(AttentionKernel, CpuKernel):
    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target, step.shape[-2])
        self.distribute([Axis(math.prod(self.counts), {})])
        self.cycles = estimate(math.prod(step.shape) * step.depth) / target.lanes

    def write_tile(self, writer: Writer, tile: Point) -> None:
        (part,), lanes, rows = tile.values(), self.target.lanes, self.rows
        unrolled = widest((self.target.registers - rows - 1) // rows, _MOST_UNROLLED)
        key_lines = -(-lanes * lanes // (rows * FLOATS_PER_LINE))
        counts = {"row": rows, "lane": lanes}
        fields = {
            "n": lanes, "lanes": lanes, "unrolled": unrolled, "line": FLOATS_PER_LINE, "key_lines": key_lines,
            "channels_ahead": _CHANNELS_AHEAD, "add_lanes": _adding_lanes(lanes),
            "bias": f"vload{lanes}(0, &BIAS(row, key))" if self.core.bias else "0.0f",
            "each_unrolled": unrolled_loop("u", unrolled), "each_key_line": unrolled_loop("line", key_lines),
        } | {f"each_{name}": unrolled_loop(name, count) for name, count in counts.items()}  # fmt: skip
        writer.source.line("#define PREFETCH(address) __builtin_prefetch(address, 0, 2)")
        self.write_part(writer, part, __package__, "decoding_attention.cl", **fields)


def _adding_lanes(lanes: int) -> str:
    """Statements after which lane `i` of `products[0]` is the sum of all that `products[i]` held."""
    halves = (f"(float{lanes})(products[2 * pair].{half}, products[2 * pair + 1].{half})" for half in ("even", "odd"))
    added = " + ".join(halves)
    counts = (lanes >> level for level in range(1, lanes.bit_length()))
    return " ".join(f"{unrolled_loop('pair', count)} products[pair] = {added};" for count in counts)
