"""Choosing what to delegate: partition, let rules refuse nodes, and partition again until no rule refuses any."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from delegate.graph import Graph, Node
from delegate.partition.epochs import Partition, partition

Refusals: TypeAlias = dict[Node, str]
"""The nodes that are not delegated, each with the reason."""

Rule: TypeAlias = Callable[[list[Partition]], Refusals]
"""From the delegated partitions to those of their nodes that must leave."""


@dataclass(frozen=True)
class Partitioning:
    partitions: list[Partition]
    """Exactly what TFLite makes of the nodes that are not refused."""
    refusals: Refusals

    @property
    def delegated(self) -> list[Partition]:
        return [part for part in self.partitions if part.delegated]


def choose(graph: Graph, refusals: Refusals, rules: Sequence[Rule], clustering: bool = True) -> Partitioning:
    """Delegate all that `refusals` and `rules` allow. A rule is asked only when those before it refuse nothing.

    Folded nodes follow their consumers, and the rules neither count nor refuse them.
    """
    while True:
        partitioning = _arrange(graph, refusals, clustering)
        objections = (rule(partitioning.delegated) for rule in (_refuse_constant_partitions, *rules))
        if not (found := next(filter(None, objections), None)):
            return partitioning
        refusals = refusals | found


def refusing(objection: Callable[[Partition], str | None]) -> Rule:
    """The rule that refuses each partition for which `objection` gives a reason."""
    return lambda parts: {node: reason for part in parts if (reason := objection(part)) for node in part.working_nodes}


def at_least(nodes: int) -> Rule:
    """TFLite's `min_nodes_per_partition`."""
    reason = f"its partition is smaller than min_nodes_per_partition ({nodes})"
    return refusing(lambda part: reason if len(part.working_nodes) < nodes else None)


def at_most(partitions: int) -> Rule:
    """TFLite's `max_delegated_partitions`: the largest stay, and of equal ones the earliest."""
    reason = f"its partition is not among the largest, and max_delegated_partitions is {partitions}"
    refuse = refusing(lambda part: reason)
    return lambda parts: refuse(sorted(parts, key=lambda part: -len(part.working_nodes))[partitions:])


def _refuse_constant_partitions(parts: list[Partition]) -> Refusals:
    reason = "its result is a constant, and its partition would hold nothing else"
    return {node: reason for part in parts if not part.working_nodes for node in part.nodes}


def _arrange(graph: Graph, refusals: Refusals, clustering: bool) -> Partitioning:
    def without(refused: Refusals) -> Partitioning:
        return Partitioning(partition(graph, set(graph.nodes).difference(refused), clustering), refused)

    partitioning = without(_exported_constants(graph, refusals) | refusals)
    # The first node sets the kind of the first epoch. A folded one has no work that should earn it that say.
    if len(partitioning.delegated) > 1 and (first := graph.nodes[0]).is_folded and first not in partitioning.refusals:
        reason = "its result is a constant, and leaving it out saves a partition"
        other = without(partitioning.refusals | {first: reason})
        if len(other.delegated) < len(partitioning.delegated):
            return other
    return partitioning


def _exported_constants(graph: Graph, refusals: Refusals) -> Refusals:
    """The folded nodes whose results are read outside the delegate. It never writes constants, so it leaves them."""
    folded = {tensor: node for node in graph.nodes if node.is_folded for tensor in node.outputs}
    wanted = [*graph.outputs, *(tensor for node in refusals for tensor in node.operands)]
    found: Refusals = {}
    while wanted:
        if (node := folded.get(wanted.pop())) and node not in found:
            found[node] = "its result is a constant that is needed outside the delegate"
            wanted += node.operands
    return found
