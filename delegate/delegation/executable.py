"""A partition that is ready to run for one set of input shapes: on a device, or on NumPy if none can take it."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

from delegate.compiler.plan import KernelTime, Plan
from delegate.delegation.builder import ProgramBuilder
from delegate.delegation.caching.origins import Deferred
from delegate.delegation.numpy_program import NumPyProgram
from delegate.delegation.report_builder import Outcome, PartitionRecord, reason_for
from delegate.delegation.variables import ResourceVariables
from delegate.devices.interface import Program, Run
from delegate.errors import DeviceError, DeviceLostError
from delegate.execution.partitions import InPlace
from delegate.graph import Array, Graph
from delegate.state import State

_LOST: list[object] = []
"""What a forked child has inherited from a driver. Releasing it could wait for threads that the child does not have."""


class Executable:
    """Arrays are C-contiguous. An input that is a variable tensor or `in_place` may be a State, and is updated."""

    def __init__(
        self,
        graph: Graph,
        builder: ProgramBuilder,
        record: PartitionRecord,
        resources: dict[Hashable, Any],
        in_place: InPlace = (),
        deferred: Deferred | None = None,
        compiles: bool = True,
    ) -> None:
        self.output_shapes = [tensor.shape for tensor in graph.outputs]
        self.outcome = Outcome()
        self._builder, self._record = builder, record
        self._variables = ResourceVariables(graph, resources)
        replaced = {graph.inputs[old]: graph.outputs[new] for old, new in in_place}
        updates = {x: replaced.get(x, x) for x in graph.inputs if x.is_variable or x in replaced}
        self._is_state = [tensor in updates for tensor in graph.inputs]
        self._states = len(updates) + len(self._variables.states)
        inputs = [*(x for x in graph.inputs if x not in updates), *updates, *self._variables.inputs]
        results = [x for x in graph.outputs if x not in replaced.values()]
        outputs = [*results, *updates.values(), *self._variables.outputs]
        needs_run = not all(tensor.is_constant for tensor in outputs)
        self._given, self._deferred = Graph.around(graph.nodes if needs_run else [], inputs, outputs), deferred
        self._program = self._built() if needs_run and compiles else NumPyProgram(self._graph)

    @functools.cached_property
    def _graph(self) -> Graph:
        return self._deferred.expanded(self._given) if self._deferred else self._given

    @property
    def plan(self) -> Plan | None:
        return self._program.plan if isinstance(self._program, Program) else None

    @property
    def nbytes(self) -> int:
        """The memory that it holds for itself."""
        return plan.arena_bytes + plan.constants.nbytes if (plan := self.plan) else 0

    def bind(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> Run:
        """A call that reads `inputs` and fills `outputs`."""
        arrays, states = self._sorted(inputs)
        run = self._bound(arrays, outputs, states)
        if self._program.can_be_lost:
            run = _SurvivingRun(self, run, arrays, outputs, states).run
        return self._variables.around(run)

    def profile(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> list[KernelTime]:
        """Fill `outputs` and time each kernel. State keeps its values."""
        self._variables.load()
        arrays, states = self._sorted(inputs)
        copies = [State(state.on_host().copy()) for state in states]
        try:
            return self._program.profile(arrays, outputs, copies)
        except DeviceLostError:
            self._replace_lost(self._program)
            return self._program.profile(arrays, outputs, copies)

    def _sorted(self, inputs: Sequence[Array | State]) -> tuple[list[Array], list[State]]:
        arrays, states = [], []
        for given, is_state in zip(inputs, self._is_state, strict=True):
            if isinstance(given, State):
                states.append(given)
            elif is_state:
                states.append(State(given, is_exposed=True))
            else:
                arrays.append(given)
        return arrays, states + self._variables.states

    def _built(self) -> Program | NumPyProgram:
        try:
            built = self._builder.build(self._given, self._states, self._deferred)
        except Exception as error:  # A fault of the compiler must not cost the user the answer.
            return self._on_numpy(error)
        self.outcome = Outcome(len(built.program.plan.launches), device=built.device.name, race=built.race)
        return built.program

    def _bound(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        try:
            return self._program.bind(inputs, outputs, states)
        except DeviceLostError:
            self._replace_lost(self._program)
        except DeviceError as error:
            self._program = self._on_numpy(error)
        return self._program.bind(inputs, outputs, states)

    def _replace_lost(self, lost: object) -> None:
        _LOST.append(lost)
        self._program = self._built()
        self._record.note(self.outcome)

    def _on_numpy(self, error: Exception) -> NumPyProgram:
        if self._builder.options.strict:
            raise error
        self.outcome = Outcome(failure=reason_for(error, strict=False))
        self._record.note(self.outcome)
        return NumPyProgram(self._graph)


class _SurvivingRun:
    """A run on a driver, which in a forked child is bound again on a device that works there."""

    def __init__(
        self, owner: Executable, run: Run, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]
    ) -> None:
        self._owner, self._run, self._arrays = owner, run, (inputs, outputs, states)

    def run(self) -> None:
        try:
            self._run()
        except DeviceLostError:
            _LOST.append(self._run)
            self._run = self._owner._bound(*self._arrays)
            self._run()
