"""Running an entry subgraph on the caller's memory, in place of the buffers in its tensor store.

Inputs are read where they lie. An output goes one of three ways:

- direct: a partition writes it where it belongs, since nothing else was given that memory.
- in place: it shares its memory with an input, which the partition that computes it is the last to read.
- staged: it is computed elsewhere, and copied when the run ends. That is right whatever shares its memory.
"""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from delegate.execution.calls import NodeCall, PartitionCall
from delegate.execution.tensor_store import TensorStore
from delegate.graph import Array, Shape
from delegate.state import State, bring_to_host

Given: TypeAlias = Sequence[tuple[int, State]]
"""Slots, each with contiguous memory that has the tensor's type. An input's is large enough for it."""
_Call: TypeAlias = NodeCall | PartitionCall


class Binding:
    """`shapes` has those that are known before the run."""

    def __init__(
        self, calls: Sequence[_Call], store: TensorStore, shapes: Mapping[int, Shape], inputs: Given, outputs: Given
    ) -> None:
        self._store = store
        self._variables = [(store.states[slot], state) for slot, state in inputs if slot in store.states]
        self._arrays = {slot: _part(state, shapes[slot]) for slot, state in inputs if slot not in store.states}
        self._updates: dict[int, tuple[int, State]] = {}
        """For an output that is written in place, the input that it replaces, and the memory of both."""
        self._staged: list[tuple[int, State]] = []
        self._readers: defaultdict[int, list[_Call]] = defaultdict(list)
        for call in calls:
            for slot in call.inputs:
                self._readers[slot].append(call)
        self._place_outputs(calls, shapes, inputs, outputs)

        through_store = {slot for call in calls if not _is_frozen(call) for slot in call.inputs}
        through_store.update(slot for slot, _ in self._staged)
        self._shown = {slot: array for slot, array in self._arrays.items() if slot in through_store}
        """What the store holds during a run, for the calls that look there."""
        read_once = {old for old, _ in self._updates.values() if len(self._readers[old]) == 1}
        self._on_host = [
            state for slot, state in (*inputs, *outputs) if slot not in read_once and slot not in self._updates
        ]
        self._steps = [step for call in calls for step in self._steps_of(call)]

    def run(self) -> None:
        bring_to_host(self._on_host)
        for variable, given in self._variables:
            variable.on_host()[...] = _part(given, variable.array.shape)
        values = self._store.values
        for slot, array in self._shown.items():
            values[slot] = array
        try:
            for step in self._steps:
                step()
            if self._staged:
                self._copy_staged()
        finally:
            for slot in self._shown:
                values[slot] = self._store.buffers.get(slot)

    def _place_outputs(
        self, calls: Sequence[_Call], shapes: Mapping[int, Shape], inputs: Given, outputs: Given
    ) -> None:
        writers = {slot: call for call in calls if _is_frozen(call) for slot in call.outputs}
        sharers = _sharers([state for _, state in (*inputs, *outputs)])
        self._has_sharing = any(count > 1 for count in sharers.values())
        sources, wanted = {state: slot for slot, state in inputs}, Counter(slot for slot, _ in outputs)

        def can_replace(old: int | None, new: int, state: State) -> bool:
            # What NumPy computes from an input may be a view of it, and may be read at any later time.
            if old is None or old in wanted or old not in self._arrays or sharers[state] != 2:
                return False
            readers = self._readers[old]
            is_last_reader = readers[-1:] == [writers[new]] and all(map(_is_frozen, readers))
            return is_last_reader and shapes[old] == shapes[new] == state.array.shape

        for slot, state in outputs:
            if slot not in writers or slot not in shapes or slot in self._arrays:
                self._staged.append((slot, state))
            elif sharers[state] == 1:
                self._arrays[slot] = _part(state, shapes[slot])
            elif can_replace(sources.get(state), slot, state) and wanted[slot] == 1:
                self._arrays[slot], self._updates[slot] = state.array, (sources[state], state)
            else:
                self._staged.append((slot, state))

    def _steps_of(self, call: _Call) -> Iterator[Callable[[], object]]:
        if isinstance(call, PartitionCall) and _is_frozen(call):
            yield from call.redirected(self._arrays, self._updates)
            read_later = [
                self._updates[slot][1] for slot in call.outputs if slot in self._updates and self._readers[slot]
            ]
            if read_later:
                yield functools.partial(bring_to_host, read_later)
        else:
            yield call.run

    def _copy_staged(self) -> None:
        store, results = self._store, []
        for slot, state in self._staged:
            value = store.values[slot]
            assert value is not None
            may_be_overwritten = self._has_sharing and value is not store.buffers.get(slot)
            results.append((_part(state, value.shape), value.copy() if may_be_overwritten else value))
        for destination, value in results:
            destination[...] = value


def _is_frozen(call: _Call) -> bool:
    return isinstance(call, PartitionCall) and call.frozen_shapes is not None


def _part(state: State, shape: Shape) -> Array:
    """The start of the state's array, in a tensor's shape."""
    array = state.array
    if math.prod(shape) > array.size:
        raise RuntimeError(f"a buffer of shape {list(array.shape)} is too small for a tensor of shape {list(shape)}")
    return array if array.shape == shape else array.reshape(-1)[: math.prod(shape)].reshape(shape)


def _sharers(states: Sequence[State]) -> dict[State, int]:
    """For each state, how many of the list overlap its memory, itself included."""
    starts = np.array([state.array.ctypes.data for state in states], np.int64)
    ends = starts + [state.array.nbytes or 1 for state in states]
    counts = ((starts[:, None] < ends) & (starts < ends[:, None])).sum(axis=1)
    return dict(zip(states, counts.tolist(), strict=True))
