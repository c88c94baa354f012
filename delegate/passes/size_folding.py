"""Folding the arithmetic on shapes when they hold open sizes. The results are constants whose values are `Size`s."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from delegate.graph import Array, Node, Tensor, TensorType
from delegate.ops import Activation
from delegate.ops.core.applying import errors_attributed_to
from delegate.ops.core.moving import Moving
from delegate.ops.movement.shapes import BroadcastArgs, ShapeOf
from delegate.sizes import is_open, maximum, minimum

_INTEGERS = (TensorType.INT32, TensorType.INT64)
_MOST_VALUES = 256
"""More than any shape, or any table of paddings, has."""


def _truncated_quotient(x: int, y: int) -> int:
    return x // y if (x >= 0) == (y > 0) else -(-x // y)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "ADD": operator.add,
    "SUB": operator.sub,
    "MUL": operator.mul,
    "DIV": _truncated_quotient,
    "FLOOR_DIV": operator.floordiv,
    "FLOOR_MOD": operator.mod,
    "MAXIMUM": maximum,
    "MINIMUM": minimum,
    "NEG": operator.neg,
    "CAST": lambda size: size,
}
_ARITHMETIC |= {"Flex" + name.title().replace("_", ""): function for name, function in _ARITHMETIC.items()}
_ARITHMETIC["FlexAddV2"] = operator.add
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["SUM", "FlexSum"], operator.add),
    **dict.fromkeys(["REDUCE_PROD", "FlexProd"], operator.mul),
    **dict.fromkeys(["REDUCE_MAX", "FlexMax"], maximum),
    **dict.fromkeys(["REDUCE_MIN", "FlexMin"], minimum),
}


def holds_sizes(tensor: Tensor) -> bool:
    """Whether it is a constant that has open sizes among its values."""
    return tensor.type in _INTEGERS and tensor.data is not None and tensor.data.dtype.hasobject


def involves_open_sizes(node: Node) -> bool:
    return any(is_open(tensor.shape) or holds_sizes(tensor) for tensor in (*node.operands, *node.outputs))


def fold_sizes(node: Node) -> None:
    """For a node that reads only constants or shapes. Unless it is arithmetic on sizes, it is left to the device."""
    is_small = all(not is_open(x.shape) and x.size <= _MOST_VALUES and x.type in _INTEGERS for x in node.outputs)
    if not is_small or getattr(node.op, "fused_activation_function", Activation.NONE) is not Activation.NONE:
        return
    with errors_attributed_to(node):
        results = _evaluate(node)
    for tensor, result in zip(node.outputs, results, strict=False):
        values = np.array(result, object).reshape(tensor.shape)
        tensor.data = values if is_open(values.flat) else values.astype(tensor.type.dtype)


def _evaluate(node: Node) -> list[Any]:
    op, inputs = node.op, [tensor.data for tensor in node.operands]
    if isinstance(op, ShapeOf):
        return [node.operands[0].shape]
    if op.name == "RANK":
        return [node.operands[0].rank]
    if op.name == "FlexSize":
        return [node.operands[0].size]
    if any(tensor.type not in _INTEGERS or tensor.quantization for tensor in node.operands):
        return []
    if isinstance(op, BroadcastArgs):
        return [op.broadcast(*inputs)]
    if op.name in _ARITHMETIC:
        return [np.frompyfunc(_ARITHMETIC[op.name], len(inputs), 1)(*map(_as_objects, inputs))]
    if op.name in _REDUCTIONS and node.outputs[0].size == 1 and node.operands[0].size:
        return [functools.reduce(_REDUCTIONS[op.name], _as_objects(inputs[0]).flat)]
    if isinstance(op, Moving) and not any(holds_sizes(node.operands[position]) for position in op.index_inputs):
        result = op.prepare(node)(*inputs)
        return result if isinstance(result, list) else [result]
    return []


def _as_objects(values: Array | None) -> Array:
    return np.asarray(values).astype(object)
