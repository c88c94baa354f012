"""Integer GEMM with Arm's `smmla`, which multiplies two rows by two columns, eight bytes deep."""

from __future__ import annotations

import math
from collections.abc import Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Point, tile_points
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.instructions import MATRIX_PRODUCT
from delegate.compiler.kernels.cpu.gemm import CpuGemm
from delegate.compiler.target import Config

_HALVES = ("lo", "hi")


class CpuMatrixGemm(CpuGemm):
    """In the depth loop a register holds a block of 2 x 2 sums. A row that is left over is paired with itself."""

    def candidates(self) -> list[Config]:
        def fits(config: Config) -> bool:
            pairs, vectors = _pairs(config[1:]), config[-1]
            return 2 * pairs * vectors + pairs + len(_HALVES) <= self.target.registers

        return list(filter(fits, super().candidates()))

    def _cycles_with(self, blocks: Sequence[int]) -> float:
        return super()._cycles_with(blocks) * 2 * _pairs(blocks) / math.prod(blocks[:-1])

    def _multiply(self, writer: Writer, tile: Point, accumulators: list[Vector], skips_gaps: bool = False) -> None:
        gemm, source, vectors = self.gemm, writer.source, self.gemm.columns.block
        rows = tile_points(source, {axis: tile[axis] for axis in (gemm.group, *gemm.rows)})
        pairs = [rows[start : start + 2] for start in range(0, len(rows), 2)]
        sums = [[[gemm.new_accumulator(writer).text for _ in _HALVES] for _ in range(vectors)] for _ in pairs]
        with self._depth_loop(writer, tile) as (depth, weights):
            lefts = [[gemm.left_word(writer, row | depth, 2).text for row in pair] for pair in pairs]
            for vector, right in enumerate(weights):
                for words, blocks in zip(lefts, sums, strict=True):
                    left = f"(int4)({words[0]}, {words[-1]})"
                    for block, half in zip(blocks[vector], _HALVES, strict=True):
                        source.line(f"{block} = {MATRIX_PRODUCT}4({block}, {left}, {right.text}.{half});")
        for number, accumulator in enumerate(accumulators):
            row, vector = divmod(number, vectors)
            halves = (f"{block}.{_HALVES[row % 2]}" for block in sums[row // 2][vector])
            source.line(f"{accumulator.text} = (int4)({', '.join(halves)});")


def _pairs(blocks: Sequence[int]) -> int:
    """Of rows in a tile."""
    return -(-math.prod(blocks[:-1]) // 2)
