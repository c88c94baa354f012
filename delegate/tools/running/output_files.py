"""Saving a model's outputs in the format that the file's suffix names."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from PIL import Image

from delegate.files import write_atomically
from delegate.tools.inputs.array_files import ARRAY_SUFFIXES

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_KEEP_ALPHA = ("PNG", "TIFF", "WEBP")
# By default Pillow would renumber a GIF's palette, whose indices are a mask's classes, and compress WebP with loss.
_SETTINGS: dict[str, dict[str, Any]] = {
    "GIF": {"optimize": False},
    "WEBP": {"lossless": True, "exact": True},
    "JPEG": {"quality": 95},
}


def names_a_picture(path: Path) -> bool:
    """False for a NumPy file, which a name without a suffix is too. Raises ValueError for any other suffix."""
    suffix = path.suffix.lower()
    if suffix and suffix not in ARRAY_SUFFIXES + _PICTURE_SUFFIXES:
        known = ", ".join(ARRAY_SUFFIXES + _PICTURE_SUFFIXES)
        raise ValueError(f"cannot write {path}: outputs are saved as {known}, and not as {path.suffix}")
    return suffix in _PICTURE_SUFFIXES


def save_picture(path: Path, picture: Image.Image) -> None:
    """Raises ValueError if the format cannot hold the picture."""
    format = Image.registered_extensions().get(path.suffix.lower())
    if format not in Image.SAVE:
        raise ValueError(f"cannot write {path}: Pillow was installed without that format; name a .png file")
    if picture.mode == "RGBA" and format not in _KEEP_ALPHA:
        raise ValueError(f"cannot write {path}: {format} would lose the output's alpha channel; name a .png file")
    if picture.mode == "P" and format == "JPEG":
        picture = picture.convert("RGB")
    content = io.BytesIO()
    picture.save(content, format, **_SETTINGS.get(format, {}))
    write_atomically(path, content.getvalue())
