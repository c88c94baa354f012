"""Folding constant factors and offsets into the float weights beside them. The only pass that changes rounding."""

from __future__ import annotations

import dataclasses

import numpy as np

from delegate.graph import Array, Editor, Node, Tensor, TensorType, post_order
from delegate.ops import Activation
from delegate.ops.weighted import Activated
from delegate.passes.matching import is_plain_constant, matches, sole_source, values

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_AFFINE = ("ADD", "SUB", "MUL")


def fold_scale_and_shift(editor: Editor) -> None:
    """Fold a MUL, ADD or SUB by one constant for each channel into the layer before it, and a MUL into the one after.

    Nodes that lead to an integer or a truth value are left alone, since the last bit of a float can tip those.
    """
    nodes = editor.nodes
    discrete = (node for node in nodes if any(x.type.dtype.kind != "f" for x in node.outputs))
    fixed = set(post_order(nodes, discrete))
    for node in matches(editor, *_AFFINE, *_LAYERS):
        if node not in fixed:
            (_fold_backwards if node.op.name in _AFFINE else _take_factor)(editor, node)


def _fold_backwards(editor: Editor, node: Node) -> None:
    if (found := _affine(node)) is None:
        return
    x, scale, shift = found
    layer = sole_source(editor, x, *_LAYERS)
    if layer is None or not _has_float_constants(layer) or _activation(layer) is not Activation.NONE:
        return
    assert isinstance(layer.op, Activated)
    image, weights, *bias = layer.operands
    along = [-1 if axis == layer.op.channel_axis else 1 for axis in range(weights.rank)]
    new_weights = _scaled(weights, scale.reshape(along))
    if new_weights is None:
        return
    new_bias = (values(bias[0]).ravel() if bias else np.zeros(x.shape[-1], np.float32)) * scale + shift
    if np.isfinite(new_bias).all():
        op = dataclasses.replace(layer.op, fused_activation_function=_activation(node))
        editor.replace(node, op, [image, new_weights, Tensor.of(new_bias, f"{weights.name}/bias")])
        editor.remove(layer, heir=node)


def _take_factor(editor: Editor, layer: Node) -> None:
    node = sole_source(editor, layer.operands[0], "MUL")
    if node is None or _activation(node) is not Activation.NONE or (found := _affine(node)) is None:
        return
    (x, scale, _), weights = found, layer.operands[1]
    if _has_float_constants(layer) and scale.size in (1, weights.shape[-1]) and (scaled := _scaled(weights, scale)):
        editor.replace(layer, layer.op, [x, scaled, *layer.inputs[2:]])
        editor.remove(node, heir=layer)


def _affine(node: Node) -> tuple[Tensor, Array, Array] | None:
    """(x, scale, shift), if before its activation the node is `x * scale + shift` with vectors along the last axis."""
    is_swapped = node.operands[0].is_constant
    x, constant = node.operands[::-1] if is_swapped else node.operands
    if not _is_float_constant(constant) or x.shape != node.outputs[0].shape or x.type is not TensorType.FLOAT32:
        return None
    if any(size != 1 for size in constant.shape[:-1]):
        return None
    vector, one = values(constant).ravel(), np.ones(1, np.float32)
    if node.op.name == "SUB":
        return (x, -one, vector) if is_swapped else (x, one, -vector)
    return (x, one, vector) if node.op.name == "ADD" else (x, vector, 0 * one)


def _scaled(weights: Tensor, scale: Array) -> Tensor | None:
    """None if a product leaves the range in which float32 has its full precision."""
    if (scale == 1).all():
        return weights
    try:
        with np.errstate(all="raise"):
            data = values(weights) * scale
    except FloatingPointError:
        return None
    return Tensor.of(data, f"{weights.name}/scaled") if np.isfinite(scale).all() else None


def _activation(node: Node) -> Activation:
    return Activation(vars(node.op)["fused_activation_function"])


def _has_float_constants(layer: Node) -> bool:
    return all(map(_is_float_constant, layer.operands[1:]))


def _is_float_constant(tensor: Tensor) -> bool:
    return is_plain_constant(tensor) and tensor.type is TensorType.FLOAT32
