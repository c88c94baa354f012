"""Fills and plain copies on a CPU. Their sizes are parameters, since a model has many and each build takes time."""

from __future__ import annotations

import numpy as np

from delegate.compiler.codegen.formulas import stored_type
from delegate.compiler.codegen.nest import Axis, merged_axes
from delegate.compiler.codegen.writer import Routine
from delegate.compiler.ir.steps import Literal, Load, Step
from delegate.compiler.ir.views import View
from delegate.compiler.target import Target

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
        *(__global unaligned_{kind}{lanes} *)(row + min(at, length - {lanes})) = ({kind}{lanes})(({kind})bits);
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
      *(__global unaligned_int{lanes} *)(to + at) = *(__global unaligned_int{lanes} *)(from + at);
    }}
  }}
}}"""
_LONGEST_ROW = 32 * 1024
"""Workers share whole rows, so a longer one is left to a map, which can cut it."""


def generate(step: Step, target: Target) -> Routine | None:
    """None unless the step writes a number, or another view as it is, to planes of rows."""
    (view, expr), *others = step.stores
    is_copy = isinstance(expr, Load) and not expr.operands
    if step.core or others or not (is_copy or isinstance(expr, Literal)):
        return None
    views = [view, *step.reads()]
    axes = merged_axes(views, view.order)
    length = axes.pop().size if axes and all(axes[-1].stride(each) == 1 for each in views) else 1
    if len(axes) > 2 or (not axes and length * view.dtype.itemsize > _LONGEST_ROW):
        return None
    planes, rows = ([Axis(1, {}), Axis(1, {}), *axes])[-2:]
    if isinstance(expr, Literal):
        return _fill(view, expr, planes, rows, length, target) if view.dtype.itemsize <= 4 else None
    return copy(views, planes, rows, length, target) if length * view.dtype.itemsize >= 4 * target.lanes else None


def _fill(view: View, number: Literal, planes: Axis, rows: Axis, length: int, target: Target) -> Routine:
    bits, parts = np.array(number.value, view.dtype).view(f"i{view.dtype.itemsize}"), planes.size * rows.size
    text = _FILL.format(kind=stored_type(bits.dtype), lanes=target.lanes)
    numbers = (int(bits), rows.size, length, planes.stride(view), rows.stride(view))
    cycles = parts * (10 + length * view.dtype.itemsize / 32)
    return Routine("fill", "rows of any length", text, [view], parts, cycles, (planes, rows), numbers)


def copy(views: list[View], planes: Axis, rows: Axis, length: int, target: Target) -> Routine:
    """To the first view from the second. A row of whole vectors may also move down over itself."""
    size, parts = views[0].dtype.itemsize, planes.size * rows.size
    text = _COPY.format(lanes=target.lanes, bytes=4 * target.lanes)
    numbers = (rows.size, length * size, *(axis.stride(view) * size for view in views for axis in (planes, rows)))
    cycles = parts * (10 + length * size / 24)
    return Routine("copy", "rows of any length", text, views, parts, cycles, (planes, rows), numbers)
