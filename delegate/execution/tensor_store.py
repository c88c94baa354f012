"""Where the values of one subgraph's tensors are held."""

from __future__ import annotations

import numpy as np

from delegate.alignment import aligned_zeros, lazy_zeros
from delegate.errors import PreparationError
from delegate.graph import Array, Shape, TensorType
from delegate.state import State

OMITTED = -1
"""The slot of an omitted operand, which always holds None."""


class TensorStore:
    """A slot for each tensor, by its index.

    Most values are whatever arrays NumPy returned, and are dropped when dead. Those that the user or a device reads
    also have a buffer: an aligned array that stays in place for as long as the shape does.
    """

    def __init__(self, types: list[TensorType]) -> None:
        self.values: list[Array | None] = [None] * (len(types) + 1)
        self.buffers: dict[int, Array] = {}
        self.states: dict[int, State] = {}
        """The State of each variable tensor. Its buffer is out of date while a device holds it."""
        self._types = types

    def reserve(self, slot: int, shape: Shape, may_go_unused: bool = False) -> Array:
        """Make the slot's value its buffer, which is new and zeroed if the shape has changed."""
        buffer = self.buffers.get(slot)
        if buffer is None or buffer.shape != shape:
            buffer = self.buffers[slot] = _zeros(shape, self._types[slot], may_go_unused)
        self.values[slot] = buffer
        return buffer

    def move_to_buffer(self, slot: int) -> Array:
        """Move the slot's value into its buffer, unless it is there already."""
        value = self.values[slot]
        assert value is not None
        buffer = self.reserve(slot, value.shape)
        if buffer is not value:
            buffer[...] = value
        return buffer


def _zeros(shape: Shape, type: TensorType, may_go_unused: bool) -> Array:
    dtype, zeros = type.computed_dtype, lazy_zeros if may_go_unused else aligned_zeros
    try:
        return np.full(shape, b"", dtype) if dtype.hasobject else zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise PreparationError(f"a tensor of shape {list(shape)} cannot be allocated: {error}") from error
