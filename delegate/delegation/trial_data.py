"""Running a program on made-up data, with state of its own, so that the user's is not disturbed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from delegate.alignment import aligned_zeros
from delegate.graph import Array, Graph, Tensor
from delegate.state import State

_MOST_RUNS, _LEAST_RUNS = 40, 2
_MOST_SECONDS = 0.25
_SMALL_INTEGERS = 4
"""Wide integers are mostly indices and counts, and values below this are in range for nearly any."""


class TrialData(NamedTuple):
    """The arguments of a program's `bind`, for a graph whose last `states` inputs and outputs are its state."""

    inputs: list[Array]
    outputs: list[Array]
    states: list[State]

    @classmethod
    def zeros(cls, graph: Graph, states: int) -> TrialData:
        return cls._filled(graph, states, _zeros)

    @classmethod
    def noise(cls, graph: Graph, states: int, is_signed: bool = True) -> TrialData:
        random = np.random.default_rng(0)
        return cls._filled(graph, states, lambda tensor: _noise(tensor, random, is_signed))

    @classmethod
    def _filled(cls, graph: Graph, states: int, fill: Callable[[Tensor], Array]) -> TrialData:
        arrays, fed = list(map(fill, graph.inputs)), len(graph.inputs) - states
        outputs = map(_zeros, graph.outputs[: len(graph.outputs) - states])
        return cls(arrays[:fed], list(outputs), list(map(State, arrays[fed:])))


def least_microseconds(call: Callable[[], object]) -> float:
    """The best of many short runs, which a busy machine still gets right, or of a few long ones."""
    least, deadline = math.inf, time.perf_counter() + _MOST_SECONDS
    for count in range(1, _MOST_RUNS + 1):
        start = time.perf_counter()
        call()
        least = min(least, (end := time.perf_counter()) - start)
        if count >= _LEAST_RUNS and end > deadline:
            break
    return 1e6 * least


def _zeros(tensor: Tensor) -> Array:
    return aligned_zeros(tensor.shape, tensor.type.dtype)


def _noise(tensor: Tensor, random: np.random.Generator, is_signed: bool) -> Array:
    array = _zeros(tensor)
    if array.dtype.kind in "fc":
        array[...] = random.uniform(-1 if is_signed else 0, 1, array.shape)
    elif array.dtype.kind == "b":
        array[...] = random.random(array.shape) < 0.5
    elif array.itemsize <= 2:
        array[...] = random.integers(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max + 1, array.shape)
    else:
        array[...] = random.integers(0, _SMALL_INTEGERS, array.shape)
    return array
