"""Where the values of one subgraph's tensors are held."""

from __future__ import annotations

import numpy as np

from delegate.alignment import aligned_zeros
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

    def reserve(self, slot: int, shape: Shape) -> Array:
        """Make the slot's value its buffer, which is new and zeroed if the shape has changed."""
        buffer = self.buffers.get(slot)
        if buffer is None or buffer.shape != shape:
            buffer = self.buffers[slot] = _zeros(shape, self._types[slot])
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


def _zeros(shape: Shape, type: TensorType) -> Array:
    dtype = type.computed_dtype
    try:
        return np.full(shape, b"", dtype) if dtype.hasobject else aligned_zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise PreparationError(f"a tensor of shape {list(shape)} cannot be allocated: {error}") from error
