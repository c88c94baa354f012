"""What the CPU and GPU kernels of a contraction (GEMM) share: its axes, its number format, and its packed weights."""

from __future__ import annotations

import abc
import functools
import math

import numpy as np

from delegate.compiler.codegen.formulas import Vector, held_type, stored_type
from delegate.compiler.codegen.nest import Axis, Point, merged_axes, offset, turn_count, widest
from delegate.compiler.codegen.source import ZERO, Index
from delegate.compiler.codegen.writer import Writer
from delegate.compiler.instructions import DOT_PAIRS, DOT_SHORTS, FACTORS, FEWEST_LANES, MATRIX_PRODUCT
from delegate.compiler.ir.expressions import Call, Load, views_of, walk
from delegate.compiler.ir.steps import Contraction, Step
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.kernel import Kernel
from delegate.compiler.kernels.weight_packing import Layout, packed
from delegate.compiler.target import Target
from delegate.sizes import is_open, known_factor


class Gemm:
    """A word is what one multiplication takes from each side: a number, or several small ones for a dot product."""

    def __init__(self, step: Step, target: Target) -> None:
        core = step.core
        assert isinstance(core, Contraction)
        rank, (groups, _, columns) = len(step.shape), core.right.shape
        self.left, self.right, self.dtype, self.has_gaps = core.left, core.right, core.dtype, core.has_gaps
        self._prologue, self._left_type = core.prologue, core.left_type
        outer = step.writes + views_of(step.epilogue)
        self.group = Axis(groups, {view: view.strides[0] for view in (*outer, *core.factors)})
        self.blocks = blocks = core.blocks
        outer += [blocks.left_sums] if blocks and blocks.left_sums else []
        self.rows = merged_axes([*outer, *core.lefts], range(1, rank - 1))
        self.columns = Axis(columns, {view: view.strides[-1] for view in (*outer, core.right)})
        self.depth = merged_axes(core.lefts, range(rank - 1, len(core.left.shape))) or [Axis(1, {})]
        for number, axis in enumerate(self.depth, start=1):
            stride = core.right.strides[1] * math.prod(inner.length for inner in self.depth[number:])
            axis.strides = {**axis.strides, core.right: stride}
        spares = {
            x.function: x.spare_registers
            for x in target.instructions
            if not is_open([step.depth]) and step.depth <= x.most_depth
        }
        self.function = next((name for name in FACTORS if name in spares and self._suits(name)), None)
        self.spare_registers = spares[self.function] if self.function else 1 if self.dtype.kind == "f" else 2
        """Beside the accumulators and the weights there is an input, and for integers a product not yet added."""
        self.depth[-1].lanes = _word_bytes(self.function) // core.left_type.itemsize if self.function else 1
        self.columns.lanes = widest(self.columns.room(target), target.lanes)
        for axis in (*self.rows, self.columns):
            axis.may_be_short = axis.is_open
        self.words = math.prod(axis.tiles for axis in self.depth)
        """Along the depth."""
        self.height = math.prod(axis.size for axis in self.rows)
        self.true_words, self.true_height = turn_count(self.depth), math.prod(axis.length for axis in self.rows)
        """With open sizes, `words` and `height` are only estimates of these."""
        run, exprs = self.depth[-1], walk([core.prologue] if core.prologue else [])
        self.prologue_work = run.lanes * sum(isinstance(expr, Call | Load) for expr in exprs)
        """Instructions for each word of the left factor."""
        self.prologue_loads = sum(isinstance(expr, Load) for expr in exprs)
        """For each vector of the left factor, if that is computed."""
        is_whole = run.stride(core.left) == 1 and known_factor(run.length) % (4 * run.lanes) == 0
        self.words_per_load = 4 if is_whole and not (core.prologue and self.function) else 1
        """Of the left factor."""

    def left_word(self, writer: Writer, point: Point, count: int = 1) -> Vector:
        """`count` neighbouring words, up to `words_per_load`."""
        if self._prologue:
            (value,) = writer.evaluate([self._prologue], point | {Axis(count, self.depth[-1].strides, count): ZERO})
            if self.function:
                word = f"as_int(convert_{stored_type(value.dtype, value.lanes)}({value.text}))"
                return writer.formulas.named(word, self.dtype, 1, "word")
            return writer.formulas.cast(value, self.dtype)
        at = offset(self.left, point)
        if self.function:
            return writer.formulas.named(writer.memory(self.left, at, self.dtype, count), self.dtype, count, "word")
        return writer.formulas.cast(writer.load(self.left, at, 1, count), self.dtype)

    def right_words(self, writer: Writer, view: View, at: Index) -> Vector:
        """A vector of columns, from the right factor or from its packed form."""
        if self.function == MATRIX_PRODUCT:
            lanes = 2 * self.columns.lanes
            return writer.formulas.named(writer.memory(view, at, self.dtype, lanes), self.dtype, lanes, "loaded")
        stride = self.columns.stride(view) if view is self.right else 1
        lanes = self.columns.lanes
        if self.function == DOT_SHORTS and view.dtype.itemsize == 2:
            return writer.formulas.named(
                f"widen_bytes{lanes}({writer.memory(view, at, view.dtype, lanes)})", self.dtype, lanes
            )
        return writer.formulas.cast(writer.load(view, at, stride, lanes), self.dtype)

    def decoded(self, writer: Writer, codes: Vector, shift: int | str, scales: Vector | None) -> Vector:
        """Weights as floats, from the bits at `shift` in a vector of packed words."""
        assert self.blocks is not None
        bits, name = self.blocks.bits, writer.formulas.named
        field = name(
            f"({codes.text} >> {shift} & {(1 << bits) - 1}) - {1 << bits - 1}", codes.dtype, codes.lanes, "code"
        )
        value = writer.formulas.cast(field, self.dtype)
        return name(f"{value.text} * {scales.text}", self.dtype, codes.lanes, "weight") if scales else value

    def new_accumulator(self, writer: Writer) -> Vector:
        lanes = self.columns.lanes
        return Vector(writer.source.variable(held_type(self.dtype, lanes), "0", "accumulator"), self.dtype, lanes)

    def accumulate(self, writer: Writer, total: Vector, left: Vector, right: Vector) -> None:
        if self.function:
            value = f"{self.function}{total.lanes}({total.text}, {left.spread(total.lanes)}, {right.text})"
        else:
            value = f"{left.text} * {right.text} + {total.text}"
        writer.source.line(f"{total.text} = {value};")

    def _suits(self, function: str) -> bool:
        run, types = self.depth[-1], (self._left_type, self.right.dtype)
        fills_word = run.stride(self.left) == 1 and run.size * self._left_type.itemsize >= _word_bytes(function)
        is_packable = self.right.is_constant and self.columns.size >= FEWEST_LANES
        is_widened = function in (DOT_SHORTS, DOT_PAIRS) and types == (FACTORS[function][0], np.dtype(np.int8))
        return (types == FACTORS[function] or is_widened) and self.dtype == np.int32 and fills_word and is_packable


