"""A model's output as a picture: a segmenter's mask, or an image such as an upscaler makes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from PIL import Image

from delegate.graph import Array, Shape, Tensor
from delegate.tools.inputs.conversion import dequantize
from delegate.tools.inputs.pictures import picture_sizes
from delegate.tools.loading import LoadedModel
from delegate.tools.running.classes import describe_output

Range: TypeAlias = tuple[float, float]
"""The values of black and of white."""

_LAYOUTS = ("NHWC", "NCHW", "NHW", "HWC", "CHW", "HW")
_IMAGE_CHANNELS = (1, 3, 4)
_MOST_DISTORTION = 1.5
"""How far an output's aspect ratio may be from the input's. A detector's table of boxes is much farther."""
_USUAL_RANGES = ((0.0, 1.0), (-1.0, 1.0), (0.0, 255.0))
_OVERSHOOT = 0.1
"""The share of its range by which an image may exceed it, as those of networks without a last activation do."""
_DARKEST = 16
"""Bytes that all stay below this would be a black picture, and so are something else."""


@dataclass(frozen=True)
class OutputPicture:
    picture: Image.Image
    treatment: str
    """Which output it shows and how, in words."""


def draw_output(
    loaded: LoadedModel,
    feed: Mapping[str, Array],
    outputs: Mapping[str, Array],
    as_mask: bool = False,
    pixel_range: Range | None = None,
) -> OutputPicture:
    """Draw the one output that is shaped like a picture. Raises ValueError if there is not just one.

    `as_mask` says that it holds classes, and `pixel_range` that it is an image. With neither, its values decide.
    """
    name, values = _find_picture(loaded, feed, outputs)
    tensor = loaded.outputs[name]
    values = dequantize(values, tensor)
    if np.isnan(values).any():
        raise ValueError(f"output {name!r} holds NaN, which no picture can; name a .npz file")
    if as_mask or (pixel_range is None and _holds_classes(loaded, tensor, values)):
        picture, treatment = _draw_mask(values, name)
    else:
        picture, treatment = _draw_image(values, name, pixel_range or _find_range(loaded, tensor, values, name))
    return OutputPicture(picture, f"output {name} as a {picture.width}x{picture.height} {treatment}")


def _find_picture(loaded: LoadedModel, feed: Mapping[str, Array], outputs: Mapping[str, Array]) -> tuple[str, Array]:
    """The output's name, and its values as height, width and channels."""
    like = picture_sizes(loaded, feed)
    layouts = {
        name: axes
        for name, array in outputs.items()
        if array.dtype.kind in "fiub" and (axes := _layout(array.shape, like))
    }
    if len(layouts) != 1:
        shapes = ", ".join(f"{name!r} {list(outputs[name].shape)}" for name in layouts or outputs)
        count = f"{len(layouts)} outputs are" if layouts else "no output is"
        raise ValueError(f"{count} shaped like a picture ({shapes}); name a .npz file")
    ((name, axes),) = layouts.items()
    values = outputs[name]
    if axes.startswith("N"):
        if len(values) != 1:
            raise ValueError(f"output {name!r} is a batch of {len(values)} pictures; name a .npz file")
        values, axes = values[0], axes[1:]
    return name, np.moveaxis(values, axes.index("C"), -1) if "C" in axes else values[..., None]


def _layout(shape: Shape, like: Mapping[str, int] | None) -> str | None:
    """The axes of an output, as in "NHWC". `like` has the sizes of the model's input picture by axis, if it has one."""
    misfits: dict[str, tuple[float, bool]] = {}
    for axes in (each for each in _LAYOUTS if len(each) == len(shape)):
        sizes = dict(zip(axes, shape, strict=True))
        if min(sizes["H"], sizes["W"]) < 2 or 0 in shape or (axes == "NHW" and sizes["N"] > 1):
            continue
        if like is None:
            misfits[axes] = (0.0, sizes.get("C", 1) not in _IMAGE_CHANNELS)
        elif (distortion := abs(math.log(sizes["H"] / sizes["W"] * like["W"] / like["H"]))) < math.log(
            _MOST_DISTORTION
        ):
            misfits[axes] = (distortion, axes != "".join(like))
    return min(misfits, key=misfits.__getitem__, default=None)


