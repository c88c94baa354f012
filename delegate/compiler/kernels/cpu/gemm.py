"""GEMM on a CPU: a tile of accumulators stays in vector registers for the whole depth."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.nest import Point, offset, tile_count, tile_points
from delegate.compiler.codegen.source import ZERO, Index, linearize
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.ir.steps import Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.gemm import Gemm, GemmKernel
from delegate.compiler.kernels.tuned import picked, tuned_config
from delegate.compiler.kernels.weight_packing import Layout
from delegate.compiler.target import Config, Target
from delegate.sizes import estimate

_MOST_ROWS = 9
"""More rows than this are more streams than the first-level cache can hold apart."""
_MOST_VECTORS = 8
_LINE_BYTES = 64
_LEAST_STREAMED = 2**16
"""Weights from which a layer with one tile of rows is taken to read them from main memory."""
_STREAM_AHEAD = 512
"""Bytes by which a prefetch leads. On Zen 3, 1024 is 4% slower."""

# The cost model, in cycles. The first two are those of Zen 3 to 5 and of Intel's cores since Skylake; the others were
# fitted to the tuner's timings on Zen 5.
_ISSUED_PER_CYCLE = 2
"""Multiply-adds, and also loads."""
_MULTIPLY_ADD_LATENCY = 4
_WEIGHT_LOADS = 3
"""A vector of weights comes from a further cache than an input, and counts as this many loads."""
_INPUT_STALL, _WEIGHT_STALL, _LOOP_CYCLES = 1 / 16, 6 / 16, 0.25
"""What each turn of the depth loop takes beyond its bottleneck: for an input, a vector of weights, and the loop."""
_EPILOGUE_OPERATIONS_PER_CYCLE = 4
_TILE_CYCLES = 10


class CpuGemm(GemmKernel, CpuKernel):
    """A config says whether the columns are outermost, then gives blocks for the last two row axes and the columns."""

    def __init__(self, step: Step, target: Target) -> None:
        super().__init__(step, target)
        self.gemm = gemm = Gemm(step, target)
        self._columns_first, *blocks = picked(self.candidates(), tuned_config(step, target))
        self.cycles = self._set_tile(blocks)
        self.panels_per_tile = gemm.columns.block
        order, columns, run = [gemm.group, *gemm.rows], gemm.columns, gemm.depth[-1]
        if self._has_groups_within_rows() and not self._columns_first:
            order = [*gemm.rows, gemm.group]
        order.insert(1 if self._columns_first else len(order), columns)
        # A tile takes long enough for its numbering to cost nothing, and an open axis may turn out to have only one.
        self.distribute(order, len(order) if step.scope else None)
        # With an odd number of words, the panels of one tile fall into different sets of the cache.
        self.layout = Layout(columns.lanes, gemm.words | 1, run.lanes, run.size, in_panels=True)
        tile = f"{math.prod(blocks[:-1])} rows x {columns.block} vectors of {columns.lanes}"
        self.schedule = f"{tile}, {gemm.words} words deep, {'columns' if self._columns_first else 'rows'} outermost"

    def candidates(self) -> list[Config]:
        gemm = self.gemm
        limits = [min(axis.size, _MOST_ROWS) for axis in gemm.rows[-2:]]
        limits.append(min(-(-gemm.columns.size // gemm.columns.lanes), _MOST_VECTORS))

        def fits(blocks: tuple[int, ...]) -> bool:
            rows, vectors = math.prod(blocks[:-1]), blocks[-1]
            return rows <= _MOST_ROWS and rows * vectors + self._other_registers(vectors) <= self.target.registers

        every = filter(fits, itertools.product(*(range(1, limit + 1) for limit in limits)))
        best, *others = sorted(every, key=self._cycles_with)
        order = int(self._prefers_columns_first())
        return [(order, *best), (1 - order, *best), *((order, *blocks) for blocks in others)]

    def write_tile(self, writer: Writer, tile: Point) -> None:
        gemm = self.gemm
        tile = {axis: tile[axis] for axis in (gemm.group, *gemm.rows, gemm.columns)}
        count = math.prod(axis.block for axis in tile)
        accumulators = [gemm.new_accumulator(writer) for _ in range(count)]
        self._multiply(writer, tile, accumulators)
        if gemm.has_gaps:
            self._repeat_if_spoiled(writer, tile, accumulators)
        writer.finish_tile(tile, accumulators)

    def _other_registers(self, vectors: int) -> int:
        """Those that do not hold accumulators."""
        return vectors + self.gemm.spare_registers

    def _set_tile(self, blocks: Sequence[int]) -> float:
        for axis, block in zip([*self.gemm.rows[-2:], self.gemm.columns], blocks, strict=True):
            axis.block = block
        return self._cycles_with(blocks)

    def _cycles_with(self, blocks: Sequence[int]) -> float:
        gemm, workers = self.gemm, self.target.workers
        rows, vectors = math.prod(blocks[:-1]), blocks[-1]
        issued = max(rows * vectors, rows + _WEIGHT_LOADS * vectors) / _ISSUED_PER_CYCLE
        turn = max(issued, _MULTIPLY_ADD_LATENCY) + rows * _INPUT_STALL + vectors * _WEIGHT_STALL + _LOOP_CYCLES
        epilogue = rows * vectors * (1 + len(self.step.epilogue) / _EPILOGUE_OPERATIONS_PER_CYCLE)
        blocked = zip([*gemm.rows[-2:], gemm.columns], blocks, strict=True)
        tiles = math.prod(-(-axis.size // (axis.lanes * block)) for axis, block in blocked)
        tiles *= tile_count([gemm.group, *gemm.rows[:-2]])
        return -(-tiles // workers) * workers * (gemm.words * turn + epilogue + _TILE_CYCLES)

    def _prefers_columns_first(self) -> bool:
        """The inner loops sweep their factor again and again, so it had better be the one that stays in the cache."""
        gemm = self.gemm
        weights = estimate(gemm.right.size) // gemm.group.size * gemm.right.dtype.itemsize
        inputs = (
            min(estimate(gemm.left.size) * gemm.left.dtype.itemsize, estimate(gemm.left.buffer.nbytes))
            // gemm.group.size
        )
        outputs = gemm.height * gemm.columns.size * gemm.left.dtype.itemsize
        return weights > min(inputs + outputs, self.target.cache_bytes // 2)

    def _has_groups_within_rows(self) -> bool:
        """Whether each row has all its groups side by side, and all their weights can be swept for a tile of rows."""
        gemm = self.gemm
        group, *rows = (estimate(axis.stride(gemm.left)) for axis in (gemm.group, *gemm.rows))
        is_small = estimate(gemm.right.size) * gemm.right.dtype.itemsize <= self.target.most_swept_bytes
        return 0 < group < min(rows, default=0) and gemm.right.is_constant and is_small

    def _multiply(self, writer: Writer, tile: Point, accumulators: list[Vector], skips_gaps: bool = False) -> None:
        gemm, source = self.gemm, writer.source
        rows, vectors = tile_points(source, {x: tile[x] for x in (gemm.group, *gemm.rows)}), gemm.columns.block
        with self._depth_loop(writer, tile, may_prefetch=not skips_gaps) as (depth, weights):
            for number, row in enumerate(rows):
                left = gemm.left_word(writer, row | depth)
                for accumulator, right in zip(accumulators[number * vectors :], weights, strict=False):
                    gemm.accumulate(writer, accumulator, _outside_gaps(left, right) if skips_gaps else left, right)

    @contextlib.contextmanager
    def _depth_loop(
        self, writer: Writer, tile: Point, may_prefetch: bool = True
    ) -> Iterator[tuple[Point, list[Vector]]]:
        """Gives the place along the depth, and the tile's weights there."""
        gemm, source = self.gemm, writer.source
        with source.loops([axis.turns for axis in gemm.depth], "word", "nounroll") as words:
            (depth,) = tile_points(source, dict(zip(gemm.depth, words, strict=True)))
            weights = [self._weights(writer, tile, words, depth, vector) for vector in range(gemm.columns.block)]
            if may_prefetch:
                self._prefetch(writer, tile, words, [axis.tiles for axis in gemm.depth])
            yield depth, weights

    def _repeat_if_spoiled(self, writer: Writer, tile: Point, accumulators: list[Vector]) -> None:
        """Zero times infinity is NaN, so a gap can spoil an output whose own window is finite. That is rare."""
        total = writer.formulas.named(" + ".join(x.text for x in accumulators), self.gemm.dtype, accumulators[0].lanes)
        with writer.source.block(f"if (any({total.text} != {total.text}))"):
            writer.source.line(" = ".join([*(accumulator.text for accumulator in accumulators), "0;"]))
            self._multiply(writer, tile, accumulators, skips_gaps=True)

    def _weights(self, writer: Writer, tile: Point, words: list[Index], depth: Point, vector: int) -> Vector:
        gemm, columns = self.gemm, self.gemm.columns
        if not gemm.right.is_constant:
            start = columns.position(writer.source, tile[columns], ZERO + vector)
            point = {gemm.group: tile[gemm.group], columns: start} | depth
            return gemm.right_words(writer, gemm.right, offset(gemm.right, point))
        word = linearize(words, [axis.tiles for axis in gemm.depth])
        return gemm.right_words(writer, self.views[0], self._in_panel(writer, self.views[0], tile, vector, word))

    def _in_panel(self, writer: Writer, packed: View, tile: Point, vector: int, word: Index) -> Index:
        """Where a word of one of the tile's vectors lies in a packed view."""
        columns = self.gemm.columns
        panel = tile[columns] * columns.block + vector
        if (columns.tiles - 1) * columns.block + vector >= packed.shape[1]:
            panel = writer.source.at_most(panel, packed.shape[1] - 1, "panel")
        return linearize([tile[self.gemm.group], panel, word], packed.shape)

    def _prefetch(self, writer: Writer, tile: Point, turns: list[Index], counts: list[int], position: int = 0) -> None:
        """For one turn of the loops over the depth, whose lengths are `counts`."""
        gemm, packed = self.gemm, self.views[position]
        has_one_tile = tile_count(gemm.rows) == 1
        if not (self._columns_first and gemm.right.is_constant and self.target.is_native):
            return
        if has_one_tile and gemm.right.size < _LEAST_STREAMED:
            return
        # The panels of blockwise weights are too short to be good streams.
        if has_one_tile and not gemm.blocks:
            places, length = self._further_in_panels(writer, packed, tile, linearize(turns, counts), math.prod(counts))
        else:
            places, length = self._in_next_tile(packed, tile, turns, counts)
        for at, ahead in itertools.product(places, range(0, length, _LINE_BYTES // packed.dtype.itemsize)):
            writer.source.line(f"__builtin_prefetch(&{writer.memory(packed, at + ahead, packed.dtype)}, 0, 2);")

    def _in_next_tile(
        self, packed: View, tile: Point, turns: list[Index], counts: list[int]
    ) -> tuple[list[Index], int]:
        """Its weights arrive bit by bit during the sweep over the rows, and not all when it begins."""
        gemm, block = self.gemm, self.panels_per_tile
        sweep = [axis.tiles for axis in gemm.rows] + counts  # A prefetch may go astray if they are estimates.
        turn = linearize([tile[axis] for axis in gemm.rows] + turns, sweep)
        length = -(-block * math.prod(packed.shape[2:]) // math.prod(sweep))
        return [linearize([tile[gemm.group], (tile[gemm.columns] + 1) * block], packed.shape) + turn * length], length

    def _further_in_panels(
        self, writer: Writer, packed: View, tile: Point, turn: Index, turns: int
    ) -> tuple[list[Index], int]:
        """With one tile of rows, each panel is a stream from main memory, which goes on in the next tile's."""
        gemm, block, panel = self.gemm, self.panels_per_tile, math.prod(packed.shape[2:])
        length = panel // turns
        ahead = turn * length + min(_STREAM_AHEAD // packed.dtype.itemsize, panel)
        jump = writer.source.index(f"{ahead} < {panel} ? 0 : {(block - 1) * panel}", "jump")
        first = linearize([tile[gemm.group], tile[gemm.columns] * block], packed.shape) + ahead + jump
        return [first + vector * panel for vector in range(block)], length


def _outside_gaps(left: Vector, right: Vector) -> Vector:
    is_gap = f"as_uint{right.lanes}({right.text}) == 0x80000000u"
    return right._replace(text=f"({is_gap} ? ({right.kind})(0) : {left.spread(right.lanes)})")
