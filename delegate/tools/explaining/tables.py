"""The tables of an explanation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from delegate.delegation.report import Refusal
from delegate.tools.explaining.explanation import Explanation, Part
from delegate.tools.tables import Table, placement_table
from delegate.tools.wording import ranges, size


def partition_table(explanation: Explanation) -> Table:
    """The placement table, with each partition's traffic, kernel count and memory added."""
    placement = placement_table(explanation.report)
    rows = [[*row, *_costs(part)] for row, part in zip(placement.rows, explanation.parts, strict=True)]
    headings = [*placement.headings, "in", "out", "kernels", "arena"]
    return Table(placement.title, headings, placement.alignment + ">>>>", rows)


def refusal_table(explanation: Explanation) -> Table:
    rows = [
        [reason, _tally(refusal.op for refusal in refusals), _places(refusals)]
        for reason, refusals in explanation.refusals.items()
    ]
    return Table("Not delegated", ["reason", "ops", "nodes"], "<<<", rows)


def fusion_table(explanation: Explanation) -> Table:
    stages = (stage for part in explanation.parts if part.plan for stage in part.plan.profile_launches)
    fused = Counter(" + ".join(stage.ops) or stage.name for stage in stages)
    return Table("Kernels", ["count", "ops in the kernel"], "><", [[count, ops] for ops, count in fused.most_common()])


def _costs(part: Part) -> list[object]:
    compiled = [len(part.plan.profile_launches), size(part.plan.arena_bytes)] if part.plan else ["", ""]
    return [size(part.bytes_in), size(part.bytes_out), *compiled]


def _tally(names: Iterable[str]) -> str:
    return ", ".join(name if count == 1 else f"{count} {name}" for name, count in Counter(names).most_common())


def _places(refusals: Sequence[Refusal]) -> str:
    return "; ".join(
        (f"subgraph {subgraph}: " if subgraph else "") + ranges(x.node for x in refusals if x.subgraph == subgraph)
        for subgraph in sorted({refusal.subgraph for refusal in refusals})
    )
