"""Padding an input on its way to the device. The host copies it anyway, so that saves a launch."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np

from delegate.compiler.ir.expressions import Literal, Load
from delegate.compiler.ir.steps import Computation, Step
from delegate.compiler.ir.views import Buffer
from delegate.compiler.plan import InputPadding


def pad_inputs_on_host(computation: Computation) -> Computation:
    """Each input that is only padded gives way to its padded buffer, and the steps that filled that go."""
    steps, inputs = computation.steps, computation.inputs
    readers, writers = defaultdict[Buffer, list[Step]](list), defaultdict[Buffer, list[Step]](list)
    for step in steps:
        for view in step.reads:
            readers[view.buffer].append(step)
        for view, _ in step.stores:
            writers[view.buffer].append(step)
    bases = {buffer.base for buffer in writers}
    filled, paddings, taken = list(inputs), [], set[Step]()
    for number, buffer in enumerate(inputs):
        if len(readers[buffer]) == 1 and buffer not in bases:
            (copy,) = readers[buffer]
            padded = copy.stores[0].view.buffer
            if (
                padded not in computation.results
                and padded not in bases
                and (padding := _padding(number, copy, writers[padded]))
            ):
                filled[number] = padded
                paddings.append(padding)
                taken.update(writers[padded])
    return replace(computation, steps=[x for x in steps if x not in taken], inputs=filled, input_paddings=paddings)


def _padding(number: int, copy: Step, writers: list[Step]) -> InputPadding | None:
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
    return InputPadding(number, inside.buffer.size, inside.offset, shape, strides, fill)
