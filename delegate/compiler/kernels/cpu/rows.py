"""Fills and plain copies on a CPU. Their sizes are parameters, since a model has many and each build takes time."""

from __future__ import annotations

import numpy as np

from delegate.compiler.codegen.formulas import stored_type
from delegate.compiler.codegen.nest import Axis, merged_axes
from delegate.compiler.codegen.writer import InPlace
from delegate.compiler.ir.expressions import Literal, Load
from delegate.compiler.ir.steps import Step, Store
from delegate.compiler.ir.views import View
from delegate.compiler.kernels.cpu.kernel import CpuKernel
from delegate.compiler.kernels.kernel import Function
from delegate.compiler.target import Target
from delegate.sizes import always_at_least, estimate

_FILL = """(__global {kind} *output, int bits, int rows, int length, int plane_stride, int row_stride,
    int first, int last) {{
  for (int part = first; part < last; part++) {{
    __global {kind} *row = output + (uint)part / rows * plane_stride + (uint)part % rows * row_stride;
    if (length < {lanes}) {{
      #pragma nounroll
      for (int at = 0; at < length; at++) row[at] = bits;
    }} else {{
      #pragma nounroll
      for (int at = 0; at < length; at += {lanes})
        vstore{lanes}(({kind}{lanes})(({kind})bits), 0, row + min(at, length - {lanes}));
    }}
  }}
}}"""
_COPY = """(__global uchar *output, __global const uchar *input, int rows, long length, long output_plane,
    long output_row, long input_plane, long input_row, int first, int last) {{
  for (int part = first; part < last; part++) {{
    long plane = (uint)part / rows, row = (uint)part % rows;
    __global uchar *to = output + plane * output_plane + row * output_row;
    __global const uchar *from = input + plane * input_plane + row * input_row;
    #pragma nounroll
    for (long next = 0; next < length; next += {bytes}) {{
      long at = min(next, length - {bytes});
      {copy}
    }}
  }}
}}"""
_LONGEST_ROW = 32 * 1024
"""Workers share whole rows, so a longer one is left to a map, which can cut it."""
_ROW_CYCLES = 10
_FILLED_PER_CYCLE, COPIED_PER_CYCLE = 32, 24
"""Bytes, within the second-level cache of Zen 5."""


class RowKernel(CpuKernel):
    """Works on planes of rows, each of `length` neighbouring elements."""

    schedule = "rows of any length"
    has_overlaps = True

    def __init__(self, step: Step, target: Target, planes: Axis, rows: Axis) -> None:
        super().__init__(step, target)
        self.outer_axes, self.parts = (planes, rows), planes.size * rows.size
        self.views = step.views

    def views_for(self, step: Step) -> list[View]:
        return step.views


class Fill(RowKernel):
    kind = "fill"

    def __init__(self, step: Step, target: Target, planes: Axis, rows: Axis, length: int) -> None:
        super().__init__(step, target, planes, rows)
        ((view, number),) = step.stores
        assert isinstance(number, Literal)
        self._bits = np.array(number.value, view.dtype).view(f"i{view.dtype.itemsize}")
        self.numbers = int(self._bits), rows.length, length, planes.stride(view), rows.stride(view)
        self.cycles = self.parts * (_ROW_CYCLES + estimate(length) * view.dtype.itemsize / _FILLED_PER_CYCLE)

    def render(self, in_place: InPlace | None) -> Function:
        return Function(_FILL.format(kind=stored_type(self._bits.dtype), lanes=self.target.lanes))


class Copy(RowKernel):
    """A row of whole vectors may also move down over itself."""

    kind = "copy"

    def __init__(self, step: Step, target: Target, planes: Axis, rows: Axis, length: int) -> None:
        super().__init__(step, target, planes, rows)
        size = step.writes[0].dtype.itemsize
        strides = (axis.stride(view) * size for view in step.views for axis in (planes, rows))
        self.numbers = rows.length, length * size, *strides
        self.cycles = self.parts * (_ROW_CYCLES + estimate(length) * size / COPIED_PER_CYCLE)

    def render(self, in_place: InPlace | None) -> Function:
        size, whole = 4 * self.target.lanes, f"*(__global unaligned_int{self.target.lanes} *)"
        if self.target.is_native:
            copy = f"{whole}(to + at) = {whole}(from + at);"
        else:
            copy = " ".join(f"vstore16(vload16({n}, from + at), {n}, to + at);" for n in range(size // 16))
        return Function(_COPY.format(copy=copy, bytes=size))


def row_kernel(step: Step, target: Target) -> RowKernel | None:
    """None unless the step writes a number, or another view as it is, to planes of rows."""
    (view, expr), *others = step.stores
    is_copy = isinstance(expr, Load) and not expr.operands
    if step.core or others or not (is_copy or isinstance(expr, Literal)):
        return None
    axes = merged_axes(step.views, view.order)
    length = axes.pop().length if axes and all(axes[-1].stride(each) == 1 for each in step.views) else 1
    if len(axes) > 2 or (not axes and estimate(length) * view.dtype.itemsize > _LONGEST_ROW):
        return None
    planes, rows = ([Axis(1, {}), Axis(1, {}), *axes])[-2:]
    if not is_copy:
        return Fill(step, target, planes, rows, length) if view.dtype.itemsize <= 4 else None
    fills_vector = always_at_least(length * view.dtype.itemsize, 4 * target.lanes)
    return Copy(step, target, planes, rows, length) if fills_vector else None


def byte_copy(length: int, target: Target) -> Copy:
    destination, source = (View.new(np.uint8, (length,)) for _ in range(2))
    step = Step((length,), None, [Store(destination, Load(source.dtype, view=source))], [])
    return Copy(step, target, Axis(1, {}), Axis(1, {}), length)
