"""StableHLO's padding, and its reduction of windows by a subgraph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import NATIVE, Context, Contextual, require
from delegate.ops.core.moving import Moving, require_scalar
from delegate.ops.core.primitives import pad
from delegate.ops.movement.dilation import dilated, dilated_size, require_positive
from delegate.ops.reduction.windowed import count_windows, window_view


class Combining(Contextual, Moving):
    """An op whose subgraph makes one value of two. It is elementwise, so it is called on whole vectors."""

    types = NATIVE

    def combiner(self, node: Node, context: Context) -> Callable[[Array, Array], Array]:
        self.require_operands(node, node.outputs)
        vector = replace(node.outputs[0], shape=(node.outputs[0].size,))
        body = context.subgraph(self.subgraphs[0], [vector, vector], [vector.type])
        return lambda x, y: np.reshape(body(x.ravel(), y.ravel())[0], x.shape)


@dataclass(frozen=True)
class Spacing:
    """For each axis, the distance between values and the pad widths, which cut values off where they are negative."""

    factors: Sequence[int]
    before: Sequence[int]
    after: Sequence[int]

    def sizes(self, shape: Shape) -> Shape:
        """They are negative where the padding cuts off more than there is."""
        require_positive(self.factors, len(shape), "distances between values")
        require(len(self.before) == len(self.after) == len(shape), f"the paddings do not fit rank {len(shape)}")
        return tuple(map(sum, zip(self.before, map(dilated_size, shape, self.factors), self.after, strict=True)))

    def shape(self, shape: Shape) -> Shape:
        sizes = self.sizes(shape)
        require(min(sizes, default=0) >= 0, f"the paddings cut off more than there is of shape {list(shape)}")
        return sizes

    def apply(self, x: Array, fill: Array) -> Array:
        pad_widths = [(max(before, 0), max(after, 0)) for before, after in zip(self.before, self.after, strict=True)]
        starts = [max(-before, 0) for before in self.before]
        kept: list[Any] = [slice(start, start + size) for start, size in zip(starts, self.shape(x.shape), strict=True)]
        return pad(dilated(x, self.factors, fill), pad_widths, fill)[(*kept, ...)]


@dataclass(frozen=True)
class StablehloPad(Moving):
    name = "STABLEHLO_PAD"
    options_table = "StablehloPadOptions"
    types = NATIVE
    edge_padding_low: tuple[int, ...] = ()
    edge_padding_high: tuple[int, ...] = ()
    interior_padding: tuple[int, ...] = ()

    @property
    def _spacing(self) -> Spacing:
        return Spacing([gap + 1 for gap in self.interior_padding], self.edge_padding_low, self.edge_padding_high)

    def shape(self, x: Tensor, fill: Tensor) -> Shape:
        require_scalar(fill, "padding value")
        return (0,) * x.rank if self._leaves_nothing(x.shape) else self._spacing.shape(x.shape)

    def evaluate(self, x: Array, fill: Array) -> Array:
        if self._leaves_nothing(x.shape):
            return np.empty((0,) * x.ndim, x.dtype)
        return self._spacing.apply(x, fill.reshape(()))

    def _leaves_nothing(self, shape: Shape) -> bool:
        """If one axis is cut away, or more than that, LiteRT gives every axis size 0."""
        return any(size <= 0 for size in self._spacing.sizes(shape))


@dataclass(frozen=True)
class StablehloReduceWindow(Combining):
    name = "STABLEHLO_REDUCE_WINDOW"
    options_table = "StablehloReduceWindowOptions"
    window_dimensions: tuple[int, ...] = ()
    window_strides: tuple[int, ...] = ()
    base_dilations: tuple[int, ...] = ()
    window_dilations: tuple[int, ...] = ()
    padding: tuple[int, ...] = ()
    body_subgraph_index: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return (self.body_subgraph_index,)

    @property
    def _spacing(self) -> Spacing:
        padding = self.padding or (0, 0) * len(self.window_dimensions)
        return Spacing(self._or_ones(self.base_dilations), padding[::2], padding[1::2])

    @property
    def _window(self) -> tuple[Shape, Shape, Shape]:
        return self.window_dimensions, self._or_ones(self.window_strides), self._or_ones(self.window_dilations)

    def _or_ones(self, values: Shape) -> Shape:
        return values or (1,) * len(self.window_dimensions)

    def shape(self, x: Tensor, initial: Tensor) -> Shape:
        require_scalar(initial, "initial value")
        return count_windows(self._spacing.shape(x.shape), *self._window)

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        combine = self.combiner(node, context)

        def evaluate(x: Array, initial: Array) -> Array:
            taps = window_view(self._spacing.apply(x, initial.reshape(())), *self._window)
            result = np.full(taps.shape[: x.ndim], initial.reshape(()))
            for tap in np.ndindex(self.window_dimensions) if result.size else ():
                result = combine(result, taps[(..., *tap)])
            return result

        return evaluate
