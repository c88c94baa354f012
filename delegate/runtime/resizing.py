"""An entry subgraph whose input sizes vary. It is partitioned once, so a new size costs little."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Hashable, Mapping, Sequence

from delegate.cache import key_of
from delegate.delegation.runtime_context import RuntimeContext
from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Graph, Shape, Tensor
from delegate.graph.validation import require_room, require_within_limits
from delegate.ops.control.subgraphs import Branching, While
from delegate.passes.inlining import expansion
from delegate.passes.opening import (
    OpenAxes,
    likely_shapes,
    longer_than_one,
    marked_axes,
    opened,
    placeholder_axes,
    varying_axes,
)
from delegate.passes.shape_function import ShapeFunction
from delegate.passes.shape_inference import infer_shapes
from delegate.runtime.allocation import Allocation, Setup, Wiring, with_expected_shapes

_MOST_FUNCTIONS = 4
_Shapes = list[Shape]


class Resizing:
    """Makes one subgraph's allocations. The first size is taken for the only one, until a second comes."""

    def __init__(self, setup: Setup, index: int) -> None:
        self._setup, self._index, self._stored = setup, index, setup.subgraphs[index]
        slots = self._stored.tensor_indices()
        self._inputs = [slots[tensor] for tensor in self._stored.inputs]
        self._seen: list[_Shapes] = []
        self._varying: _Varying | None = None

    def key(self, resized: Mapping[int, Shape]) -> Hashable:
        """An allocation at the placeholder sizes has compiled nothing, so an open plan takes its place."""
        return frozenset(resized.items()), bool(not resized and self._varying and placeholder_axes(self._stored))

    def allocation(self, resized: Mapping[int, Shape]) -> Allocation:
        """`resized` has the shapes that differ from the stored ones, by tensor index."""
        setup, session = self._setup, self._setup.delegate_session
        device = session.device if session and session.options.opens_sizes and not setup.preserve else None
        if not device or not resized.keys() <= set(self._inputs) or not (resized or self._varying):
            return Allocation.fixed(setup, self._index, resized)
        shapes = [resized.get(slot, self._stored.tensors[slot].shape) for slot in self._inputs]
        if self._varying is None:
            # The key need not be unique: a wrong record only makes a model start on an open plan.
            ops, tensors = [x.op.name for x in self._stored.nodes], [(x.name, x.shape) for x in self._stored.tensors]
            key = key_of("varying", ops, tensors)
            if recorded := device.cache.get(key):
                self._seen = [list(map(tuple, each)) for each in json.loads(bytes(recorded))]
            elif not self._seen or not varying_axes([self._seen[0], shapes]):
                allocation = Allocation.fixed(setup, self._index, resized)
                self._seen = [shapes]
                return allocation
            self._seen = seen = self._seen if recorded else [self._seen[0], shapes]
            self._varying = _Varying(setup, self._index, self._inputs, seen)
            # A later program may keep to one size, and must then get its loops unrolled.
            if not recorded and (self._varying.keeps_loops_unrolled or device.compiles_ahead):
                device.cache.put(key, json.dumps(seen).encode())
        return self._varying.allocation(shapes)


class _Varying:
    """`seen` has two sets of input shapes, of which the graph is known to take the first."""

    def __init__(self, setup: Setup, index: int, inputs: Sequence[int], seen: Sequence[_Shapes]) -> None:
        self._subgraphs, self._inputs, self._seen = setup.subgraphs, inputs, list(seen)
        self._graph, unknown = with_expected_shapes(setup.subgraphs, index, dict(zip(inputs, seen[0], strict=True)))
        self._functions: list[ShapeFunction | None] = []
        graph, axes = self._graph, self._axes()
        self.keeps_loops_unrolled = _unrolls_at_any_size(graph, setup.subgraphs, seen[0], axes)
        guessed = unknown if self.keeps_loops_unrolled else set(graph.tensors)
        likely = likely_shapes(graph, axes, setup.subgraphs)
        context = RuntimeContext(setup.subgraphs, setup.resources, guessed, likely_shapes=likely, sizes_vary=True)
        self._wiring = Wiring(setup)
        self._claim = self._wiring.claim(index, graph, unknown, context)
        # Each runner is made now, and so counts the first shapes among those that it has seen.
        self._wiring.entry(graph, unknown, self._claim, is_lazy=True)

    def allocation(self, shapes: _Shapes) -> Allocation:
        known, tensors = self._by_function(shapes) or self._by_inference(shapes), self._graph.tensors
        for slot, shape in known.items():
            tensors[slot].shape = shape
        unknown = {tensor for slot, tensor in enumerate(tensors) if slot not in known and not tensor.is_constant}
        return Allocation(self._wiring, self._wiring.entry(self._graph, unknown, self._claim))

    def _axes(self) -> OpenAxes:
        return varying_axes(self._seen) | longer_than_one(marked_axes(self._graph), self._seen[-1])

    def _by_function(self, shapes: _Shapes) -> dict[int, Shape] | None:
        return next(filter(None, (function.at(shapes) for function in self._functions if function)), None)

    def _by_inference(self, shapes: _Shapes) -> dict[int, Shape]:
        """Raises PreparationError if the graph cannot take these shapes."""
        trial = self._graph.copy()
        for tensor, shape in zip(trial.inputs, shapes, strict=True):
            tensor.shape = _within_limits(tensor, shape)
        unknown = infer_shapes(trial, self._subgraphs)
        require_room(trial, unknown)
        if len(self._functions) < _MOST_FUNCTIONS and None not in self._functions:
            self._seen.append(shapes)
            self._functions.append(None)
            with contextlib.suppress(UnsupportedError, PreparationError):
                self._functions[-1] = ShapeFunction(self._graph, self._subgraphs, shapes, self._axes())
        return {slot: tensor.shape for slot, tensor in enumerate(trial.tensors) if tensor not in unknown}


def _within_limits(tensor: Tensor, shape: Shape) -> Shape:
    try:
        require_within_limits(shape)
    except ValueError as error:
        raise PreparationError(f"tensor {tensor.name!r}: {error}") from error
    return shape


def _unrolls_at_any_size(graph: Graph, subgraphs: Sequence[Graph], example: _Shapes, axes: OpenAxes) -> bool:
    """False if a loop or a branch follows the sizes. It then stays with the interpreter, and its body has one plan."""

    def unroll(copy: Graph) -> Graph:
        infer_shapes(copy, subgraphs)
        for node in copy.nodes:
            if isinstance(node.op, While | Branching):
                expansion(node, subgraphs)
        return copy

    try:
        if any(isinstance(node.op, While | Branching) for node in graph.nodes):
            opened(graph, example, axes, unroll)
    except (UnsupportedError, PreparationError):
        return False
    return True
