"""The shapes of all a graph's tensors as a function of its inputs', which is far quicker than inferring them again."""

from __future__ import annotations

from collections.abc import Sequence

from delegate.graph import Graph, Shape
from delegate.graph.validation import MAX_LIVE_BYTES
from delegate.passes.opening import OpenAxes, opened
from delegate.passes.shape_inference import infer_shapes


class ShapeFunction:
    """Raises UnsupportedError or PreparationError if the shape rules need to know the sizes on these axes."""

    def __init__(self, graph: Graph, subgraphs: Sequence[Graph], example: Sequence[Shape], axes: OpenAxes) -> None:
        def infer(copy: Graph) -> Graph:
            unknown = infer_shapes(copy, subgraphs)
            self.unknown = {slot for slot, tensor in enumerate(copy.tensors) if tensor in unknown}
            return copy

        inferred, scope = opened(graph, example, axes, infer)
        pairs = enumerate(zip(graph.tensors, inferred.tensors, strict=True))
        shapes = {
            slot: twin.shape for slot, (tensor, twin) in pairs if not tensor.is_constant and slot not in self.unknown
        }
        computed = (inferred.tensors[slot] for slot in shapes)
        # Shapes that come near the limit are left to ordinary inference, which says whether they pass it.
        scope.assume(MAX_LIVE_BYTES - sum(tensor.size * tensor.type.computed_dtype.itemsize for tensor in computed))
        numbers = {shape: number for number, shape in enumerate(dict.fromkeys(shapes.values()))}
        self._numbers, self._ranks = {slot: numbers[shape] for slot, shape in shapes.items()}, list(map(len, numbers))
        self._formulas = scope.formulas(size for shape in numbers for size in shape)

    def at(self, input_shapes: Sequence[Shape]) -> dict[int, Shape] | None:
        """By tensor index, for all but the constants and the `unknown`. None if the inputs fail a guard."""
        if (results := self._formulas.at(input_shapes)) is None:
            return None
        sizes = iter(results.tolist())
        distinct = [tuple([next(sizes) for _ in range(rank)]) for rank in self._ranks]
        return {slot: distinct[number] for slot, number in self._numbers.items()}
