"""Filling the lanes when a product has few output channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from delegate.compiler.codegen.nest import widest
from delegate.compiler.lowering.tracing import Trace, Value
from delegate.compiler.target import Target
from delegate.graph import Shape
from delegate.ops.windows import Slide

LEAST_REARRANGED = 2**21
"""Multiplications from which a quicker way to convolve repays the watch for NaN that it needs."""


def is_narrow(target: Target, columns: int, run: int) -> bool:
    """Whether to put the lanes along the depth, which has runs of this many neighbours, and not along the columns."""
    return 2 * columns < widest(max(run, 1), target.lanes)


def side_by_side(trace: Trace, image: Shape, weights: Any, slides: Sequence[Slide]) -> tuple[Any, Sequence[Slide]]:
    """A convolution that gives several neighbouring outputs as the channels of one, if that is cheaper.

    Its filters are wider, and hold the original ones at each shift, with zeros around them.
    """
    target, slide, channels, is_float = trace.target, slides[-1], len(weights), weights.dtype.kind == "f"
    work = image[0] * math.prod(each.outputs for each in slides) * weights.size
    is_plain = not isinstance(weights, Value) and slide.dilation == 1 and weights.shape[-1] == image[-1]
    if not is_plain or work < LEAST_REARRANGED or channels % target.lanes == 0 or (is_float and not target.rearranges):
        return weights, slides

    def cost(count: int) -> float:
        vectors = -(-count * channels // widest(count * channels, target.lanes))
        # Each input is loaded once for all vectors, and a lone vector waits for that.
        return (slide.taps + (count - 1) * slide.stride) * (vectors + 0.2) / count

    count = min((count for count in range(1, 4 * target.lanes + 1) if slide.outputs % count == 0), key=cost)
    # With very few channels the rival is a dot product along the filter's row.
    run = slide.taps * image[-1]
    along_depth = 1.5 * channels * -(-run // widest(run, target.lanes)) / image[-1]
    # An integer instruction takes two or more values from each lane of a tile, and only one along the depth.
    along_depth *= 2 if not is_float and target.instructions else 1
    if cost(count) > 0.9 * (along_depth if is_narrow(target, channels, run) else cost(1)):
        return weights, slides
    if is_float and count > 1:
        trace.note_rearranged()
    taps = slide.taps + (count - 1) * slide.stride
    wide = np.zeros((count, *weights.shape[:-2], taps, image[-1]), weights.dtype)
    for place in range(count):
        wide[place, ..., place * slide.stride : place * slide.stride + slide.taps, :] = weights
    folded = replace(slide, taps=taps, stride=count * slide.stride, outputs=slide.outputs // count)
    return wide.reshape(-1, *wide.shape[2:]), [*slides[:-1], folded]
