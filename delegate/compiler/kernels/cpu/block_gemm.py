"""GEMM on a CPU with weights of a few bits, which are unpacked in registers and scaled block by block."""

from __future__ import annotations

import numpy as np

from delegate.compiler.codegen.formulas import Vector, held_type
from delegate.compiler.codegen.nest import Point, offset, tile_points
from delegate.compiler.codegen.source import Index
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.instructions import DOT_CODES
from delegate.compiler.ir.steps import BLOCK, Blocks, Step
from delegate.compiler.kernels.cpu.gemm import CpuGemm
from delegate.compiler.target import Target

_INT = np.dtype(np.int32)
_BYTES = 4
"""In a word."""
_BYTE_GAIN = 3
"""Of a product of bytes over one of floats, for each value of the depth, as measured on Zen 3."""


class CpuBlockGemm(CpuGemm):
    """A turn of its depth loop takes a block of bytes, or else one packed word's worth of floats."""

    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        assert self.gemm.blocks is not None
        self._blocks: Blocks = self.gemm.blocks
        self.layout = self.coded_layout(in_panels=True)
        self.cycles /= _BYTE_GAIN if self._blocks.left_sums else 1

    def _other_registers(self, vectors: int) -> int:
        """Packed words and their unpacked field, an input, a product and a mask. Float sums of blocks may spill."""
        return 2 * vectors + 3

    def _multiply(self, writer: Writer, tile: Point, accumulators: list[Vector], skips_gaps: bool = False) -> None:
        gemm, source, per_word = self.gemm, writer.source, self.layout.per_word
        rows = tile_points(source, {axis: tile[axis] for axis in (gemm.group, *gemm.rows)})
        size = gemm.words // self._blocks.scales.shape[1] if self._blocks.scales else gemm.words
        per_turn = BLOCK if self._blocks.left_sums else per_word
        counts = [gemm.words // size, size // per_turn]
        with source.loop(counts[0], "block", pragma="nounroll") as block:
            scales = self._scales(writer, tile, block, counts[0])
            with source.loop(counts[1], "turn", pragma="nounroll") as within:
                self._prefetch(writer, tile, [block, within], counts)
                turn = block * counts[1] + within
                multiply = self._multiply_bytes if self._blocks.left_sums else self._multiply_floats
                multiply(writer, tile, rows, turn, scales, accumulators)

    def _scales(self, writer: Writer, tile: Point, block: Index, blocks: int) -> list[Vector | None]:
        vectors = range(self.gemm.columns.block)
        if not self._blocks.scales:
            return [None for _ in vectors]
        self._prefetch(writer, tile, [block], [blocks], position=1)
        places = (self._in_panel(writer, self.views[1], tile, vector, block) for vector in vectors)
        return [writer.load(self.views[1], at, 1, self.gemm.columns.lanes) for at in places]

    def _words(self, writer: Writer, tile: Point, word: Index) -> list[Vector]:
        packed, columns = self.views[0], self.gemm.columns
        places = (self._in_panel(writer, packed, tile, vector, word) for vector in range(columns.block))
        return [writer.load(packed, at, 1, columns.lanes) for at in places]

    def _multiply_floats(
        self,
        writer: Writer,
        tile: Point,
        rows: list[Point],
        turn: Index,
        scales: list[Vector | None],
        sums: list[Vector],
    ) -> None:
        gemm, words, per_word = self.gemm, self._words(writer, tile, turn), self.layout.per_word
        for place in range(per_word):
            shift = 8 * (place % _BYTES) + self._blocks.bits * (place // _BYTES)
            weights = [gemm.decoded(writer, word, shift, scale) for word, scale in zip(words, scales, strict=True)]
            for number, row in enumerate(rows):
                left = gemm.left_word(writer, row | {gemm.depth[0]: turn * per_word + place})
                for total, right in zip(sums[number * len(words) :], weights, strict=False):
                    gemm.accumulate(writer, total, left, right)

    def _multiply_bytes(
        self,
        writer: Writer,
        tile: Point,
        rows: list[Point],
        turn: Index,
        scales: list[Vector | None],
        sums: list[Vector],
    ) -> None:
        """Codes count from the least weight, so the block's sum of inputs times that weight is added afterwards."""
        source, bits, lanes = writer.source, self._blocks.bits, self.gemm.columns.lanes
        partials = self._sums_of_codes(writer, tile, rows, turn)
        left_sums, vectors = self._blocks.left_sums, len(scales)
        assert left_sums is not None
        for number, row in enumerate(rows):
            inputs = writer.load(left_sums, offset(left_sums, row) + turn * left_sums.strides[-1])
            least = writer.formulas.named(f"{inputs.text} * {-(1 << bits - 1)}", _INT, 1, "least")
            for place, scale in enumerate(scales, start=number * vectors):
                exact = f"convert_float{lanes}({DOT_CODES}_total{lanes}({partials[place]}) + {least.text})"
                source.line(f"{sums[place].text} = {exact} * {scale.text if scale else '1.0f'} + {sums[place].text};")

    def _sums_of_codes(self, writer: Writer, tile: Point, rows: list[Point], turn: Index) -> list[str]:
        gemm, source, bits, lanes = self.gemm, writer.source, self._blocks.bits, self.gemm.columns.lanes
        per_word, vectors, mask = self.layout.per_word, gemm.columns.block, 0x01010101 * ((1 << bits) - 1)
        partials = [source.variable(held_type(_INT, lanes), "0", "partial") for _ in range(len(rows) * vectors)]
        with source.loop(BLOCK // per_word, "word", pragma="nounroll" if len(rows) > 1 else "unroll") as word:
            words = self._words(writer, tile, turn * (BLOCK // per_word) + word)
            for field in range(per_word // _BYTES):
                codes = [
                    writer.formulas.named(f"{x.text} >> {bits * field} & {mask}", _INT, lanes, "codes") for x in words
                ]
                for number, row in enumerate(rows):
                    at = offset(gemm.left, row) + turn * BLOCK + word * per_word + field * _BYTES
                    left = writer.formulas.named(writer.memory(gemm.left, at, _INT), _INT, 1, "inputs").spread(lanes)
                    for partial, right in zip(partials[number * vectors :], codes, strict=False):
                        source.line(f"{partial} = {DOT_CODES}{lanes}({partial}, {left}, {right.text});")
        return partials