def _holds_classes(loaded: LoadedModel, tensor: Tensor, values: Array) -> bool:
    """Whether each pixel has a class number or a score for each class, rather than a colour."""
    channels, stated = values.shape[-1], describe_output(loaded, tensor)
    if channels == 1:
        is_grey = values.dtype.itemsize == 1 and (values.max() >= _DARKEST or values.min() < 0)
        return values.dtype.kind != "f" and not is_grey
    # The slack is for probabilities that were quantized to 8 bits.
    are_probabilities = values.min() >= 0 and np.allclose(values.sum(axis=-1), 1, atol=0.02)
    return channels not in _IMAGE_CHANNELS or bool(stated.labels) or bool(are_probabilities)


def _draw_mask(values: Array, name: str) -> tuple[Image.Image, str]:
    if values.shape[-1] > 1:
        classes = values.argmax(axis=-1)
    elif values.min() >= 0 and (values % 1 == 0).all():
        classes = values[..., 0].astype(np.int64)
    else:
        raise ValueError(f"output {name!r} has neither class numbers nor a score for each class; try --output-range")
    if classes.max() > 255:
        return Image.fromarray(_class_colours(classes)), "mask with a colour for each class"
    picture = Image.fromarray(classes.astype(np.uint8))
    picture.putpalette(_class_colours(np.arange(256)).tobytes())
    return picture, "mask with a colour for each class"


def _class_colours(classes: Array) -> Array:
    """PASCAL VOC's colours: the bits of a class number go in turn to red, green and blue, from their top bit down."""
    colours = np.zeros((*classes.shape, 3), np.uint8)
    for bit in range(24):
        colours[..., bit % 3] |= (((classes >> bit) & 1) << (7 - bit // 3)).astype(np.uint8)
    return colours


def _find_range(loaded: LoadedModel, tensor: Tensor, values: Array, name: str) -> Range:
    if values.dtype.kind in "iu" and values.dtype.itemsize == 1:
        return np.iinfo(values.dtype).min, np.iinfo(values.dtype).max
    # A bright picture has no negative value to show that its range begins at -1.
    if any(node.op.name == "TANH" and tensor in node.outputs for node in loaded.model.subgraphs[loaded.subgraph].nodes):
        return -1.0, 1.0
    low, high = np.percentile(values, (1, 99), method="nearest")
    for black, white in _USUAL_RANGES:
        slack = _OVERSHOOT * (white - black)
        if black - slack <= low and high <= white + slack and (white == 1 or high >= max(_DARKEST, -2 * low)):
            return black, white
    low, high = float(values.min()), float(values.max())
    if values.shape[-1] == 1 and 0 < high - low < math.inf:
        return low, high  # A depth map or a heat map has no range of its own.
    raise ValueError(
        f"output {name!r} has values from {low:g} to {high:g}, which may be scores of classes or colours; "
        "pass --mask, or --output-range with the values of black and white"
    )


def _draw_image(values: Array, name: str, pixel_range: Range) -> tuple[Image.Image, str]:
    if (channels := values.shape[-1]) not in _IMAGE_CHANNELS:
        raise ValueError(f"output {name!r} has {channels} channels, so it is no grey, RGB or RGBA image; try --mask")
    black, white = pixel_range
    pixels = np.rint((values.astype(np.float64) - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    picture = Image.fromarray(pixels[..., 0] if channels == 1 else pixels)
    return picture, f"{'grey' if channels == 1 else picture.mode} image, with {black:g} as black and {white:g} as white"
