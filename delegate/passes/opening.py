"""Giving a graph open sizes."""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TypeAlias

from delegate.errors import PreparationError, UnsupportedError
from delegate.graph import Graph, Shape
from delegate.passes.inlining import inline_control_flow
from delegate.passes.shape_inference import infer_shapes
from delegate.sizes import Scope, is_open

OpenAxes: TypeAlias = Collection[tuple[int, int]]
"""Pairs of an input's position and one of its axes."""
_USUAL_SIDES, _USUAL_LENGTHS = (256, 224, 64), (256, 4096, 16000, 64, 16)
"""Of pictures, and of text, spectra and sound. The first that a model takes is used."""


def opened(
    graph: Graph, example: Sequence[Shape], axes: OpenAxes, infer: Callable[[Graph], Graph], needed: OpenAxes = ()
) -> tuple[Graph, Scope]:
    """What `infer` makes of a copy whose inputs have open sizes on these axes, and the scope of those.

    Shape rules find that some sizes must be equal, as those of a skip connection and of the layer that it joins.
    Shapes are then inferred again, until equal sizes have one formula throughout. Raises UnsupportedError if that
    leaves one of the `needed` axes with only one length.
    """
    if any(example[place][axis] < 1 for place, axis in axes):
        raise UnsupportedError("an input is empty")
    scope = Scope(example, axes)
    while True:
        copy, known = graph.copy(), scope.equalities
        with scope.inferring():
            for tensor, shape in zip(copy.inputs, scope.input_shapes(), strict=True):
                tensor.shape = shape
            copy = infer(copy)
        if scope.equalities == known:
            break
    if not all(size > 0 for tensor in copy.tensors for size in tensor.shape if not isinstance(size, int)):
        raise UnsupportedError("a tensor whose size varies is empty")
    if not all(is_open([copy.inputs[place].shape[axis]]) for place, axis in needed):
        raise UnsupportedError("its shape rules allow only one length on an axis that varies")
    return copy, scope


def open_graph(
    graph: Graph, subgraphs: Sequence[Graph], example: Sequence[Shape], axes: OpenAxes, needed: OpenAxes
) -> Graph:
    """A partition with open sizes, as `opened` gives it, and with no control flow."""
    require_stateless(graph)
    # A plan that keeps an axis at 1 is still of use if other axes are open.
    needed = longer_than_one(needed, example) or needed
    return opened(graph, example, axes, functools.partial(inline_control_flow, subgraphs=subgraphs), needed)[0]


def require_stateless(graph: Graph) -> None:
    if any(tensor.is_state for tensor in graph.tensors):
        raise UnsupportedError("it has state, or a recurrent layer")


def likely_shapes(graph: Graph, axes: OpenAxes, subgraphs: Sequence[Graph] = ()) -> list[Shape]:
    """Input shapes that its nodes take, with these axes at least as long as users usually make them. Batches stay."""
    lengths = _without_batches(graph, axes)
    is_picture = any(count > 1 for count in Counter(place for place, _ in lengths).values())
    for usual in (_USUAL_SIDES if is_picture else _USUAL_LENGTHS) if lengths else ():
        trial = graph.copy()
        for place, tensor in enumerate(trial.inputs):
            tensor.shape = tuple(
                max(x, usual) if (place, axis) in lengths else x for axis, x in enumerate(tensor.shape)
            )
        with contextlib.suppress(PreparationError):
            infer_shapes(trial, subgraphs)
            return [tensor.shape for tensor in trial.inputs]
    return [tensor.shape for tensor in graph.inputs]


def placeholder_axes(graph: Graph) -> set[tuple[int, int]]:
    """Those but a batch on which the file has 1 for lack of a size."""
    lengths = _without_batches(graph, marked_axes(graph))
    return {(place, axis) for place, axis in lengths if graph.inputs[place].shape[axis] == 1}


def _without_batches(graph: Graph, axes: OpenAxes) -> set[tuple[int, int]]:
    return {(place, axis) for place, axis in axes if axis or graph.inputs[place].rank == 1}


def longer_than_one(axes: OpenAxes, shapes: Sequence[Shape]) -> set[tuple[int, int]]:
    """An axis of 1 may be broadcast, and must then stay so. An input of another rank may lack the axis."""
    return {(place, axis) for place, axis in axes if axis < len(shapes[place]) and shapes[place][axis] > 1}


def varying_axes(seen: Sequence[Sequence[Shape]]) -> set[tuple[int, int]]:
    """Those on which these input shapes differ from the last."""
    return {
        (place, axis)
        for shapes in seen
        for place, (shape, latest) in enumerate(zip(shapes, seen[-1], strict=True))
        for axis, size in enumerate(latest)
        if len(shape) == len(latest) and shape[axis] != size
    }


def marked_axes(graph: Graph) -> set[tuple[int, int]]:
    """Those that the file says may vary."""
    signatures = (x.shape_signature if len(x.shape_signature or ()) == x.rank else None for x in graph.inputs)
    return {
        (place, axis) for place, sizes in enumerate(signatures) for axis, size in enumerate(sizes or ()) if size < 0
    }
