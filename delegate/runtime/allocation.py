"""Everything that running one entry subgraph at one set of input shapes needs."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from delegate.delegation.runtime_context import RuntimeContext
from delegate.errors import PreparationError
from delegate.execution.evaluation import CustomFunction, node_evaluator
from delegate.execution.executor import Executor
from delegate.flatbuffer.operators import CUSTOM
from delegate.graph import Evaluator, Graph, Node, Shape, Tensor, TensorType
from delegate.graph.validation import require_room, require_within_limits
from delegate.ops import Opaque
from delegate.ops.control.resources import fold_handles
from delegate.ops.control.subgraphs import While
from delegate.ops.core.applying import NodeEvaluator
from delegate.ops.core.base import require
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.strings import decode_strings
from delegate.passes.constant_folding import fold_constants
from delegate.passes.opening import placeholder_axes
from delegate.passes.shape_inference import guess_shapes, infer_shapes

if TYPE_CHECKING:
    from delegate.delegation.report_builder import SubgraphRecord
    from delegate.delegation.session import Claim, DelegateSession


@dataclass(frozen=True)
class Setup:
    """What the allocations of one interpreter share."""

    subgraphs: list[Graph]
    delegate_session: DelegateSession | None
    clustering: bool
    preserve: bool
    custom_ops: Mapping[str, CustomFunction]
    origin: Hashable = None
    """Names the model's file as it is now, if that can be done."""
    lazy: bool = False
    """Whether partitions are compiled when they first run, and not when they are allocated."""
    resources: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """The user's function for a custom op takes the place of our own implementation."""
        for node in (node for graph in self.subgraphs for node in graph.nodes) if self.custom_ops else ():
            if isinstance(node.op, CustomOp) and node.op.name in self.custom_ops:
                node.op = Opaque(node.op.name, CUSTOM, custom_options=node.op.to_custom_options())
                object.__setattr__(self, "origin", None)  # What is cached for the file does not hold any more.


class Allocation(NamedTuple):
    """An entry subgraph at one set of input shapes. Allocations whose sizes vary share their wiring."""

    wiring: Wiring
    entry: Executor

    @classmethod
    def fixed(cls, setup: Setup, index: int, shapes: Mapping[int, Shape]) -> Allocation:
        """With all that follows from the shapes folded. `shapes` replace stored ones, by tensor index."""
        graph, wiring = _working_copy(setup.subgraphs[index], shapes), Wiring(setup)
        unknown = infer_shapes(graph, setup.subgraphs)
        guess_shapes(graph, unknown)
        require_room(graph, unknown)
        origin = (setup.origin, index, *sorted(shapes.items())) if setup.origin and not setup.preserve else None
        claim = wiring.claim(index, graph, unknown, RuntimeContext(wiring.callees, setup.resources, unknown, origin))
        # Programs often allocate at the file's placeholder sizes before they resize, and never run at those.
        return cls(wiring, wiring.entry(graph, unknown, claim, is_lazy=not shapes and bool(placeholder_axes(graph))))

    def activate(self) -> None:
        """Start afresh, as the allocation that the delegate's report describes."""
        self.reset_variables()
        for record in self.wiring.records:
            record.activate()

    def reset_variables(self) -> None:
        for executor in (self.entry, *self.wiring.executors.values()):
            executor.reset_variables()


