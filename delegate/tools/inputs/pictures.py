"""From a picture file to a model's input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from delegate.flatbuffer.metadata import InputDescription
from delegate.graph import Array, Tensor
from delegate.tools.errors import SettingError
from delegate.tools.inputs.conversion import is_quantized, quantize
from delegate.tools.inputs.picture_files import open_picture
from delegate.tools.loading import LoadedModel

_MODES = {1: "L", 3: "RGB"}
_HALF_RANGE = (127.5,)


@dataclass(frozen=True)
class Picture:
    values: Array
    treatment: str
    """What was done to the pixels, in words."""
    original: Image.Image
    """Upright, in RGB and at its own size."""


def read_picture(path: Path, tensor: Tensor, given: InputDescription, stated: InputDescription) -> Picture:
    """The picture, resized and normalized for the input.

    A mean or deviation that the user has `given` overrides what the model's metadata has `stated`.
    """
    if (axes := picture_axes(tensor)) is None:
        found = f"{tensor.type.name.lower()} {list(tensor.shape)}"
        raise ValueError(f"input {tensor.name!r} is {found}, which is no grey or RGB picture; give it a .npy file")
    sizes = dict(zip(axes, tensor.shape_signature or tensor.shape, strict=True))
    mode = _MODES[sizes.get("C", 1)]
    opened, remark = open_picture(path)
    original = opened.convert(mode)
    width, height = (sizes[axis] if sizes[axis] > 0 else own for axis, own in zip("WH", original.size, strict=True))
    pixels = np.atleast_3d(np.asarray(original.resize((width, height), Image.Resampling.BICUBIC), np.float32))
    values, scaling = _scale(pixels, tensor, given, stated)
    values = values.transpose(2, 0, 1) if axes.endswith("CHW") else values
    own_sizes = {"H": height, "W": width}
    shape = [own_sizes.get(axis, size) for axis, size in zip(axes, tensor.shape, strict=True)]
    values = np.broadcast_to(values if "C" in axes else values[..., 0], shape).copy()
    colours = "grey" if mode == "L" else mode
    treatment = f"{original.width}x{original.height}{remark} to {width}x{height} {colours}, {scaling}"
    return Picture(values, treatment, opened)


def picture_axes(tensor: Tensor) -> str | None:
    """The axes of an input that can take a grey or RGB picture, as in "NHWC", or None if it cannot."""
    for axes in ("NHWC", "NCHW", "HWC", "NHW"):
        sizes = dict(zip(axes, tensor.shape_signature or tensor.shape, strict=False))
        has_pixels = len(axes) == tensor.rank and {sizes["H"], sizes["W"]}.isdisjoint((0, 1))
        if has_pixels and sizes.get("C", 1) in _MODES and tensor.type.dtype.kind in "fiu":
            return axes
    return None


def picture_sizes(loaded: LoadedModel, feed: Mapping[str, Array]) -> dict[str, int] | None:
    """The sizes, by axis, of what the first input that takes a picture was given. None if there is no such input."""
    layouts = ((name, picture_axes(loaded.shaped_input(name))) for name in loaded.inputs)
    return next((dict(zip(axes, feed[name].shape, strict=True)) for name, axes in layouts if axes), None)


def _scale(pixels: Array, tensor: Tensor, given: InputDescription, stated: InputDescription) -> tuple[Array, str]:
    dtype = tensor.type.dtype
    if dtype.kind != "f" and not is_quantized(tensor):
        stated = InputDescription()  # Without a scale, the model takes bytes and normalizes them itself.
    if dtype.kind != "f" and given == stated == InputDescription():
        return _as_integers(pixels, tensor)
    mean, mean_text = _choose("mean", given.mean, stated.mean, pixels.shape[2])
    std, std_text = _choose("std", given.std, stated.std, pixels.shape[2])
    if not std.all():
        raise SettingError(f"{std_text} must not be zero")
    real, text = (pixels - mean) / std, f"{mean_text}, {std_text}"
    return (real.astype(dtype), text) if dtype.kind == "f" else (quantize(real, tensor), f"{text}, quantized")


def _as_integers(pixels: Array, tensor: Tensor) -> tuple[Array, str]:
    """A quantized input was calibrated on pictures, so black and white are the ends of its type's range."""
    limits = np.iinfo(tensor.type.dtype)
    low, high = (limits.min, limits.max) if is_quantized(tensor) or limits.max < 255 else (0, 255)
    spread = np.rint(low + pixels.astype(np.float64) * ((high - low) / 255))
    return spread.astype(tensor.type.dtype), f"pixels as {tensor.type.dtype} from {low} to {high}"


def _choose(
    name: str, given: tuple[float, ...] | None, stated: tuple[float, ...] | None, channels: int
) -> tuple[Array, str]:
    values, origin = (given, "given") if given else (stated, "metadata") if stated else (_HALF_RANGE, "default")
    text = f"{name} {','.join(f'{value:g}' for value in values)} ({origin})"
    if len(values) not in (1, channels) or not np.isfinite(values).all():
        raise SettingError(f"{text} must be one finite number, or one for each of the input's {channels} channels")
    return np.array(values, np.float32), text
