"""Non-maximum suppression: choosing the best boxes among those that overlap."""

from __future__ import annotations

import numpy as np

from delegate.graph import Array


class Boxes:
    """Boxes given by their least and greatest corners, each of shape (2, count). All arithmetic is in float32."""

    def __init__(self, least: Array, greatest: Array) -> None:
        self._least, self._greatest = np.ascontiguousarray(least), np.ascontiguousarray(greatest)
        height, width = self._greatest - self._least
        self._areas = height * width

    def overlaps(self, index: int) -> Array:
        """The intersection over union of one box with each box. It is zero where either has no area."""
        far = np.minimum(self._greatest, self._greatest[:, index, None])
        height, width = np.maximum(far - np.maximum(self._least, self._least[:, index, None]), np.float32(0))
        shared = height * width
        return np.where(shared > 0, shared / (self._areas[index] + self._areas - shared), np.float32(0))
