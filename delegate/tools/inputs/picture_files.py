"""Opening a picture file of any mode and bit depth as an upright, opaque picture with 8 bits to a channel."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from delegate.graph import Array

_USUAL_WHITES = (1, 255, 65535)
_DARKEST = 1 / 16
"""The share of white that the brightest pixel must reach. Below it, the file more likely has another scale."""
_ROUNDING = 1e-3
"""The share of white by which floats may stray outside their range."""
_UNSIGNED, _WHITE_IS_ZERO = 1, 0  # Values of TIFF's SampleFormat and PhotometricInterpretation.


def open_picture(path: Path) -> tuple[Image.Image, str]:
    """The picture in RGB, and a remark for the user if its values were rescaled. Raises ValueError."""
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            stored = Image.open(file)
            tags = dict(getattr(stored, "tag_v2", {}))
            picture = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError as error:
        raise ValueError(_why_unidentified(path)) from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"could not read {path}: {getattr(error, 'strerror', None) or error}") from error
    if picture.mode.startswith(("I", "F")):  # Pillow would clip such values to a byte instead of scaling them.
        return _reduce_depth(picture, tags, path)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB"), ""


def _why_unidentified(path: Path) -> str:
    with path.open("rb") as file:
        is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
    if is_tiff:
        return (
            f"{path} is a damaged TIFF, or one of a kind that Pillow cannot read, such as floats or 32 bits in colour; "
            "save it with 8 or 16 bits to a channel, or as a .npy file"
        )
    return f"{path} is neither a picture nor named as a sound or an array is, such as .wav or .npy"


def _reduce_depth(picture: Image.Image, tags: Mapping[int, Any], path: Path) -> tuple[Image.Image, str]:
    """For grey pictures of floats or of integers wider than a byte."""
    values = np.asarray(picture)
    whites = set(_USUAL_WHITES)
    if tags and values.dtype.kind != "f":
        is_unsigned = tags.get(TiffImagePlugin.SAMPLEFORMAT, (_UNSIGNED,))[0] == _UNSIGNED
        bits = tags[TiffImagePlugin.BITSPERSAMPLE][0]
        whites.add(2**bits - 1 if is_unsigned else 2 ** (bits - 1) - 1)
        if is_unsigned:
            values = values.astype(np.uint32)  # Pillow holds 32 unsigned bits as signed ones.
    white = _find_white(values, sorted(whites), path)
    grey = np.rint(values.astype(np.float64) * (255 / white)).astype(np.uint8)
    if tags.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO:
        grey = 255 - grey
    if "transparency" in picture.info:
        grey[values == picture.info["transparency"]] = 255
    return Image.fromarray(grey).convert("RGB"), f" (values of 0 to {white})"


def _find_white(values: Array, whites: list[int], path: Path) -> int:
    """Such files do not say which value is white: people store 0 to 1, 0 to 255 and the type's whole range in them."""
    low, high = float(values.min()), float(values.max())
    for white in whites:
        slack = _ROUNDING * white if values.dtype.kind == "f" else 0
        if low >= -slack and high <= white + slack and (white == 1 or high >= _DARKEST * white):
            return white
    raise ValueError(
        f"{path} has values from {low:g} to {high:g}, so it is unclear which are black and white; "
        "scale them to 0 to 1 or 0 to 255, or save the input itself as a .npy file"
    )
