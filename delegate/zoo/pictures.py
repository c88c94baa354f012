"""Seeded stand-ins for photographs."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array, Shape

_PATCH_SIZES = (1, 4, 16, 64)


def seeded_picture(shape: Shape, random: np.random.Generator) -> Array:
    """NHWC values from -1 to 1 with detail at every scale, as a photograph has and plain noise has not."""
    batch, height, width, channels = shape
    total = np.zeros(shape, np.float32)
    for size in _PATCH_SIZES:
        patches = random.standard_normal((batch, height // size + 1, width // size + 1, channels), np.float32)
        total += patches.repeat(size, axis=1).repeat(size, axis=2)[:, :height, :width]
    return np.clip(total / len(_PATCH_SIZES), -1, 1)
