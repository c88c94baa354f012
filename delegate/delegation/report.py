"""What the delegate did to a model. All indices are the file's own."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

PlanKind: TypeAlias = Literal["open", "exact", "none"]
"""One plan for many sizes, a plan for this size alone, or NumPy until the size has earned one."""


@dataclass(frozen=True)
class PartitionReport:
    subgraph: int
    delegated: bool
    nodes: list[int]
    inputs: list[int]
    outputs: list[int]


@dataclass(frozen=True)
class Refusal:
    """Why a node is not delegated."""

    subgraph: int
    node: int
    op: str
    reason: str


@dataclass(frozen=True)
class DeviceChoice:
    """Where `device="auto"` put a partition, for its latest shapes, and the times that decided it."""

    subgraph: int
    nodes: list[int]
    device: str
    gpu: str
    gpu_us: float | None
    """None if the GPU's kernels gave wrong answers."""
    cpu: str
    cpu_us: float | None


@dataclass(frozen=True)
class VaryingPartition:
    """What serves the latest shapes of a partition whose input sizes vary."""

    subgraph: int
    nodes: list[int]
    plan: PlanKind
    reason: str | None
    """Why it has no open plan, if it has none."""


@dataclass(frozen=True)
class Report:
    """Every node is in exactly one partition. One that the delegate folds away counts as delegated."""

    device: str | None
    """The one that runs the most nodes."""
    nodes: int
    delegated_nodes: int
    kernels: int
    """Launches per invoke."""
    partitions: list[PartitionReport]
    refused: list[Refusal]
    choices: list[DeviceChoice] = field(default_factory=list)
    varying: list[VaryingPartition] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        """The record as JSON types, which schema/report.schema.json describes."""
        return asdict(self)
