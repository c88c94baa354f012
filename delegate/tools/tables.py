"""Results as tables of plain text, for the terminal and the page alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from delegate.opencl.forms.plan import KernelTime
from delegate.opencl.report import PartitionReport, Refusal, Report
from delegate.tools.wording import ranges, size

if TYPE_CHECKING:
    from delegate.tools.explaining import Explanation, Part

_PLACEMENT_HEADINGS, _PLACEMENT_ALIGNMENT = ["#", "subgraph", "runs on", "nodes", "indices"], ">><><"


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    alignment: str
    """For each column, `<` or `>`."""
    rows: Sequence[Sequence[object]]


def placement_table(report: Report) -> Table:
    """The columns of `partition_table` that a report alone can fill."""
    rows = [_placement(number, partition) for number, partition in enumerate(report.partitions)]
    return Table("Partitions", _PLACEMENT_HEADINGS, _PLACEMENT_ALIGNMENT, rows)


def partition_table(explanation: Explanation) -> Table:
    headings, alignment = [*_PLACEMENT_HEADINGS, "in", "out", "kernels", "arena"], _PLACEMENT_ALIGNMENT + ">>>>"
    return Table("Partitions", headings, alignment, [_partition_row(part) for part in explanation.parts])


def refusal_table(explanation: Explanation) -> Table:
    rows = [
        [reason, _tally(refusal.op for refusal in refusals), _places(refusals)]
        for reason, refusals in explanation.refusals.items()
    ]
    return Table("Not delegated", ["reason", "ops", "nodes"], "<<<", rows)


def fusion_table(explanation: Explanation) -> Table:
    stages = (stage for part in explanation.parts if part.plan for stage in part.plan.stages)
    fused = Counter(" + ".join(stage.ops) or stage.name for stage in stages)
    return Table("Kernels", ["count", "ops in the kernel"], "><", [[count, ops] for ops, count in fused.most_common()])


def time_table(times: Sequence[KernelTime]) -> Table:
    total = sum(each.seconds for each in times) or 1.0
    rows = [[f"{1e6 * seconds:.1f}", f"{seconds / total:.1%}", name, " + ".join(ops)] for name, ops, seconds in times]
    return Table("Time per kernel, each run alone", ["us", "share", "kernel", "ops"], ">><<", rows)


def _placement(number: int, partition: PartitionReport) -> list[object]:
    engine = "device" if partition.delegated else "NumPy"
    return [number, partition.subgraph, engine, len(partition.nodes), ranges(partition.nodes)]


def _partition_row(part: Part) -> list[object]:
    compiled = [len(part.plan.stages), size(part.plan.arena_bytes)] if part.plan else ["", ""]
    return [*_placement(part.number, part.partition), size(part.bytes_in), size(part.bytes_out), *compiled]


def _tally(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in Counter(names).most_common())


def _places(refusals: Sequence[Refusal]) -> str:
    return "; ".join(
        (f"subgraph {subgraph}: " if subgraph else "") + ranges(x.node for x in refusals if x.subgraph == subgraph)
        for subgraph in sorted({refusal.subgraph for refusal in refusals})
    )