def _word_bytes(function: str) -> int:
    return 8 if function == MATRIX_PRODUCT else 4


class GemmKernel(Kernel, abc.ABC):
    """If the right factor is a constant, the function takes it packed, and then the scales of its blocks."""

    kind = "gemm"
    gemm: Gemm
    layout: Layout

    @functools.cached_property
    def views(self) -> list[View]:
        return self.views_for(self.step)

    def views_for(self, step: Step) -> list[View]:
        assert isinstance(step.core, Contraction)
        if not (right := step.core.right).is_constant:
            return step.pointers
        forms = {right: self.packed_right(right)}
        if step.core.blocks and (scales := step.core.blocks.scales):
            forms[scales] = packed(scales, Layout(self.layout.lanes, scales.shape[1], 1, 1, self.layout.in_panels))
        # An epilogue may read the same constant, in which case it stays.
        return [*forms.values(), *(view for view in step.pointers if view not in forms or step.reads.count(view) > 1)]

    def packed_right(self, right: View) -> View:
        return packed(right, self.layout)

    def coded_layout(self, in_panels: bool) -> Layout:
        """For a right factor with blocks."""
        gemm = self.gemm
        assert gemm.blocks is not None
        per_word = 32 // gemm.blocks.bits
        return Layout(gemm.columns.lanes, gemm.words // per_word, per_word, gemm.words, in_panels, is_coded=True)
