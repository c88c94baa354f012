"""Results as tables of plain text, for the terminal and the page alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from delegate.opencl.forms.plan import KernelTime
from delegate.opencl.report import Refusal, Report

if TYPE_CHECKING:
    from delegate.tools.explaining import Explanation, Part

_SHOWN_RANGES = 3


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    alignment: str
    """For each column, `<` or `>`."""
    rows: Sequence[Sequence[object]]


def printable(text: object) -> str:
    """Names from a model may hold control characters, which a terminal would obey."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def summary(report: Report) -> str:
    if report.device is None:
        return "no OpenCL device works, so every node runs on NumPy"
    partitions = counted(sum(part.delegated for part in report.partitions), "partition")
    launches = counted(report.kernels, "launch", "launches")
    return f"{report.delegated_nodes} of {report.nodes} nodes on {report.device}, in {partitions} and {launches}"


def partition_table(explanation: Explanation) -> Table:
    headings = ["#", "subgraph", "runs on", "nodes", "indices", "in", "out", "kernels", "arena"]
    return Table("Partitions", headings, ">><><>>>>", [_partition_row(part) for part in explanation.parts])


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


def ranges(indices: Iterable[int]) -> str:
    """Such as `0-3, 7`."""
    runs: list[list[int]] = []
    for index in sorted(indices):
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:_SHOWN_RANGES]]
    return ", ".join(shown + ["..."] * (len(runs) > _SHOWN_RANGES))


def size(count: int) -> str:
    for unit, bits in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if count >> bits:
            return f"{count / (1 << bits):.1f} {unit}"
    return f"{count} B"


def _partition_row(part: Part) -> list[object]:
    partition, plan = part.partition, part.plan
    place = [part.number, partition.subgraph, "device" if partition.delegated else "NumPy"]
    compiled = [len(plan.stages), size(plan.arena_bytes)] if plan else ["", ""]
    return [*place, len(partition.nodes), ranges(partition.nodes), size(part.bytes_in), size(part.bytes_out), *compiled]


def _tally(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in Counter(names).most_common())


def _places(refusals: Sequence[Refusal]) -> str:
    return "; ".join(
        (f"subgraph {subgraph}: " if subgraph else "") + ranges(x.node for x in refusals if x.subgraph == subgraph)
        for subgraph in sorted({refusal.subgraph for refusal in refusals})
    )
