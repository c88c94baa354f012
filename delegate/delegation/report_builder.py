"""What happens to an interpreter's nodes is noted here as it happens, and made into a report on demand."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from delegate.delegation.report import DeviceChoice, PartitionReport, PlanKind, Refusal, Report, VaryingPartition
from delegate.errors import DeviceError, PreparationError, UnsupportedError
from delegate.graph import Graph
from delegate.partition import Partitioning

_logger = logging.getLogger(__name__)


def reason_for(error: Exception, strict: bool) -> str:
    """Our own errors state a reason. Any other is a fault: it is raised if `strict`, and else goes to the debug log."""
    if isinstance(error, UnsupportedError | PreparationError | DeviceError):
        return str(error)
    if strict:
        raise error
    _logger.debug("Lowering failed unexpectedly.", exc_info=error)
    return f"lowering failed with {type(error).__name__}: {error}"


class Race(NamedTuple):
    """The names of two devices, and a partition's time on each. There are no times if the GPU's answers were wrong."""

    gpu: str
    gpu_us: float | None
    cpu: str
    cpu_us: float | None

    @property
    def gpu_wins(self) -> bool:
        return self.gpu_us is not None and self.cpu_us is not None and self.gpu_us < self.cpu_us


@dataclass(frozen=True)
class Outcome:
    """What became of a partition for one set of shapes."""

    launches: int = 0
    failure: str | None = None
    device: str | None = None
    race: Race | None = None
    plan: PlanKind | None = None
    """Once its sizes have varied, what serves the present ones."""
    reason: str | None = None
    """Why it has no open plan."""


class SubgraphRecord:
    """The partitioning for one subgraph and what came of it, in indices alone, so that it keeps no graph alive."""

    def __init__(self, report: ReportBuilder, graph: Graph, subgraph: int, partitioning: Partitioning) -> None:
        self.report = report
        nodes, tensors = graph.node_indices(), graph.tensor_indices()
        self.ops = [node.op.name for node in graph.nodes]
        self.outcomes: dict[tuple[int, ...], Outcome] = {}
        """The latest of each runner, by its nodes."""
        self._subgraph = subgraph
        self._reasons = {nodes[node]: reason for node, reason in partitioning.refusals.items()}
        self._partitions = [
            PartitionReport(
                subgraph,
                part.delegated,
                [nodes[node] for node in part.nodes],
                [tensors[tensor] for tensor in part.inputs],
                [tensors[tensor] for tensor in part.outputs],
            )
            for part in partitioning.partitions
        ]

    def activate(self) -> None:
        """Make it the one that the report has for its subgraph, as when an interpreter returns to earlier shapes."""
        self.report.subgraphs[self._subgraph] = self

    def partitions(self) -> list[PartitionReport]:
        fallen = self._fallen().keys()
        return [part if fallen.isdisjoint(part.nodes) else replace(part, delegated=False) for part in self._partitions]

    def refused(self) -> list[Refusal]:
        reasons = sorted((self._reasons | self._fallen()).items())
        return [Refusal(self._subgraph, node, self.ops[node], reason) for node, reason in reasons]

    def choices(self) -> list[DeviceChoice]:
        return [
            DeviceChoice(self._subgraph, list(nodes), outcome.device, *outcome.race)
            for nodes, outcome in sorted(self.outcomes.items())
            if outcome.race and outcome.device
        ]

    def varying(self) -> list[VaryingPartition]:
        outcomes = sorted(self.outcomes.items())
        return [VaryingPartition(self._subgraph, list(nodes), x.plan, x.reason) for nodes, x in outcomes if x.plan]

    def _fallen(self) -> dict[int, str]:
        waiting = {
            node: f"its partition runs on NumPy until this size recurs, and has no open plan: {outcome.reason}"
            for nodes, outcome in self.outcomes.items()
            if outcome.plan == "none"
            for node in nodes
        }
        return waiting | {
            node: f"its partition runs on NumPy because the device could not take it: {outcome.failure}"
            for nodes, outcome in self.outcomes.items()
            if outcome.failure is not None
            for node in nodes
        }


class ReportBuilder:
    """All that a delegate remembers of an interpreter."""

    def __init__(self, device: str | None) -> None:
        self.device = device
        self.subgraphs: dict[int, SubgraphRecord] = {}
        self._has_warned = False

    def warn_once(self, message: str) -> None:
        """Only an interpreter's first trouble is logged. The report has the rest."""
        if not self._has_warned:
            self._has_warned = True
            _logger.warning("%s", message)

    def report(self) -> Report:
        records = [self.subgraphs[index] for index in sorted(self.subgraphs)]
        nodes = sum(len(record.ops) for record in records)
        refused = [refusal for record in records for refusal in record.refused()]
        shares = Counter(
            outcome.device
            for record in records
            for indices, outcome in record.outcomes.items()
            for _ in indices
            if outcome.device
        )
        return Report(
            device=max(shares, key=shares.__getitem__, default=self.device),
            nodes=nodes,
            delegated_nodes=nodes - len(refused),
            kernels=sum(outcome.launches for record in records for outcome in record.outcomes.values()),
            partitions=[part for record in records for part in record.partitions()],
            refused=refused,
            choices=[choice for record in records for choice in record.choices()],
            varying=[each for record in records for each in record.varying()],
        )


class PartitionRecord(NamedTuple):
    """Where one partition's outcome is noted. `nodes` holds their indices."""

    subgraph: SubgraphRecord
    nodes: tuple[int, ...]

    def note(self, outcome: Outcome) -> None:
        self.subgraph.outcomes[self.nodes] = outcome
        if outcome.failure is not None:
            reason = f"the device could not take it: {outcome.failure}"
            self.subgraph.report.warn_once(f"A partition runs on NumPy because {reason}")
