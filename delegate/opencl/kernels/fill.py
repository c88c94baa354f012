"""Margins of padded images on a CPU. Their sizes are parameters, since a model has many and each build takes time."""

from __future__ import annotations

import numpy as np

from delegate.opencl.codegen.formulas import stored_type
from delegate.opencl.codegen.routine import Routine
from delegate.opencl.steps import Literal, Step
from delegate.opencl.target import Target

_TEXT = """(__global {kind} *restrict output, int bits, int rows, int plane_stride, int row_stride, int length,
    int first, int last) {{
  for (int part = first; part < last; part++) {{
    __global {kind} *row = output + (uint)part / rows * plane_stride + (uint)part % rows * row_stride;
    if (length < {lanes}) {{
      for (int at = 0; at < length; at++) row[at] = bits;
    }} else {{
      for (int at = 0; at < length; at += {lanes})
        *(__global unaligned_{kind}{lanes} *)(row + min(at, length - {lanes})) = ({kind}{lanes})(({kind})bits);
    }}
  }}
}}"""


def generate(step: Step, target: Target) -> Routine | None:
    """None unless the step writes one number to planes of rows."""
    (view, term), *others = step.stores
    runs = view.runs(view.order)
    if not runs or runs[-1][1] != 1:
        runs.append((1, 1))
    if step.core or others or not isinstance(term, Literal) or view.dtype.itemsize > 4 or len(runs) > 3:
        return None
    (planes, plane_stride), (rows, row_stride), (length, _) = ([(1, 0)] * 2 + runs)[-3:]
    bits = np.array(term.value, view.dtype).view(f"i{view.dtype.itemsize}")
    text = _TEXT.format(kind=stored_type(bits.dtype), lanes=target.lanes)
    numbers = (int(bits), rows, plane_stride, row_stride, length)
    cycles = planes * rows * (10 + length * view.dtype.itemsize / 16)
    return Routine("fill", "rows of any length", text, [view], planes * rows, cycles, numbers)
