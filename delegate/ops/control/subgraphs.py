"""Ops that call subgraphs: branches, loops, initialisers, and composites through their decompositions."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from delegate.errors import PreparationError
from delegate.graph import Array, Evaluator, Graph, Node, Shape, Tensor, TensorType
from delegate.graph.validation import MAX_NESTING
from delegate.ops.core.base import Context, Contextual, DataDependentShape, SubgraphShapes, require


class Branching(Contextual):
    """Its first input chooses one of the subgraphs, which takes the other inputs."""

    def choose(self, selector: int) -> int:
        """A position in `subgraphs`."""
        raise NotImplementedError

    def shape(self, selector: Tensor, *operands: Tensor) -> Shape:
        require(selector.size == 1, f"its first input must be one value, but has shape {list(selector.shape)}")
        raise DataDependentShape

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        branches = _possible_results(self.subgraphs, _shapes(node.operands[1:]), through)
        return branches[0] if branches and all(shapes == branches[0] for shapes in branches) else None

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        selector, *operands = node.operands
        require(selector.type in self.types, f"its first input cannot be of type {selector.type.name}")
        require(self.subgraphs, "it has no branch")
        branches = [context.subgraph(index, operands, _types(node.outputs)) for index in self.subgraphs]
        return lambda selector, *values: branches[self.choose(selector.item())](*values)


@dataclass(frozen=True)
class If(Branching):
    name = "IF"
    options_table = "IfOptions"
    types = frozenset({TensorType.BOOL})
    then_subgraph_index: int = 0
    else_subgraph_index: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return self.then_subgraph_index, self.else_subgraph_index

    def choose(self, selector: int) -> int:
        return 0 if selector else 1


@dataclass(frozen=True)
class StablehloCase(Branching):
    """An index that is out of range chooses the last branch."""

    name = "STABLEHLO_CASE"
    options_table = "StablehloCaseOptions"
    types = frozenset({TensorType.INT32})
    branch_subgraph_indices: tuple[int, ...] = ()

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return self.branch_subgraph_indices

    def choose(self, selector: int) -> int:
        return selector if 0 <= selector < len(self.subgraphs) else -1


@dataclass(frozen=True)
class While(Contextual):
    """The shapes of the carried values may change from one iteration to the next."""

    name = "WHILE"
    options_table = "WhileOptions"
    cond_subgraph_index: int = 0
    body_subgraph_index: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return self.cond_subgraph_index, self.body_subgraph_index

    def shape(self, *carried: Tensor) -> Shape:
        raise DataDependentShape(len(carried))

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        shapes = _shapes(node.operands)
        turns = _possible_results([self.body_subgraph_index], shapes, through)
        return shapes if all(after == shapes for after in turns) else None

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        require(_types(node.operands) == _types(node.outputs), "its outputs must have the types of its inputs")
        condition = context.subgraph(self.cond_subgraph_index, node.operands, [TensorType.BOOL])
        body = context.subgraph(self.body_subgraph_index, node.operands, _types(node.outputs))

        def run(*initial: Array) -> list[Array]:
            carried = list(initial)
            while _holds(*condition(*carried)):
                carried = body(*carried)
            return carried

        return run


@dataclass(frozen=True)
class CallOnce(Contextual):
    """Runs its subgraph once in the life of the interpreter, whichever signature gets there first."""

    name = "CALL_ONCE"
    options_table = "CallOnceOptions"
    init_subgraph_index: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return (self.init_subgraph_index,)

    def shape(self) -> list[Shape]:
        return []

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        initialize, resources = context.subgraph(self.init_subgraph_index, [], []), context.resources

        def run() -> list[Array]:
            if self not in resources:
                resources[self] = initialize()
            return []

        return run


@dataclass(frozen=True)
class Composite(Contextual):
    """A named op, such as attention, that brings along a subgraph which computes it."""

    name = "STABLEHLO_COMPOSITE"
    options_table = "StableHLOCompositeOptions"
    decomposition_subgraph_index: int = 0
    name_: str = ""
    composite_attributes: bytes = b""
    version: int = 0
    composite_attributes_format: int = 0

    @property
    def subgraphs(self) -> tuple[int, ...]:
        return (self.decomposition_subgraph_index,)

    def shape(self, *operands: Tensor) -> Shape:
        raise DataDependentShape

    def shapes_in(self, node: Node, through: SubgraphShapes) -> list[Shape] | None:
        return through(self.decomposition_subgraph_index, _shapes(node.operands))

    def prepare_in(self, node: Node, context: Context) -> Evaluator:
        return context.subgraph(self.decomposition_subgraph_index, node.operands, _types(node.outputs))


def reached_from(subgraphs: Sequence[Graph], entry: int) -> set[int]:
    """A subgraph and all that it calls. Raises PreparationError if one is missing, or the calls go too deep."""
    reached: set[int] = set()
    level = {entry}
    for _ in range(MAX_NESTING + 1):
        reached |= level
        ops = (node.op for index in level for node in subgraphs[index].nodes)
        level = {index for op in ops if isinstance(op, Contextual) for index in op.subgraphs}
        if absent := level - set(range(len(subgraphs))):
            raise PreparationError(f"a node calls subgraph {min(absent)}, but the model has {len(subgraphs)}")
        if not level:
            return reached
    raise PreparationError(f"subgraphs call one another in a circle, or nest more than {MAX_NESTING} deep")


def _possible_results(indices: Sequence[int], shapes: list[Shape], through: SubgraphShapes) -> list[list[Shape] | None]:
    """What each subgraph that can take `shapes` gives. Another fails only if it runs: its guard may be about shapes."""
    results = []
    for index in indices:
        with contextlib.suppress(PreparationError):
            results.append(through(index, shapes))
    return results


def _holds(condition: Array) -> bool:
    if condition.size != 1:
        raise ValueError(f"its condition must be one value, but has shape {list(condition.shape)}")
    return bool(condition)


def _shapes(tensors: Sequence[Tensor]) -> list[Shape]:
    return [tensor.shape for tensor in tensors]


def _types(tensors: Sequence[Tensor]) -> list[TensorType]:
    return [tensor.type for tensor in tensors]
