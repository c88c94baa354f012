"""The pass that gives a convolution back the dilation which converters express by shuffling the batch."""

from __future__ import annotations

import dataclasses

import numpy as np

from delegate.graph import Editor, Node, tensor_like
from delegate.ops import Padding
from delegate.ops.core.primitives import padded_shape
from delegate.ops.movement.padding import Pad
from delegate.ops.nn.convolution import Convolution
from delegate.passes.fold_padding import CONVOLUTIONS, ExplicitPadding
from delegate.passes.matching import integer_constant, is_dynamic_range, keeps_encoding, matches, sole_source, values
from delegate.sizes import always_at_least


def recover_dilation(editor: Editor) -> None:
    """Turn SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND into a PAD and a dilated convolution."""
    for last in matches(editor, "BATCH_TO_SPACE_ND"):
        middle = sole_source(editor, last.operands[0], *CONVOLUTIONS)
        first = middle and sole_source(editor, middle.operands[0], "SPACE_TO_BATCH_ND")
        if not (first and middle and _is_plain(middle) and keeps_encoding(first) and keeps_encoding(last)):
            continue
        (image, block, paddings), (_, other_block, crops) = first.operands, last.operands
        if block.size != 2 or not np.array_equal(values(block), values(other_block)):
            continue
        pad_widths = np.array([(0, 0), *np.subtract(values(paddings), values(crops), dtype=object), (0, 0)], object)
        if not all(always_at_least(width, 0) for width in pad_widths.flat):
            continue
        padded = tensor_like(first.outputs[0], shape=padded_shape(image.shape, pad_widths.tolist()))
        editor.add(Pad(), [image, integer_constant(pad_widths)], [padded])
        dilations = dict(zip(("dilation_h_factor", "dilation_w_factor"), values(block).tolist(), strict=True))
        editor.replace(last, dataclasses.replace(middle.op, **dilations), [padded, *middle.inputs[1:]])
        editor.remove(middle, heir=last)
        editor.remove(first, heir=last)


def _is_plain(node: Node) -> bool:
    op = node.op
    assert isinstance(op, Convolution)
    is_dense = op.padding is Padding.VALID and op.strides == op.dilations == (1, 1)
    return is_dense and not isinstance(op, ExplicitPadding) and not is_dynamic_range(node)
