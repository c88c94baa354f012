"""Where the values of one subgraph's tensors are held."""

from __future__ import annotations

import numpy as np

from delegate.alignment import aligned_zeros
from delegate.errors import PreparationError
from delegate.graph import Array, Shape, TensorType
from delegate.state import State

OMITTED = -1
"""The slot of an omitted operand, which always holds None."""


class Memory:
    """A slot for each tensor, by its index.

    Most values are whatever arrays NumPy returned, and are dropped when dead. Those that the user or a device reads
    also have a home: an aligned array that stays in place for as long as the shape does.
    """

    def __init__(self, types: list[TensorType]) -> None:
        self.values: list[Array | None] = [None] * (len(types) + 1)
        self.homes: dict[int, Array] = {}
        self.states: dict[int, State] = {}
        """Those of the variable tensors. Their homes are out of date while a device holds them."""
        self._types = types

    def reserve(self, slot: int, shape: Shape) -> Array:
        """Make the slot's value its home, which is new and zeroed if the shape has changed."""
        home = self.homes.get(slot)
        if home is None or home.shape != shape:
            home = self.homes[slot] = _zeros(shape, self._types[slot])
        self.values[slot] = home
        return home

    def settle(self, slot: int) -> Array:
        """Move the slot's value into its home, unless it is there already."""
        value = self.values[slot]
        assert value is not None
        home = self.reserve(slot, value.shape)
        if home is not value:
            home[...] = value
        return home


def _zeros(shape: Shape, type: TensorType) -> Array:
    dtype = type.computed_dtype
    try:
        return np.full(shape, b"", dtype) if dtype.hasobject else aligned_zeros(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise PreparationError(f"a tensor of shape {list(shape)} cannot be allocated: {error}") from error
