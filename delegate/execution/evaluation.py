"""The function that runs a node on NumPy, with the guards that the node needs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from delegate.errors import UnsupportedError
from delegate.graph import Array, Evaluator, Node, Tensor
from delegate.ops import Opaque
from delegate.ops.core.applying import (
    NodeEvaluator,
    describe,
    errors_attributed_to,
    output_shapes,
    require_arity,
    typed,
)
from delegate.ops.core.base import Context, Contextual, DataDependentShape
from delegate.ops.core.strings import as_strings
from delegate.ops.movement.rearranging import Rearranging

CustomFunction: TypeAlias = Callable[..., Any]
"""Takes an array for each input and the keyword `options`, which is bytes. Returns an array or a sequence of them."""


def node_evaluator(
    node: Node, checked: bool, context: Context | None = None, custom: Mapping[str, CustomFunction] | None = None
) -> NodeEvaluator:
    """`checked` says that the shape rule has accepted the shapes that the node will get."""
    if isinstance(node.op, Opaque) and custom:
        return typed(_isolated(custom[node.op.name], node.op.custom_options), node)
    try:
        with errors_attributed_to(node):
            require_arity(node.op, node.inputs)
            prepared = (
                node.op.prepare_in(node, context)
                if context and isinstance(node.op, Contextual)
                else node.op.prepare(node)
            )
    except UnsupportedError as error:
        raise UnsupportedError(f"{describe(node)}: {error}") from error
    evaluate = typed(prepared, node)
    if any(tensor.is_variable for tensor in node.operands):
        evaluate = _copying_results(evaluate)
    # A rearranging op's evaluation is its shape rule.
    return evaluate if checked or isinstance(node.op, Rearranging) else _checking_shapes(evaluate, node)


def _copying_results(evaluate: NodeEvaluator) -> NodeEvaluator:
    """A result may be a view of a variable, which later nodes overwrite."""
    return lambda *inputs: [result.copy() for result in evaluate(*inputs)]


def _checking_shapes(evaluate: NodeEvaluator, node: Node) -> NodeEvaluator:
    """Apply the shape rule to whatever is new in the operands, or NumPy would broadcast some mistakes away."""
    varying = [position for position, x in enumerate(node.inputs) if x is not None and not x.is_constant]
    static = [position for position in varying if position in node.op.static_inputs]
    accepted = None

    def run(*inputs: Any) -> list[Array]:
        nonlocal accepted
        present = [inputs[position].shape for position in varying], [inputs[position].tobytes() for position in static]
        if present != accepted:
            operands = [_as_given(tensor, value) for tensor, value in zip(node.inputs, inputs, strict=True)]
            with contextlib.suppress(DataDependentShape):
                output_shapes(node.op, operands)
            accepted = present
        return evaluate(*inputs)

    return run


def _as_given(tensor: Tensor | None, value: Array) -> Tensor | None:
    if tensor is None or tensor.is_constant:
        return tensor
    return dataclasses.replace(tensor, shape=value.shape, data=value)


def _isolated(function: CustomFunction, options: bytes) -> Evaluator:
    """The user's function can neither change our arrays nor keep a hold on its results."""

    def run(*inputs: Array | None) -> list[Array]:
        returned = function(*(None if x is None else read_only(x) for x in inputs), options=options)
        results = returned if isinstance(returned, list | tuple) else [] if returned is None else [returned]
        return [as_strings(array) if array.dtype.kind in "OSU" else array for array in map(np.array, results)]

    return run


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
