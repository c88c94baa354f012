"""Everything that running one entry subgraph at one set of input shapes needs."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from delegate.delegation.runtime_context import RuntimeContext
from delegate.errors import PreparationError
from delegate.execution.evaluation import CustomFunction, node_evaluator
from delegate.execution.executor import Executor
from delegate.flatbuffer.operators import CUSTOM
from delegate.graph import Evaluator, Graph, Node, Shape, Tensor, TensorType
from delegate.graph.validation import require_room, require_within_limits
from delegate.ops import Opaque
from delegate.ops.control.resources import fold_handles
from delegate.ops.core.applying import NodeEvaluator
from delegate.ops.core.base import require
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.strings import decode_strings
from delegate.passes.constant_folding import fold_constants
from delegate.passes.shape_inference import guess_shapes, infer_shapes

if TYPE_CHECKING:
    from delegate.delegation.report_builder import SubgraphRecord
    from delegate.delegation.session import DelegateSession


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


class Allocation:
    """The executors of a subgraph and of those that it calls. `shapes` replace stored ones, by tensor index."""

    def __init__(self, setup: Setup, index: int, shapes: Mapping[int, Shape]) -> None:
        self._setup = setup
        self.resources = setup.resources
        self.executors: dict[int, Executor] = {}
        self._records: list[SubgraphRecord] = []
        graph = _working_copy(setup.subgraphs[index], shapes)
        unknown = infer_shapes(graph, setup.subgraphs)
        guess_shapes(graph, unknown)
        require_room(graph, unknown)
        origin = (setup.origin, index, *sorted(shapes.items())) if setup.origin and not setup.preserve else None
        self.entry = self._add(index, graph, unknown, entry=True, origin=origin)

    def subgraph(self, index: int, operands: Sequence[Tensor], results: Sequence[TensorType]) -> Evaluator:
        stored = self._setup.subgraphs[index]
        _require_same(f"subgraph {index} takes", stored.inputs, [tensor.type for tensor in operands])
        _require_same(f"subgraph {index} gives", stored.outputs, results)
        if index not in self.executors:
            slots = stored.tensor_indices()
            shapes = {slots[own]: given.shape for own, given in zip(stored.inputs, operands, strict=True)}
            graph, unknown = _with_expected_shapes(self._setup.subgraphs, index, shapes)
            try:
                require_room(graph, unknown)
            except PreparationError as error:
                return _failing(f"subgraph {index}: {error}")
            self._add(index, graph, unknown, entry=False)
        return self.executors[index].call

    def activate(self) -> None:
        """Start afresh, as the allocation that the delegate's report describes."""
        self.reset_variables()
        for record in self._records:
            record.activate()

    def reset_variables(self) -> None:
        for executor in self.executors.values():
            executor.reset_variables()

    def _add(self, index: int, graph: Graph, unknown: set[Tensor], entry: bool, origin: Hashable = None) -> Executor:
        setup = self._setup
        # A partition keeps none of the tensors of the subgraphs that it takes in.
        callees = () if setup.preserve else setup.subgraphs
        context = RuntimeContext(callees, setup.resources, unknown if entry else set(graph.tensors), origin)
        claim = (
            setup.delegate_session.claim(graph, index, setup.clustering, context) if setup.delegate_session else None
        )
        self._records += [claim.record] if claim else []
        self.executors[index] = Executor(
            graph, unknown, claim, self._prepare, entry=entry, preserve=setup.preserve, lazy=setup.lazy
        )
        return self.executors[index]

    def _prepare(self, node: Node, checked: bool) -> NodeEvaluator:
        return node_evaluator(node, checked, self, self._setup.custom_ops)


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


def _with_expected_shapes(subgraphs: list[Graph], index: int, shapes: Mapping[int, Shape]) -> tuple[Graph, set[Tensor]]:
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
