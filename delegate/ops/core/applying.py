"""Applying an op's shape rule and evaluation to a node, with errors that say what is wrong."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from delegate.errors import PreparationError, UnknownSizeError, UnsupportedError
from delegate.graph import Array, Evaluator, Node, Op, Shape, Tensor
from delegate.graph.validation import require_within_limits
from delegate.ops.core.base import Contextual, DataDependentShape, Opaque, SubgraphShapes, require
from delegate.ops.movement.rearranging import Rearranging

NodeEvaluator: TypeAlias = Callable[..., list[Array]]


def describe(node: Node) -> str:
    return f"{node.op.name} (writing {node.outputs[0].name!r})" if node.outputs else node.op.name


@contextlib.contextmanager
def errors_attributed_to(node: Node) -> Iterator[None]:
    """Turn an exception from an op, or from NumPy within it, into a PreparationError that names the node."""
    try:
        yield
    except UnknownSizeError:
        raise UnsupportedError(f"{node.op.name} needs to know a size that varies") from None
    except RuntimeError:
        raise
    except (ValueError, IndexError, MemoryError) as error:
        raise PreparationError(f"{describe(node)}: {error}") from error
    except Exception as error:  # A model can hold operands that no op has thought of.
        raise PreparationError(f"{describe(node)}: {type(error).__name__}: {error}") from error


def output_shapes(op: Op, inputs: Sequence[Tensor | None]) -> list[Shape]:
    """Apply the shape rule. The static inputs must have `data`."""
    require_arity(op, inputs)
    static = op.static_inputs
    result = op.shape(*(x.data if x is not None and position in static else x for position, x in enumerate(inputs)))
    shapes = result if isinstance(result, list) else [result]
    for shape in shapes:
        require_within_limits(shape)
    return shapes


def infer_outputs(node: Node, through: SubgraphShapes) -> bool:
    """Give the outputs their shapes, if the op can tell them. `through` gives those of the subgraphs it calls."""
    if isinstance(node.op, Opaque):
        return False
    with errors_attributed_to(node):
        shapes: list[Shape] | None
        try:
            shapes = output_shapes(node.op, node.inputs)
        except DataDependentShape:
            shapes = node.op.shapes_in(node, through) if isinstance(node.op, Contextual) else None
        if shapes is None:
            return False
        require(len(shapes) == len(node.outputs), f"it has {len(node.outputs)} outputs, not {len(shapes)}")
    for tensor, shape in zip(node.outputs, shapes, strict=True):
        tensor.shape = shape
    return True


def evaluator(node: Node) -> NodeEvaluator:
    """The node's evaluation, returning a list of arrays of the declared types.

    Call it under `np.errstate(all="ignore")`: overflow and NaN are ordinary results in a model.
    """
    with errors_attributed_to(node):
        require_arity(node.op, node.inputs)
        return typed(node.op.prepare(node), node)


def typed(evaluate: Evaluator, node: Node) -> NodeEvaluator:
    """Make an evaluation of the node return a list of arrays of the declared types."""
    dtypes = [tensor.type.computed_dtype for tensor in node.outputs]

    def run(*inputs: Any) -> list[Array]:
        result = evaluate(*inputs)
        parts = result if isinstance(result, list) else [result]
        if len(parts) != len(dtypes):
            raise ValueError(f"it gives {len(parts)} results, but the node has {len(dtypes)} outputs")
        return list(map(np.asarray, parts, dtypes))

    return run


def require_arity(op: Op, inputs: Sequence[Tensor | None]) -> None:
    least, most, rest_is_optional = _arity(type(op).evaluate if isinstance(op, Rearranging) else type(op).shape)
    require(least <= len(inputs) and (most is None or len(inputs) <= most), f"it cannot take {len(inputs)} inputs")
    require(None not in inputs[: least if rest_is_optional else None], "an input that it needs is omitted")


@functools.cache
def _arity(function: Callable[..., Any]) -> tuple[int, int | None, bool]:
    """The least and the most inputs, and whether the rest may be omitted, read off the function that names them."""
    parameters = list(inspect.signature(function).parameters.values())[1:]
    named = [parameter for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    least = sum(parameter.default is parameter.empty for parameter in named)
    if len(named) == len(parameters):
        return least, len(named), True
    return least, None, str(parameters[-1].annotation).endswith("| None")
