"""What a partition runs on once its input sizes vary: an open plan if it can have one, and else NumPy for a while."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from delegate.compiler.open_plan import OpenPlan
from delegate.compiler.plan import KernelTime
from delegate.delegation.builder import Built, ProgramBuilder
from delegate.delegation.caching.open_plan_cache import MOST_PLANS, History, OpenPlanCache, Shapes
from delegate.delegation.executable import Executable
from delegate.delegation.provisional import Interim, Provisional
from delegate.delegation.repayment import Spending
from delegate.delegation.report_builder import Outcome, PartitionRecord, reason_for
from delegate.devices.interface import Program, Run, storage_in
from delegate.errors import DeviceError, DeviceLostError, KernelRefusedError
from delegate.graph import Array, Graph, Shape
from delegate.ops.core.base import Contextual
from delegate.passes.opening import longer_than_one, marked_axes, open_graph, varying_axes
from delegate.state import State

_MOST_REMEMBERED = 32
"""Shapes of each kind in a partition's history."""


class _Loaded(NamedTuple):
    plan: OpenPlan
    built: Built


class _Stateless(NamedTuple):
    """A program behind the interface of an executable."""

    program: Program

    def bind(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> Run:
        return self.program.bind([x for x in inputs if not isinstance(x, State)], outputs)

    def profile(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> list[KernelTime]:
        return self.program.profile([x for x in inputs if not isinstance(x, State)], outputs)


class VaryingSizes:
    """`exact` gives the executable for some shapes, compiled or not. `seen` has shapes that the partition has met."""

    def __init__(
        self,
        graph: Graph,
        subgraphs: Sequence[Graph],
        builder: ProgramBuilder,
        record: PartitionRecord,
        exact: Callable[[Shapes, bool], Executable],
        seen: list[Shapes],
    ) -> None:
        self._graph, self._subgraphs, self._builder, self._record, self._exact = (
            graph,
            subgraphs,
            builder,
            record,
            exact,
        )
        callees = subgraphs[1:] if any(isinstance(node.op, Contextual) for node in graph.nodes) else ()
        self._plans = OpenPlanCache(graph, callees, storage_in(builder.options.cache_folder))
        history = self._plans.history()
        self._history = History([*history.seen, *seen], history.exact)
        self._loaded: list[_Loaded] = []
        self._refusal: str | None = None
        """Why it has no open plan, or no more of them."""
        self._spending, self._has_executable = Spending(len(graph.nodes)), False

    def executable(self, shapes: Shapes) -> Executable | Provisional:
        """Raises PreparationError if the nodes cannot take these shapes."""
        is_first, self._has_executable = not self._has_executable, True
        if (is_first and shapes in self._history.exact) or any(0 in shape for shape in shapes):
            return self._compiled(shapes)
        if found := self._on_open_plan(shapes):
            return found
        # Only ordinary inference can tell whether the shapes are wrong, or merely beyond the open plans.
        on_numpy = self._exact(shapes, False)
        self._remember(shapes)
        if not varying_axes(self._history.seen):
            return self._exact(shapes, True)
        if found := self._on_new_open_plan(shapes):
            return found
        is_due = is_first or shapes in self._history.exact or self._builder.device.compiles_ahead
        if is_due or self._builder.options.selection != "auto":
            return self._compiled(shapes)
        outcome = Outcome(plan="none", reason=self._refusal)
        return self._provisional(shapes, on_numpy, on_numpy.output_shapes, outcome, 0)

    def _remember(self, shapes: Shapes) -> None:
        """Other processes learn of the shapes only if they vary, or a program that is started twice would seem to."""
        seen = [*(each for each in dict.fromkeys(self._history.seen) if each != shapes), shapes]
        is_new, self._history = shapes not in self._history.seen, self._history._replace(seen=seen[-_MOST_REMEMBERED:])
        if is_new and len(seen) > 1 and not self._refusal:
            self._plans.keep(self._history)

    def _on_open_plan(self, shapes: Shapes) -> Provisional | None:
        for plan, (program, device, _) in self._loaded:
            if sized := plan.at(shapes):
                try:
                    interim = _Stateless(program.resized(sized.plan))
                except DeviceLostError:
                    self._lost, self._loaded = self._loaded, []  # Releasing them could wait for threads that are gone.
                    return None
                except DeviceError:
                    return None
                outcome = Outcome(len(sized.plan.launches), device=device.name, plan="open")
                return self._provisional(shapes, interim, sized.output_shapes, outcome, sized.plan.constants.nbytes)
        return None

    def _on_new_open_plan(self, shapes: Shapes) -> Provisional | None:
        if len(self._loaded) == MOST_PLANS:
            self._refusal = "each of its open plans serves only some sizes"
        if self._refusal:
            return None
        plans, varying = self._plans, varying_axes(self._history.seen)
        alike = (each for each in self._history.seen if list(map(len, each)) == list(map(len, shapes)))
        # In a large example, sizes are seldom equal by chance.
        largest = max(alike, key=lambda each: sum(map(math.prod, each)))
        examples = [shapes] if self._loaded else dict.fromkeys([largest, shapes])
        marked = longer_than_one(marked_axes(self._graph), shapes)
        for axes in dict.fromkeys(map(frozenset, (varying | marked, varying))):
            plans.shapes = shapes
            plans.open_graphs = [
                functools.partial(open_graph, self._graph, self._subgraphs, x, axes, varying) for x in examples
            ]
            try:
                built = self._builder.build_open(plans)
            except Exception as error:  # A fault of the compiler must not cost the user the answer.
                if self._builder.options.strict and isinstance(error, KernelRefusedError):
                    raise
                self._refusal = reason_for(error, self._builder.options.strict)
                continue
            self._loaded.append(_Loaded(plans.latest, built))
            self._refusal = None
            return self._on_open_plan(shapes)
        return None

    def _provisional(
        self, shapes: Shapes, interim: Interim, output_shapes: list[Shape], outcome: Outcome, nbytes: int
    ) -> Provisional:
        is_earned: Callable[[float], bool] = functools.partial(
            self._spending.add, shapes, is_on_device=outcome.plan == "open"
        )
        if shapes in self._history.exact:
            is_earned = bool
        earning = functools.partial(self._earned, shapes)
        return Provisional(interim, output_shapes, outcome, nbytes, self._record, earning, is_earned)

    def _earned(self, shapes: Shapes) -> Executable:
        if not self._builder.device.can_build and shapes not in self._history.exact:
            raise DeviceError("no compiler is installed")
        executable = self._compiled(shapes)
        if executable.outcome.failure:
            raise DeviceError(executable.outcome.failure)
        self._history = self._history._replace(
            exact=[*dict.fromkeys([*self._history.exact, shapes])][-_MOST_REMEMBERED:]
        )
        self._plans.keep(self._history)
        return executable

    def _compiled(self, shapes: Shapes) -> Executable:
        executable = self._exact(shapes, True)
        executable.outcome = replace(executable.outcome, plan="exact", reason=self._refusal)
        return executable
