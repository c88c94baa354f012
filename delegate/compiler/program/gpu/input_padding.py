"""Padding an input on its way to the device. The host copies it anyway, so that saves a launch."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from delegate.compiler.ir.steps import Literal, Load, Step
from delegate.compiler.ir.views import Buffer
from delegate.compiler.plan import Frame


def framed(
    steps: list[Step], inputs: list[Buffer], outputs: list[Buffer]
) -> tuple[list[Step], list[Buffer], list[Frame]]:
    """The steps that are left, the buffers that the host now fills, and how it fills those that are padded."""
    readers, writers = defaultdict[Buffer, list[Step]](list), defaultdict[Buffer, list[Step]](list)
    for step in steps:
        for view in step.reads():
            readers[view.buffer].append(step)
        for view, _ in step.stores:
            writers[view.buffer].append(step)
    filled, frames, taken = list(inputs), [], set[Step]()
    for number, buffer in enumerate(inputs):
        if len(readers[buffer]) == 1:
            (copy,) = readers[buffer]
            padded = copy.stores[0].view.buffer
            if padded not in outputs and (frame := _frame(number, copy, writers[padded])):
                filled[number] = padded
                frames.append(frame)
                taken.update(writers[padded])
    return [step for step in steps if step not in taken], filled, frames


def _frame(number: int, copy: Step, writers: list[Step]) -> Frame | None:
    """None unless one step copies all of an input in its order, and the others write one number around it."""
    if any(step.core or len(step.stores) > 1 for step in writers):
        return None
    (inside, read), margins = copy.stores[0], [step.stores[0].expr for step in writers if step is not copy]
    if not isinstance(read, Load) or read.operands or read.view.runs(inside.order) != [(read.view.buffer.size, 1)]:
        return None
    fills = {np.array(expr.value, expr.dtype).tobytes() if isinstance(expr, Literal) else b"" for expr in margins}
    if len(fills) != 1 or not (fill := fills.pop()):
        return None
    shape, strides = zip(*inside.runs(inside.order), strict=True)
    return Frame(number, inside.buffer.size, inside.offset, shape, strides, fill)
