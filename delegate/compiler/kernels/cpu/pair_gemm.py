"""Integer GEMM on bytes for x86 without VNNI. `pair_packing` says how it stays exact."""

from __future__ import annotations

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Point, tile_points
from delegate.compiler.codegen.source import Index, linearize
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.cpu.gemm import CpuGemm
from delegate.compiler.kernels.cpu.kernel import cheapest_block
from delegate.compiler.kernels.cpu.pair_packing import PairLayout, packed_pairs
from delegate.compiler.target import Config, Target

_WORK = {1: 1.15, 2: 1.0, 3: 1.02}
"""For each vector, by the number that share a mask, as timed on Zen 3. With more, too many words are extra."""
_CYCLES_PER_MULTIPLY_ADD = 2
"""Beside a float one: each takes two turns of the units that multiply."""


class CpuPairGemm(CpuGemm):
    """The weights decide how many vectors a tile has, so that their layout is the same for any number of rows."""

    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self.cycles *= _CYCLES_PER_MULTIPLY_ADD
        self._pairs = PairLayout(self.layout._replace(words=self.gemm.words), self.gemm.columns.block)
        self.panels_per_tile = 1

    def candidates(self) -> list[Config]:
        vectors = -(-self.gemm.columns.size // self.gemm.columns.lanes)
        best = cheapest_block(vectors, _WORK)
        configs = [config for config in super().candidates() if config[-1] == best]
        order = int(self._prefers_columns_first())
        return list(dict.fromkeys([(order, *configs[0][1:]), *configs]))

    def packed_right(self, right: View) -> View:
        return packed_pairs(right, self._pairs)

    def _multiply(self, writer: Writer, tile: Point, accumulators: list[Vector], skips_gaps: bool = False) -> None:
        gemm, source, packed, record = self.gemm, writer.source, self.views[0], self._pairs.record
        rows, counts = (
            tile_points(source, {x: tile[x] for x in (gemm.group, *gemm.rows)}),
            [x.tiles for x in gemm.depth],
        )
        panel = linearize([tile[gemm.group], tile[gemm.columns]], packed.shape)
        starts = self._record(writer, panel)[:-1]
        for number, total in enumerate(accumulators):
            source.line(f"{total.text} = {starts[number % len(starts)].text};")
        with source.loops(counts, "word", "nounroll") as words:
            self._prefetch(writer, tile, words, counts)
            self._add_word(writer, rows, words, panel + (linearize(words, counts) + 1) * record, accumulators)
        first, last = (writer.load(packed, panel + (record - gemm.columns.lanes + end)).text for end in (0, 1))
        with source.loop(last, "extra", first, 2, "nounroll") as extra:
            word = Index.named(writer.load(packed, (extra + 1) * record).text)
            self._add_word(writer, rows, source.delinearize(word, counts, "place"), extra * record, accumulators)

    def _record(self, writer: Writer, at: Index) -> list[Vector]:
        lanes = self.gemm.columns.lanes
        return [writer.load(self.views[0], at + start, 1, lanes) for start in range(0, self._pairs.record, lanes)]

    def _add_word(self, writer: Writer, rows: list[Point], word: list[Index], at: Index, sums: list[Vector]) -> None:
        gemm, (*weights, mask) = self.gemm, self._record(writer, at)
        (depth,) = tile_points(writer.source, dict(zip(gemm.depth, word, strict=True)))
        for number, row in enumerate(rows):
            left = writer.formulas.apply("bitwise_xor", mask.dtype, gemm.left_word(writer, row | depth), mask)
            for total, right in zip(sums[number * len(weights) :], weights, strict=False):
                gemm.accumulate(writer, total, left, right)
