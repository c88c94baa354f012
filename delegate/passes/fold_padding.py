"""The pass that gives convolutions and pools the padding that a PAD did for them, and the ops that result."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from delegate.graph import Editor, Node, Quantization, Shape, Tensor
from delegate.ops import Activation, Padding
from delegate.ops.core.windows import Slide
from delegate.ops.nn.convolution import Conv2D, Convolution, DepthwiseConv2D
from delegate.ops.nn.pooling import LOWEST_FLOAT, MaxPool2D, Pool
from delegate.passes.matching import is_dynamic_range, keeps_encoding, matches, sole_source, values
from delegate.sizes import always_at_least, is_zero

CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_Window: TypeAlias = Convolution | Pool


@dataclass(frozen=True)
class ExplicitPadding:
    """A window op that pads by `pad_widths` before its own padding. It runs, but cannot be saved."""

    pad_widths: tuple[tuple[int, int], ...] = ()
    """Before and after the rows, and before and after the columns."""

    def slides(self, image: Shape, *weights: Shape) -> list[Slide]:
        sizes = image[1:-1]
        padded = (
            image[0],
            *(size + sum(widths) for size, widths in zip(sizes, self.pad_widths, strict=True)),
            image[-1],
        )
        slides = zip(super().slides(padded, *weights), sizes, self.pad_widths, strict=True)  # type: ignore[misc]
        return [
            dataclasses.replace(slide, size=size, before=slide.before + before) for slide, size, (before, _) in slides
        ]


@dataclass(frozen=True)
class PaddedConv2D(ExplicitPadding, Conv2D): ...


@dataclass(frozen=True)
class PaddedDepthwiseConv2D(ExplicitPadding, DepthwiseConv2D): ...


@dataclass(frozen=True)
class PaddedMaxPool2D(ExplicitPadding, MaxPool2D): ...  # type: ignore[misc]


_PADDED: dict[type, type] = {
    Conv2D: PaddedConv2D,
    DepthwiseConv2D: PaddedDepthwiseConv2D,
    MaxPool2D: PaddedMaxPool2D,
}


def fold_padding(editor: Editor) -> None:
    """Fold a PAD into the convolution or maximum pool after it: as SAME padding if it is that, or else as explicit."""
    for node in matches(editor, *CONVOLUTIONS, "MAX_POOL_2D"):
        pad = sole_source(editor, node.operands[0], "PAD", "PADV2")
        if pad is None or type(node.op) not in _PADDED or not keeps_encoding(pad):
            continue
        batch, rows, columns, channels = map(tuple, values(pad.operands[1]).tolist())
        if not all(map(is_zero, batch + channels)):
            continue
        image, op = pad.operands[0], _PADDED[type(node.op)](**vars(node.op), pad_widths=(rows, columns))
        slides = _slides(op, image, node)
        if _pool_ignores(editor, pad, slides) if isinstance(op, Pool) else _is_zero(pad) and not is_dynamic_range(node):
            same = type(node.op)(**vars(node.op) | {"padding": Padding.SAME})
            editor.replace(node, same if _slides(same, image, node) == slides else op, [image, *node.inputs[1:]])
            editor.remove(pad, heir=node)


def _slides(op: object, image: Tensor, node: Node) -> list[Slide]:
    assert isinstance(op, _Window)
    return list(op.slides(image.shape) if isinstance(op, Pool) else op.slides(image.shape, node.operands[1].shape))


def _zero(tensor: Tensor) -> int:
    found = tensor.quantization
    return int(found.zero_points[0]) if isinstance(found, Quantization) and tensor.type.dtype.kind != "f" else 0


def _fill(pad: Node) -> float | None:
    """The stored value that it pads with, if that is a constant."""
    if len(pad.operands) < 3:
        return _zero(pad.outputs[0])
    return values(pad.operands[2]).item() if pad.operands[2].is_constant else None


def _is_zero(pad: Node) -> bool:
    return _fill(pad) == _zero(pad.outputs[0])


def _pool_ignores(editor: Editor, pad: Node, slides: list[Slide]) -> bool:
    """Whether padding cannot change a maximum: each window overlaps the image, which has no value below the fill."""
    image, fill = pad.operands[0], _fill(pad)
    if fill is None or not all(map(_overlaps_image, slides)):
        return False
    if image.type.dtype.kind == "f":
        # A rectified float may be NaN, which a fill of zero beats.
        return fill <= LOWEST_FLOAT
    return fill <= np.iinfo(image.type.dtype).min or (_is_zero(pad) and _is_rectified(editor.producer(image)))


def _overlaps_image(slide: Slide) -> bool:
    last = slide.source(slide.outputs - 1, 0)
    return always_at_least(slide.taps - 1, slide.before) and always_at_least(slide.size - 1, last)


def _is_rectified(node: Node | None) -> bool:
    if node is None or not isinstance(node.op, Convolution):
        return node is not None and node.op.name in ("RELU", "RELU6")
    return node.op.activation in (Activation.RELU, Activation.RELU6)
