"""Seeded inputs for any model."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from delegate.graph import Array, Shape, TensorType
from delegate.tools.engines import Arrays
from delegate.tools.loading import LoadedModel


def sample_feed(
    loaded: LoadedModel,
    seed: int = 0,
    shapes: Mapping[str, Shape] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> Arrays:
    """Uniform noise for each input. `shapes` and `ranges`, by name, replace the model's shapes and default ranges."""
    shapes, ranges = {**loaded.shapes, **(shapes or {})}, ranges or {}
    for name in (*shapes, *ranges):
        loaded.input(name)
    random = np.random.default_rng(seed)
    return {
        name: _sample(random, tensor.type, shapes.get(name, tensor.shape), ranges.get(name))
        for name, tensor in loaded.inputs.items()
    }


def _sample(random: np.random.Generator, type: TensorType, shape: Shape, bounds: tuple[float, float] | None) -> Array:
    if type is TensorType.STRING:
        return np.full(shape, b"sample text")
    if type is TensorType.BOOL:
        return np.asarray(random.random(shape) < 0.5)
    if type.dtype.kind not in "iu":
        low, high = bounds or (-1.0, 1.0)
        if not 0 <= high - low < math.inf:
            raise ValueError(f"the range {low:g} to {high:g} must be finite, with its low end first")
        return np.asarray(random.uniform(low, high, shape), type.dtype)
    limits = np.iinfo(type.dtype)
    # Wide integers are token numbers, positions or counts, for which only small positive values are safe.
    low, high = bounds or ((limits.min, limits.max) if limits.bits < 32 else (1, 2))
    if not limits.min <= low <= high <= limits.max:
        raise ValueError(f"the range {low:g} to {high:g} does not fit {type.dtype}")
    return np.asarray(random.integers(int(low), int(high), shape, type.dtype, endpoint=True))
