"""A claimed partition on the NumPy executor, behind the interface of a device's program."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from delegate.compiler.plan import KernelTime
from delegate.devices.interface import Run
from delegate.execution.evaluation import node_evaluator
from delegate.execution.executor import Executor
from delegate.graph import Array, Graph
from delegate.state import State

_Result = TypeVar("_Result")


class NumPyProgram:
    """The graph's last inputs are its states, and its last outputs their new values."""

    can_be_lost = False

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @functools.cached_property
    def _executor(self) -> Executor:
        return Executor(self._graph, set(), None, node_evaluator, entry=False, preserve=False)

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        return functools.partial(self._run, Executor.run, inputs, outputs, states)

    def profile(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[KernelTime]:
        return self._run(Executor.profile, inputs, outputs, states)

    def _run(
        self,
        how: Callable[[Executor], _Result],
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        states: Sequence[State],
    ) -> _Result:
        held = [state.on_host() for state in states]
        self._executor.feed(*inputs, *held)
        with np.errstate(all="ignore"):
            outcome = how(self._executor)
        # A result may be a view of a state that is about to be overwritten.
        results = [result.copy() for result in self._executor.results(*inputs, *held)]
        for array, result in zip([*outputs, *held], results, strict=True):
            array[...] = result
        return outcome
