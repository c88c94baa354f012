"""Results as tables of plain text, for the terminal and the page alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from delegate.compiler.plan import KernelTime
from delegate.delegation.report import DeviceChoice, PartitionReport, Report
from delegate.tools.wording import ranges


@dataclass(frozen=True)
class Table:
    title: str
    headings: Sequence[str]
    alignment: str
    """One character for each column: `<` aligns it left, and `>` right."""
    rows: Sequence[Sequence[object]]


def placement_table(report: Report) -> Table:
    """The nodes of each partition, and whether it runs on the device or on NumPy."""
    rows = [_placement(number, partition) for number, partition in enumerate(report.partitions)]
    return Table("Partitions", ["#", "subgraph", "runs on", "nodes", "indices"], ">><><", rows)


def choice_table(report: Report) -> Table:
    """Empty unless a GPU and the CPU device were timed against each other."""
    headings = ["subgraph", "indices", "chosen", "GPU", "GPU us", "CPU us"]
    return Table("Choice of device, by measurement", headings, "><<<>>", list(map(_choice, report.choices)))


def time_table(times: Sequence[KernelTime]) -> Table:
    """The slowest first."""
    times = sorted(times, key=lambda each: -each.seconds)
    total = sum(each.seconds for each in times) or 1.0
    rows = [[f"{1e6 * seconds:.1f}", f"{seconds / total:.1%}", name, " + ".join(ops)] for name, ops, seconds in times]
    return Table("Time per kernel, each run alone", ["us", "share", "kernel", "ops"], ">><<", rows)


def _choice(choice: DeviceChoice) -> list[object]:
    times = ["wrong answers", ""] if choice.gpu_us is None else [f"{choice.gpu_us:.0f}", f"{choice.cpu_us:.0f}"]
    return [choice.subgraph, ranges(choice.nodes), choice.device, choice.gpu, *times]


def _placement(number: int, partition: PartitionReport) -> list[object]:
    engine = "device" if partition.delegated else "NumPy"
    return [number, partition.subgraph, engine, len(partition.nodes), ranges(partition.nodes)]
