"""Which nodes of a graph go to the device: those that lower, within the options' limits, where it pays."""

from __future__ import annotations

from collections.abc import Iterable

from delegate.compiler.plan import Cost
from delegate.delegation.options import Options
from delegate.delegation.report_builder import reason_for
from delegate.delegation.runtime_context import RuntimeContext
from delegate.delegation.selection.cost_model import CostModel
from delegate.delegation.selection.costs import CostOf, expansion_costs, node_cost
from delegate.errors import UnsupportedError
from delegate.graph import Graph, Node, Tensor
from delegate.ops import Opaque
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.custom.unpooling import split_from_their_pools
from delegate.ops.movement.shapes import ShapeReader
from delegate.partition import Partition, Partitioning, Refusals, Rule, at_least, at_most, choose, refusing
from delegate.passes.constant_folding import fold_constants
from delegate.passes.inlining import expansion, has_expansion
from delegate.passes.shape_inference import infer_shapes


def select(
    graph: Graph, options: Options, model: CostModel, cost_of: CostOf, clustering: bool, context: RuntimeContext
) -> Partitioning:
    """Fold the graph's constants in place, and choose. Raises ModelError if the graph has a cycle."""
    survey = _Survey(graph, options, cost_of, context)
    rules: list[Rule] = [survey.cut_off_from_shapes, at_least(options.min_nodes_per_partition)]
    if model.fallback == "host":
        rules.append(lambda parts: split_from_their_pools(graph, {node for part in parts for node in part.nodes}))
    if options.selection == "auto":
        rules.append(refusing(lambda part: survey.objection(part, model)))
    if options.max_delegated_partitions is not None:
        rules.append(at_most(options.max_delegated_partitions))
    return choose(graph, survey.refusals, rules, clustering)


class _Survey:
    """Each node examined alone, on a copy of the graph that takes on the present shapes and what follows from them."""

    def __init__(self, graph: Graph, options: Options, cost_of: CostOf, context: RuntimeContext) -> None:
        self._cost_of, self._excluded, self._subgraphs = cost_of, options.exclude_ops, context.subgraphs
        self.refusals: Refusals = {}
        self._costs: dict[Node, dict[Node, Cost]] = {}
        """For each node with work to do, that of the nodes which do it: itself, or those of its expansion."""
        for node in graph.nodes:
            try:
                fold_constants(Graph(nodes=[node]))
            except Exception as error:
                self.refusals[node] = reason_for(error, options.strict)
        self._working = sum(not node.is_folded for node in graph.nodes)
        copy, self._grows = graph.copy(), context.grows
        for tensor, shape in zip(copy.inputs, context.likely_shapes, strict=False):
            tensor.shape = shape
        self._shaped = dict(zip(graph.tensors, copy.tensors, strict=True))
        self._guessed = {self._shaped[tensor] for tensor in context.guessed}
        self._expanded: set[Node] = set()
        for index, (node, twin) in enumerate(zip(graph.nodes, copy.nodes, strict=True)):
            exclusion = _exclusion(node, index, options)
            try:
                self._examine(node, twin, is_wanted=not exclusion)
            except Exception as error:  # Whatever a model holds, the fallback must get its turn.
                self.refusals[node] = reason_for(error, options.strict)
            if exclusion:
                self.refusals[node] = exclusion

    def _examine(self, node: Node, twin: Node, is_wanted: bool) -> None:
        is_settled = all(tensor.is_constant or tensor not in self._guessed for tensor in twin.operands)
        if is_wanted and self._subgraphs and has_expansion(twin):
            self._expanded.add(node)
            self._costs[node] = expansion_costs(
                expansion(twin, self._subgraphs, is_settled), self._subgraphs, self._cost_of, self._excluded
            )
        else:
            _settle_shapes(twin)
            if is_wanted and not twin.is_folded:
                self._costs[node] = {node: node_cost(twin, self._cost_of)}
            elif not all(tensor.is_constant or tensor.type.is_native for tensor in (*node.operands, *node.outputs)):
                raise UnsupportedError("only tensors of plain numbers can enter or leave a partition")
        if is_settled:
            self._guessed.difference_update(twin.outputs)

    def cut_off_from_shapes(self, parts: list[Partition]) -> Refusals:
        """Shape arithmetic is folded for one partition at a time, so what needs its result must be in that one."""
        found: Refusals = {}
        for part in parts:
            foreign = set(filter(self._follows_from_shapes, part.inputs))
            for node in part.working_nodes:
                is_arithmetic = node not in self._costs and not isinstance(node.op, ShapeReader)
                if not foreign.isdisjoint(
                    node.operands if is_arithmetic or node in self._expanded else node.static_operands
                ):
                    found[node] = "it needs a shape that is computed outside its partition"
                    foreign.update(filter(self._follows_from_shapes, node.outputs))
        return found

    def objection(self, part: Partition, model: CostModel) -> str | None:
        """Why the partition would not repay its copies and launches, if it would not."""
        if model.fallback == "host" and any(isinstance(x.op, CustomOp) and x.op.needs_delegate for x in part.nodes):
            return None
        costs = {doer: cost for node in part.nodes for doer, cost in self._costs.get(node, {}).items()}
        inner = {tensor for node in part.nodes if node in self._costs for tensor in node.outputs}.difference(
            part.outputs
        )
        is_whole = len(part.working_nodes) == self._working
        if self._grows and (objection := model.objection_to_growth(costs)):
            return objection
        return model.objection(costs, self._bytes([*part.inputs, *part.outputs]), self._bytes(inner), is_whole)

    def _bytes(self, tensors: Iterable[Tensor]) -> int:
        shaped = [self._shaped[tensor] for tensor in tensors if not tensor.is_constant]
        return sum(tensor.size * tensor.type.dtype.itemsize for tensor in shaped)

    def _follows_from_shapes(self, tensor: Tensor) -> bool:
        return self._shaped[tensor].is_constant and not tensor.is_constant


def _settle_shapes(node: Node) -> None:
    """Trusts the stored shape of an operand that only a run can settle, since runners compile for the true one."""
    if isinstance(node.op, Opaque):
        raise UnsupportedError(node.op.reason)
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
