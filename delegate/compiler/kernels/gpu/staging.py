"""Passing the factors of a contraction through local memory."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.kernels.gpu.item_tiles import Tile, lanes_of
from delegate.compiler.kernels.gpu.kernel import BARRIER
from delegate.sizes import known_factor

_MOST_PREFETCHED_LOADS = 4
"""For each vector of the left factor: enough for a gate or a rescaling, but not for a window of taps."""
_FEW_SUMS = 8
"""Vectors. Beside more, ROCm's compiler spills the loads of a computed factor too."""


class _Fetch(NamedTuple):
    """A vector on its way to local memory."""

    guard: str
    word: Index
    """Within the stage."""
    place: Index
    """Its row of the left factor, or its vector of the right."""
    is_left: bool


class StagedTile(Tile):
    """A stage is loaded into registers while the one before is multiplied."""

    def _multiply(self) -> None:
        schedule, words = self._schedule, self._schedule.words
        stages, fetches = self._depth_words // words, list(self._fetches())
        self._lefts = self._writer.local_array(Vector("", self._gemm.dtype), words * schedule.pitch, "lefts")
        self._rights = self._writer.local_array(self._sums[0][0], words * schedule.width, "rights")
        target = self._writer.target
        # With one of two stages peeled no loop is left, and ROCm's compiler holds the factors of both at once.
        # Intel's and Adreno's do not, and have no registers for the copies that the test brings.
        would_lose_loop = stages == 2 and not target.spills_early
        if self._gemm.prologue_loads > _MOST_PREFETCHED_LOADS:
            self._plain_stages(stages, fetches)
        elif stages != 1 and (target.delays_loads or would_lose_loop):
            self._guarded_stages(stages, fetches)
        else:
            self._peeled_stages(stages, fetches)
        self._writer.release_local_arrays()

    def _plain_stages(self, stages: int, fetches: list[_Fetch]) -> None:
        """A left factor that is computed waits for its loads anyway, so nothing is gained by starting a stage early."""
        source, words = self._source, self._schedule.words
        is_rolled = self._writer.target.spills_early or self._schedule.rows * self._schedule.vectors > _FEW_SUMS
        written_out = [fetch for fetch in fetches if not (fetch.is_left and is_rolled)]
        with source.loop(stages, "stage", pragma="nounroll") as stage:
            anew = functools.partial(self._writer.unhoisted, turn=stage)
            own = [fetch._replace(place=anew(fetch.place)) for fetch in written_out]
            values = [self._load(fetch, stage * words) for fetch in own]
            if is_rolled:
                self._compute_in_turn(anew(self._item), stage * words)
            self._fill(own, stage * words, values)
            self._multiply_stage(anew(self._member))
            if stages != 1 or self._schedule.team > 1:
                source.line(BARRIER)

    def _compute_in_turn(self, item: Index, first: Index) -> None:
        """This work-item's vectors of the left factor, so that the loads of only one are held at a time."""
        source, schedule = self._source, self._schedule
        counts = [schedule.height, schedule.words // self._count]
        with source.loop(math.prod(counts), "fetch", item, schedule.items, "nounroll") as number:
            row, chunk = source.delinearize(number, counts, "place")
            fetch = _Fetch("", chunk * self._count, row, True)
            self._store(fetch, first, self._load(fetch, first))

    def _peeled_stages(self, stages: int, fetches: list[_Fetch]) -> None:
        """The last stage follows the loop, which then has no branch.

        After a branch, Intel's and Mesa's compilers copy the loaded values at once, and so wait for them.
        """
        source, words = self._source, self._schedule.words
        self._fill(fetches, ZERO, [self._load(fetch, ZERO) for fetch in fetches])
        if stages != 1:
            with source.loop(stages - 1, "stage", pragma="nounroll") as stage:
                following = [self._load(fetch, (stage + 1) * words) for fetch in fetches]
                self._multiply_stage(self._member)
                source.line(BARRIER)
                self._fill(fetches, (stage + 1) * words, following)
        self._multiply_stage(self._member)
        if self._schedule.team > 1:
            source.line(BARRIER)

    def _guarded_stages(self, stages: int, fetches: list[_Fetch]) -> None:
        """Without the test for the last stage, NVIDIA's compiler puts the loads behind the multiplications."""
        source, words = self._source, self._schedule.words
        firsts = [self._load(fetch, ZERO) for fetch in fetches]
        held = [value._replace(text=source.variable(value.kind, value.text, "fetched")) for value in firsts]
        with source.loop(stages, "stage", pragma="nounroll") as stage:
            self._fill(fetches, stage * words, held)
            with source.block(f"if ({stage} < {stages - 1})"):
                for fetch, value in zip(fetches, held, strict=True):
                    source.line(f"{value.text} = {self._load(fetch, (stage + 1) * words).text};")
            self._multiply_stage(self._member)
            source.line(BARRIER)

    def _fetches(self) -> Iterator[_Fetch]:
        """Neighbouring work-items take neighbouring memory."""
        schedule = self._schedule
        for guard, (row, chunk) in self._shares([schedule.height, schedule.words // self._count]):
            yield _Fetch(guard, chunk * self._count, row, True)
        for guard, (word, vector) in self._shares([schedule.words, schedule.width]):
            yield _Fetch(guard, word, vector, False)

    def _shares(self, counts: list[int]) -> list[tuple[str, list[Index]]]:
        """This work-item's places in a staged block, each with the condition on which it is one."""
        source, items, (outer, inner) = self._source, self._schedule.items, counts
        if outer * inner < items:
            share = source.at_most(self._item, outer * inner - 1, "share")
            return [(f"if ({self._item} < {outer * inner}) ", source.delinearize(share, counts, "place"))]
        # Places that differ by a constant share their address arithmetic.
        high, low = max(items // inner, 1), min(items, inner)
        first, second = source.delinearize(self._item, [high, low], "place")
        return [("", [first + i, second + j]) for i in range(0, outer, high) for j in range(0, inner, low)]

    def _load(self, fetch: _Fetch, first: Index) -> Vector:
        if not fetch.is_left:
            return self._right(first + fetch.word, fetch.place)
        run = self._gemm.depth[-1]
        if known_factor(run.turns) % self._schedule.words or run.is_ragged or self._writer.target.delays_loads:
            return self._left(fetch.place, self._depth(first + fetch.word, self._count))
        # The stage lies within one run of the depth, so the divisions that find it are the same for all work-items.
        start = self._depth(first, self._count)
        return self._left(fetch.place, start | {run: start[run] + fetch.word * run.lanes})

    def _fill(self, fetches: list[_Fetch], first: Index, values: list[Vector]) -> None:
        for fetch, value in zip(fetches, values, strict=True):
            self._store(fetch, first, value)
        self._source.line(BARRIER)

    def _store(self, fetch: _Fetch, first: Index, value: Vector) -> None:
        gemm, schedule = self._gemm, self._schedule
        # Past the depth both factors must be zero: infinity times zero is not. Packed weights are zero already.
        if self._depth_words != gemm.true_words and (fetch.is_left or not gemm.right.is_constant):
            text = f"{first + fetch.word} < {gemm.true_words} ? {value.text} : ({value.kind})(0)"
            value = self._writer.formulas.named(text, value.dtype, value.lanes)
        memory, pitch = (self._lefts, schedule.pitch) if fetch.is_left else (self._rights, schedule.width)
        for lane, part in enumerate(lanes_of(value) if fetch.is_left else [value]):
            self._source.line(f"{fetch.guard}{memory}[{(fetch.word + lane) * pitch + fetch.place}] = {part.text};")

    def _multiply_stage(self, member: Index) -> None:
        team = self._schedule.team
        # In a block of its own, since the same reads of local memory give other values in the next stage.
        with self._source.block(), self._source.loop(self._schedule.words // team, "share", pragma="unroll") as share:
            self._multiply_word(share * team + member)

    def _multiply_word(self, word: Index) -> None:
        schedule, name, like = self._schedule, self._writer.formulas.named, self._sums[0][0]
        kind, lefts = Vector("", like.dtype, schedule.lanes).kind, list[Vector]()
        for row in range(0, schedule.rows, schedule.lanes):
            text = f"*(__local {kind} *)({self._lefts} + {word * schedule.pitch + self._first_row + row})"
            lefts += lanes_of(name(text, like.dtype, schedule.lanes, "left"))
        slots = [f"{self._rights}[{word * schedule.width + vector}]" for vector in self._vectors]
        self._accumulate(lefts, [name(slot, like.dtype, like.lanes, "right") for slot in slots])
