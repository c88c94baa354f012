"""Passing the factors of a contraction through local memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from delegate.compiler.codegen.formulas import Vector
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.kernels.gpu.item_tiles import Tile, lanes_of
from delegate.compiler.kernels.gpu.kernel import BARRIER, ITEM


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
        source, schedule, words = self._source, self._schedule, self._schedule.words
        stages, fetches = self._depth_words // words, list(self._fetches())
        self._lefts = self._writer.local_array(Vector("", self._gemm.dtype), words * schedule.pitch, "lefts")
        self._rights = self._writer.local_array(self._sums[0][0], words * schedule.width, "rights")
        firsts = [self._load(fetch, ZERO) for fetch in fetches]
        held = [value._replace(text=source.variable(value.kind, value.text, "fetched")) for value in firsts]
        with source.loop(stages, "stage", pragma="nounroll") as stage:
            for fetch, value in zip(fetches, held, strict=True):
                self._store(fetch, stage * words, value)
            source.line(BARRIER)
            if stages > 1:
                with source.block(f"if ({stage} < {stages - 1})"):
                    for fetch, value in zip(fetches, held, strict=True):
                        source.line(f"{value.text} = {self._load(fetch, (stage + 1) * words).text};")
            with source.loop(words // schedule.team, "share", pragma="unroll") as share:
                self._multiply_word(share * schedule.team + self._member)
            if stages > 1 or schedule.team > 1:
                source.line(BARRIER)
        self._writer.release_local_arrays()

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
            share = source.at_most(ITEM, outer * inner - 1, "share")
            return [(f"if ({ITEM} < {outer * inner}) ", source.delinearize(share, counts, "place"))]
        # Places that differ by a constant share their address arithmetic.
        high, low = max(items // inner, 1), min(items, inner)
        first, second = source.delinearize(ITEM, [high, low], "place")
        return [("", [first + i, second + j]) for i in range(0, outer, high) for j in range(0, inner, low)]

    def _load(self, fetch: _Fetch, first: Index) -> Vector:
        word = first + fetch.word
        return self._left(fetch.place, word) if fetch.is_left else self._right(word, fetch.place)

    def _store(self, fetch: _Fetch, first: Index, value: Vector) -> None:
        gemm, schedule = self._gemm, self._schedule
        # Past the depth both factors must be zero: infinity times zero is not. Packed weights are zero already.
        if self._depth_words > gemm.words and (fetch.is_left or not gemm.right.is_constant):
            text = f"{first + fetch.word} < {gemm.words} ? {value.text} : ({value.kind})(0)"
            value = self._writer.formulas.named(text, value.dtype, value.lanes)
        memory, pitch = (self._lefts, schedule.pitch) if fetch.is_left else (self._rights, schedule.width)
        for lane, part in enumerate(lanes_of(value) if fetch.is_left else [value]):
            self._source.line(f"{fetch.guard}{memory}[{(fetch.word + lane) * pitch + fetch.place}] = {part.text};")

    def _multiply_word(self, word: Index) -> None:
        schedule, name, like = self._schedule, self._writer.formulas.named, self._sums[0][0]
        kind, lefts = Vector("", like.dtype, schedule.lanes).kind, list[Vector]()
        for row in range(0, schedule.rows, schedule.lanes):
            text = f"*(__local {kind} *)({self._lefts} + {word * schedule.pitch + self._first_row + row})"
            lefts += lanes_of(name(text, like.dtype, schedule.lanes, "left"))
        slots = [f"{self._rights}[{word * schedule.width + vector}]" for vector in self._vectors]
        self._accumulate(lefts, [name(slot, like.dtype, like.lanes, "right") for slot in slots])
