"""Cutting a graph into partitions as TFLite does, and choosing which of them to delegate."""

from delegate.partition.choice import Choice, Refusals, Rule, at_least, at_most, choose, judging
from delegate.partition.epochs import Partition, partition

__all__ = ["Choice", "Partition", "Refusals", "Rule", "at_least", "at_most", "choose", "judging", "partition"]
