"""Cutting a graph into partitions as TFLite does, and choosing which of them to delegate."""

from delegate.partition.epochs import Partition, partition
from delegate.partition.rules import Partitioning, Refusals, Rule, at_least, at_most, choose, refusing

__all__ = ["Partition", "Partitioning", "Refusals", "Rule", "at_least", "at_most", "choose", "partition", "refusing"]
