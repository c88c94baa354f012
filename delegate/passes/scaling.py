"""Folding a constant into the float layer before it, where that changes no bit of the result.

Scaled weights, or a sum of two biases, round otherwise than the nodes that they replace, and a later FLOOR, comparison
or cast magnifies the difference. Nor would they save time: the compiler fuses those nodes into the layer's epilogue.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from delegate.graph import Array, Editor, Node, Tensor, TensorType
from delegate.ops import Activation
from delegate.ops.core.weighted import Activated
from delegate.passes.matching import is_plain_constant, matches, sole_source, values
from delegate.sizes import is_open

_LARGEST_SHIFT = 2.0**102
"""A layer turns an infinite sum into the greatest float. Adding up to this much leaves that float as it is."""


def fold_scale_and_shift(editor: Editor) -> None:
    """Make an ADD or SUB of one constant for each channel the bias of the layer before it, if that has none."""
    for node in matches(editor, "ADD", "SUB"):
        is_swapped = node.op.name == "ADD" and node.operands[0].is_constant
        x, constant = node.operands[::-1] if is_swapped else node.operands
        layer = sole_source(editor, x, "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
        if (
            layer
            and not is_open(x.shape[-1:])
            and _is_bare_product(layer)
            and x.shape == node.outputs[0].shape
            and _is_shift(constant)
        ):
            assert isinstance(layer.op, Activated)
            shift: Array = np.resize(values(constant), x.shape[-1])
            bias = Tensor.of(-shift if node.op.name == "SUB" else shift, f"{constant.name}/bias")
            op = dataclasses.replace(layer.op, fused_activation_function=vars(node.op)["fused_activation_function"])
            editor.replace(node, op, [*layer.operands[:2], bias])
            editor.remove(layer, heir=node)


def _is_bare_product(layer: Node) -> bool:
    """Whether it is a float layer that neither adds a bias nor applies an activation."""
    assert isinstance(layer.op, Activated)
    _, weights, *bias = layer.operands
    adds_nothing = all(_is_float_constant(x) and not values(x).any() for x in bias)
    return weights.type is TensorType.FLOAT32 and adds_nothing and layer.op.activation is Activation.NONE


def _is_shift(tensor: Tensor) -> bool:
    """Adding zero can change the sign of a zero, and a bias of zeros is not added at all."""
    if not _is_float_constant(tensor) or any(size != 1 for size in tensor.shape[:-1]):
        return False
    return bool(values(tensor).any() and (np.abs(values(tensor)) <= _LARGEST_SHIFT).all())


def _is_float_constant(tensor: Tensor) -> bool:
    return is_plain_constant(tensor) and tensor.type is TensorType.FLOAT32
