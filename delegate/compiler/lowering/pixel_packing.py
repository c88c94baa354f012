"""Pixel packing: computing several neighbouring outputs as the channels of one, to fill the lanes of a vector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from delegate.compiler.codegen.nest import widest
from delegate.compiler.lowering.tracing import Value
from delegate.compiler.target import Target
from delegate.graph import Array, Shape
from delegate.ops.core.windows import Slide
from delegate.sizes import estimate, known_factor

LEAST_WORK = 2**21
"""Multiply-adds from which the time saved is worth the larger kernel."""
# The cost model counts vector multiply-adds for each output. It was fitted to first and last layers on Zen 5.
_LOAD_COST = 0.2
"""Each input is loaded once for all vectors, and a lone vector waits for that."""
_DOT_PRODUCT_COST = 1.5
"""Of a multiply-add with the lanes along the depth, which loads both factors and must add up its lanes."""
_LEAST_GAIN = 0.9


def is_narrow(target: Target, columns: int, run: int) -> bool:
    """Whether to put the lanes along the depth, which has runs of this many neighbours, and not along the columns."""
    return 2 * columns < widest(max(run, 1), target.lanes)


def pixels_to_pack(target: Target, image: Shape, weights: Any, slides: Sequence[Slide]) -> int:
    """How many neighbouring outputs a convolution should compute as one."""
    slide, channels, is_float = slides[-1], len(weights), weights.dtype.kind == "f"
    work = estimate(image[0] * math.prod(each.outputs for each in slides) * weights.size)
    is_plain = not isinstance(weights, Value) and slide.dilation == 1 and weights.shape[-1] == image[-1]
    is_allowed = target.traits.packs_float_pixels or not is_float
    if not is_plain or not is_allowed or work < LEAST_WORK or channels % target.lanes == 0:
        return 1

    def cost(count: int) -> float:
        vectors = -(-count * channels // widest(count * channels, target.lanes))
        return (slide.taps + (count - 1) * slide.stride) * (vectors + _LOAD_COST) / count

    count = min(
        (count for count in range(1, 4 * target.lanes + 1) if known_factor(slide.outputs) % count == 0), key=cost
    )
    # With very few channels the alternative is a dot product along the filter's row.
    run = slide.taps * image[-1]
    along_depth = _DOT_PRODUCT_COST * channels * -(-run // widest(run, target.lanes)) / image[-1]
    # An integer instruction takes two or four values from each lane of a tile, and only one along the depth.
    if not is_float and target.instructions:
        along_depth *= 4 if target.byte_input_type else 2
    return count if cost(count) <= _LEAST_GAIN * (along_depth if is_narrow(target, channels, run) else cost(1)) else 1


def packed_pixels(weights: Array, slides: Sequence[Slide], count: int) -> tuple[Array, Sequence[Slide]]:
    """Wider filters, which hold the original ones at each shift, and their slides.

    The gaps around each float filter hold negative zeros, and the filters none: see `Contraction.has_gaps`.
    """
    slide = slides[-1]
    taps = slide.taps + (count - 1) * slide.stride
    wide = np.full((count, *weights.shape[:-2], taps, weights.shape[-1]), -0.0, weights.dtype)
    for place in range(count):
        wide[place, ..., place * slide.stride : place * slide.stride + slide.taps, :] = weights + 0
    packed = replace(slide, taps=taps, stride=count * slide.stride, outputs=slide.outputs // count)
    return wide.reshape(-1, *wide.shape[2:]), [*slides[:-1], packed]
