"""StableHLO's gather and scatter, which read and write slices of a tensor at starts given by another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from delegate.graph import Array, Evaluator, Node, Shape, Tensor
from delegate.ops.core.base import Context, require
from delegate.ops.core.moving import Moving
from delegate.ops.stablehlo.windows import Combining


@dataclass(frozen=True)
class Slices:
    """How slices of an operand lie in one array, whose other axes are those of the batch of starts."""

    slice_axes: Shape
    """The axes of that array that run within a slice."""
    collapsed: Shape
    """The axes of the operand along which a slice is one value long, and which that array lacks."""
    started: Shape
    """The axis of the operand for each coordinate of a start."""
    coordinate_axis: int
    """The axis of the starts that holds those coordinates. One past the last means an implied axis of one."""

    def shape(self, starts: Shape, sizes: Shape) -> Shape:
        """The shape of the array, for slices of `sizes` along each axis of the operand."""
        require(0 <= self.coordinate_axis <= len(starts), f"index_vector_dim does not fit shape {list(starts)}")
        batch = [*starts, 1] if self.coordinate_axis == len(starts) else [*starts]
        require(batch.pop(self.coordinate_axis) == len(self.started), f"a start needs {len(self.started)} coordinates")
        _require_axes(self.started, len(sizes))
        _require_axes(self.collapsed, len(sizes))
        _require_axes(self.slice_axes, len(batch) + len(self.slice_axes))
        kept = [size for axis, size in enumerate(sizes) if axis not in self.collapsed]
        fits = len(kept) == len(self.slice_axes) and all(sizes[axis] == 1 for axis in self.collapsed)
        require(fits, f"slices of shape {list(sizes)} do not collapse to {len(self.slice_axes)} axes")
        for axis, size in zip(sorted(self.slice_axes), kept, strict=True):
            batch.insert(axis, size)
        return tuple(batch)

    def coordinates(self, starts: Array, sizes: Shape, bounds: list[tuple[int, int]]) -> list[Array]:
        """For each axis of the operand, where each element of the array stands once its start is clamped to bounds."""
        shape = self.shape(starts.shape, sizes)
        starts = starts[None] if self.coordinate_axis == starts.ndim else np.moveaxis(starts, self.coordinate_axis, 0)
        own = dict(zip(self.started, starts.astype(np.int64), strict=True))
        grids = np.indices(shape, sparse=True)
        offsets = (grids[axis] for axis in sorted(self.slice_axes))
        found = []
        for axis, (low, high) in enumerate(bounds):
            start = np.expand_dims(np.clip(own[axis], low, high), self.slice_axes) if axis in own else np.int64(0)
            found.append(np.broadcast_to(start if axis in self.collapsed else start + next(offsets), shape))
        return found


def _require_axes(axes: Shape, rank: int) -> None:
    are_axes = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(are_axes, f"{list(axes)} are not distinct axes of a tensor of rank {rank}")


@dataclass(frozen=True)
class StablehloGather(Moving):
    """A start that would put a slice outside the operand is moved until it fits."""

    name = "STABLEHLO_GATHER"
    options_table = "StablehloGatherOptions"
    index_inputs = (1,)
    offset_dims: tuple[int, ...] = ()
    collapsed_slice_dims: tuple[int, ...] = ()
    start_index_map: tuple[int, ...] = ()
    index_vector_dim: int = 0
    slice_sizes: tuple[int, ...] = ()
    indices_are_sorted: bool = False

    @property
    def _slices(self) -> Slices:
        return Slices(self.offset_dims, self.collapsed_slice_dims, self.start_index_map, self.index_vector_dim)

    def shape(self, x: Tensor, starts: Tensor) -> Shape:
        sizes = self.slice_sizes
        fits = 0 < len(sizes) == x.rank and all(0 <= part <= whole for part, whole in zip(sizes, x.shape, strict=True))
        require(fits, f"slices of shape {list(sizes)} do not fit into {list(x.shape)}")
        return self._slices.shape(starts.shape, sizes)

    def evaluate(self, x: Array, starts: Array) -> Array:
        bounds = [(0, whole - part) for part, whole in zip(self.slice_sizes, x.shape, strict=True)]
        return x[tuple(self._slices.coordinates(starts, self.slice_sizes, bounds))]


@dataclass(frozen=True)
class StablehloScatter(Combining):
    """Updates that fall outside the operand are dropped. Those for one place are applied in their order."""

    name = "STABLEHLO_SCATTER"
    options_table = "StablehloScatterOptions"
    index_inputs = (1,)
    indices_are_sorted: bool = False
    update_window_dims: tuple[int, ...] = ()
    inserted_window_dims: tuple[int, ...] = ()
    scatter_dims_to_operand_dims: tuple[int, ...] = ()
    index_vector_dim: int = 0
    unique_indices: bool = False
    update_computation_subgraph_index: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return (self.update_computation_subgraph_index,)

    @property
    def _slices(self) -> Slices:
        started = self.scatter_dims_to_operand_dims
        return Slices(self.update_window_dims, self.inserted_window_dims, started, self.index_vector_dim)

    def _slice_sizes(self, updates: Shape) -> Shape:
        _require_axes(self.update_window_dims, len(updates))
        sizes = [updates[axis] for axis in sorted(self.update_window_dims)]
        _require_axes(self.inserted_window_dims, len(sizes) + len(self.inserted_window_dims))
        for axis in sorted(self.inserted_window_dims):
            sizes.insert(axis, 1)
        return tuple(sizes)

    def shape(self, x: Tensor, starts: Tensor, updates: Tensor) -> Shape:
        sizes = self._slice_sizes(updates.shape)
        fits = 0 < len(sizes) == x.rank and self._slices.shape(starts.shape, sizes) == updates.shape
        require(fits, f"updates of shape {list(updates.shape)} do not fit the input and the starts")
        return x.shape

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        combine = self.combiner(node, context)

        def evaluate(x: Array, starts: Array, updates: Array) -> Array:
            sizes = self._slice_sizes(updates.shape)
            # These bounds only prevent overflow: a slice that starts at one of them lies wholly outside.
            bounds = [(-part, whole) for part, whole in zip(sizes, x.shape, strict=True)]
            places = np.stack(self._slices.coordinates(starts, sizes, bounds)).reshape(x.ndim, updates.size)
            inside = ((places >= 0) & (places < np.array(x.shape)[:, None])).all(axis=0)
            positions, values = np.ravel_multi_index(tuple(places[:, inside]), x.shape), updates.ravel()[inside]
            result = x.flatten()
            for turn in _rounds(positions):
                result[positions[turn]] = combine(result[positions[turn]], values[turn])
            return result.reshape(x.shape)

        return evaluate


def _rounds(positions: Array) -> list[Array]:
    """The indices of the first update of each position, then those of the second, and so on."""
    order = positions.argsort(kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
    return np.split(order[turns.argsort()], np.bincount(turns).cumsum())[:-1]
