"""Which nodes of a graph go to the device: those that lower, within the options' limits, where it pays."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from delegate.errors import UnsupportedError
from delegate.graph import Graph, Node, Tensor
from delegate.opencl.compiler import Cost, lowered_cost
from delegate.opencl.options import Options
from delegate.opencl.report import reason_for
from delegate.ops import Opaque
from delegate.ops.shapes import ShapeReader
from delegate.ops.unpooling import separated
from delegate.partition import Choice, Partition, Refusals, Rule, at_least, at_most, choose, judging
from delegate.passes import fold_constants, infer_shapes

Rival: TypeAlias = Literal["numpy", "host"]
"""What runs the nodes that the delegate leaves."""


@dataclass(frozen=True)
class Pace:
    """Round figures for an engine. They tell a tiny partition from a worthwhile one, and predict no latency."""

    name: str
    start_us: float
    node_us: float
    multiply_adds_per_us: float
    bytes_per_us: float
    copied_bytes_per_us: float = float("inf")

    def microseconds(self, costs: Iterable[Cost], copied_bytes: int) -> float:
        work = (cost.multiply_adds / self.multiply_adds_per_us + cost.bytes_moved / self.bytes_per_us for cost in costs)
        return self.start_us + copied_bytes / self.copied_bytes_per_us + sum(self.node_us + time for time in work)


_CPU_DRIVER = Pace("the device", start_us=25, node_us=3, multiply_adds_per_us=50e3, bytes_per_us=20e3)
_GPU = Pace("the device", start_us=50, node_us=5, multiply_adds_per_us=1e6, bytes_per_us=100e3, copied_bytes_per_us=8e3)
_RIVALS: dict[Rival, Pace] = {
    "numpy": Pace("NumPy", start_us=0, node_us=10, multiply_adds_per_us=20e3, bytes_per_us=3e3),
    "host": Pace("the host", start_us=0, node_us=0.2, multiply_adds_per_us=40e3, bytes_per_us=16e3),
}


def select(graph: Graph, options: Options, rival: Rival, is_cpu: bool, clustering: bool) -> Choice:
    """Fold the graph's constants in place, and choose. Raises ModelError if the graph has a cycle."""
    survey = _Survey(graph, options)
    rules: list[Rule] = [survey.cut_off_from_shapes, at_least(options.min_nodes_per_partition)]
    if rival == "host":
        rules.append(lambda parts: separated(graph, {node for part in parts for node in part.nodes}))
    if options.selection == "auto":
        rules.append(judging(lambda part: survey.loss(part, _CPU_DRIVER if is_cpu else _GPU, _RIVALS[rival])))
    if options.max_delegated_partitions is not None:
        rules.append(at_most(options.max_delegated_partitions))
    return choose(graph, survey.refusals, rules, clustering)


class _Survey:
    """Each node examined alone, on a copy of the graph that takes on the present shapes and what follows from them."""

    def __init__(self, graph: Graph, options: Options) -> None:
        self.refusals: Refusals = {}
        self._costs: dict[Node, Cost] = {}
        for node in graph.nodes:
            try:
                fold_constants(Graph(nodes=[node]))
            except Exception as error:
                self.refusals[node] = reason_for(error)
        copy = graph.copy()
        self._shaped = dict(zip(graph.tensors, copy.tensors, strict=True))
        for index, (node, twin) in enumerate(zip(graph.nodes, copy.nodes, strict=True)):
            exclusion = _exclusion(node, index, options)
            try:
                _settle_shapes(twin)
                if not exclusion:
                    self._examine(node, twin)
            except Exception as error:  # Whatever a model holds, the rival must get its turn.
                self.refusals[node] = reason_for(error)
            if exclusion:
                self.refusals[node] = exclusion

    def _examine(self, node: Node, twin: Node) -> None:
        if not twin.is_folded:
            self._costs[node] = lowered_cost(twin)
        elif not all(tensor.is_constant or tensor.type.is_native for tensor in (*node.operands, *node.outputs)):
            raise UnsupportedError("only tensors of plain numbers can enter or leave a partition")

    def cut_off_from_shapes(self, parts: list[Partition]) -> Refusals:
        """Shape arithmetic is folded for one partition at a time, so what needs its result must be in that one."""
        found: Refusals = {}
        for part in parts:
            foreign = set(filter(self._follows_from_shapes, part.inputs))
            for node in part.working_nodes:
                is_arithmetic = node not in self._costs and not isinstance(node.op, ShapeReader)
                if not foreign.isdisjoint(node.operands if is_arithmetic else node.static_operands):
                    found[node] = "it needs a shape that is computed outside its partition"
                    foreign.update(filter(self._follows_from_shapes, node.outputs))
        return found

    def loss(self, part: Partition, device: Pace, rival: Pace) -> str | None:
        """Why the partition would not repay its copies and launches, if it would not."""
        costs = [self._costs[node] for node in part.nodes if node in self._costs]
        crossing = [self._shaped[tensor] for tensor in (*part.inputs, *part.outputs) if not tensor.is_constant]
        copied = sum(tensor.size * tensor.type.dtype.itemsize for tensor in crossing)
        ours, theirs = device.microseconds(costs, copied), rival.microseconds(costs, copied)
        if ours < theirs:
            return None
        return (
            f"its partition would not pay: an estimated {ours:.0f} us on {device.name} against {theirs:.0f} us on "
            f"{rival.name} (selection='all' delegates it anyway)"
        )

    def _follows_from_shapes(self, tensor: Tensor) -> bool:
        return self._shaped[tensor].is_constant and not tensor.is_constant


def _settle_shapes(node: Node) -> None:
    """Trusts the stored shape of an operand that only a run can settle, since runners compile for the true one."""
    if isinstance(node.op, Opaque):
        raise UnsupportedError("the op is not implemented")
    if infer_shapes(Graph(nodes=[node])):
        raise UnsupportedError("the shape of its result depends on values that are known only at run time")


def _exclusion(node: Node, index: int, options: Options) -> str | None:
    if node.op.name in options.exclude_ops:
        return "the op is listed in exclude_ops"
    if index < options.first_delegate_node_index:
        return f"it comes before first_delegate_node_index ({options.first_delegate_node_index})"
    if options.last_delegate_node_index is not None and index > options.last_delegate_node_index:
        return f"it comes after last_delegate_node_index ({options.last_delegate_node_index})"
    return None