class Wiring:
    """Makes the executors of an entry subgraph, and holds those of the subgraphs that it calls."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.resources = setup.resources
        self.callees = () if setup.preserve else setup.subgraphs
        """A partition keeps none of the tensors of the subgraphs that it takes in."""
        self.executors: dict[int, Executor] = {}
        self.records: list[SubgraphRecord] = []
        self._growing: set[int] = set()
        self._evaluators: dict[tuple[Node, bool], NodeEvaluator] = {}
        """Preparing a node may unpack its weights, so it is done once for all sizes."""

    def claim(self, index: int, graph: Graph, unknown: set[Tensor], context: RuntimeContext) -> Claim | None:
        for node in graph.nodes:
            if (
                isinstance(node.op, While)
                and unknown.isdisjoint(node.operands)
                and not unknown.isdisjoint(node.outputs)
            ):
                self._growing.update(node.op.subgraphs)
        if (session := self._setup.delegate_session) is None:
            return None
        claim = session.claim(graph, index, self._setup.clustering, context)
        self.records.append(claim.record)
        return claim

    def entry(self, graph: Graph, unknown: set[Tensor], claim: Claim | None, is_lazy: bool = False) -> Executor:
        preserve, lazy = self._setup.preserve, self._setup.lazy or is_lazy
        return Executor(graph, unknown, claim, self._prepare, entry=True, preserve=preserve, lazy=lazy)

    def subgraph(self, index: int, operands: Sequence[Tensor], results: Sequence[TensorType]) -> Evaluator:
        stored = self._setup.subgraphs[index]
        _require_same(f"subgraph {index} takes", stored.inputs, [tensor.type for tensor in operands])
        _require_same(f"subgraph {index} gives", stored.outputs, results)
        if index not in self.executors:
            slots = stored.tensor_indices()
            shapes = {slots[own]: given.shape for own, given in zip(stored.inputs, operands, strict=True)}
            graph, unknown = with_expected_shapes(self._setup.subgraphs, index, shapes)
            try:
                require_room(graph, unknown)
            except PreparationError as error:
                return _failing(f"subgraph {index}: {error}")
            setup, grows = self._setup, index in self._growing
            context = RuntimeContext(self.callees, self.resources, set(graph.tensors), grows=grows)
            claim = self.claim(index, graph, unknown, context)
            self.executors[index] = Executor(
                graph, unknown, claim, self._prepare, entry=False, preserve=setup.preserve, lazy=setup.lazy
            )
        return self.executors[index].call

    def _prepare(self, node: Node, checked: bool) -> NodeEvaluator:
        if (node, checked) not in self._evaluators:
            self._evaluators[node, checked] = node_evaluator(node, checked, self, self._setup.custom_ops)
        return self._evaluators[node, checked]


def _working_copy(stored: Graph, shapes: Mapping[int, Shape]) -> Graph:
    graph = stored.copy()
    for slot, shape in shapes.items():
        graph.tensors[slot].shape = shape
    for tensor in graph.inputs:
        tensor.data = None
    computed = graph.producers()
    for tensor in graph.tensors:
        if tensor not in computed:
            _load(tensor)
    fold_handles(graph)
    return graph


def _load(tensor: Tensor) -> None:
    try:
        require_within_limits(tensor.shape)
        if tensor.type is TensorType.STRING and tensor.data is not None:
            tensor.data = decode_strings(tensor.data, tensor.shape)
    except ValueError as error:
        raise PreparationError(f"tensor {tensor.name!r}: {error}") from error


def with_expected_shapes(subgraphs: list[Graph], index: int, shapes: Mapping[int, Shape]) -> tuple[Graph, set[Tensor]]:
    """A copy that can run at any shapes but stores those that follow from `shapes`, and its unknown tensors."""
    graph = _working_copy(subgraphs[index], {})
    for node in graph.nodes:
        # The subgraph may never run. If it does, a node that could not be folded fails then.
        with contextlib.suppress(PreparationError):
            fold_constants(Graph(nodes=[node]))
    trial = graph.copy()
    for slot, shape in shapes.items():
        trial.tensors[slot].shape = shape
    # The shapes may be a caller's guesses, and wrong. The true ones are checked when the subgraph runs.
    with contextlib.suppress(PreparationError):
        unknown = infer_shapes(trial, subgraphs)
        guess_shapes(trial, unknown)
        for tensor, copied in zip(graph.tensors, trial.tensors, strict=True):
            tensor.shape = copied.shape
        return graph, {tensor for tensor, copied in zip(graph.tensors, trial.tensors, strict=True) if copied in unknown}
    return graph, set(graph.tensors)


def _failing(reason: str) -> Evaluator:
    """Stands for a subgraph that cannot run, which is no fault until it is called."""

    def fail(*inputs: Any) -> NoReturn:
        raise PreparationError(reason)

    return fail


def _require_same(role: str, tensors: Sequence[Tensor], wanted: Sequence[TensorType]) -> None:
    found, expected = (", ".join(type.name for type in types) for types in ([x.type for x in tensors], wanted))
    require(found == expected, f"{role} ({found}), not ({expected})")
