"""MediaPipe's three ops for attention on a face: find a crop around some landmarks, sample it, and map points back.

They share a 4x4 matrix from the crop's pixels to the image's. Only its first two rows and its columns 0, 1 and 3 count.
These are version 2 of the ops, which is the one that MediaPipe runs on a CPU.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from delegate.graph import Array, Shape, Tensor
from delegate.ops.core.base import require, require_rank
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.core.primitives import pad, take

_MATRIX = (1, 4, 4)


@dataclass(frozen=True)
class Landmarks2TransformMatrix(CustomOp):
    """The crop is the scaled bounding box of the subset, turned so that two landmarks lie at the target's angle."""

    name = "Landmarks2TransformMatrix"
    needs_delegate = True
    subset_idxs: tuple[int, ...] = ()
    left_rotation_idx: int = 0
    right_rotation_idx: int = 0
    target_rotation_radians: float = 0.0
    output_height: int = 0
    output_width: int = 0
    scale_x: float = 0.0
    scale_y: float = 0.0

    def shape(self, landmarks: Tensor) -> Shape:
        fits = landmarks.rank == 3 and landmarks.shape[0] == 1 and landmarks.size % 3 == 0
        require(fits, f"an input of shape {list(landmarks.shape)} is not one set of landmarks in three dimensions")
        require(self.subset_idxs, "its subset of landmarks is empty")
        for index in (self.left_rotation_idx, self.right_rotation_idx, *self.subset_idxs):
            require(0 <= index < landmarks.size // 3, f"there is no landmark {index} among {landmarks.size // 3}")
        sizes = self.output_height, self.output_width, self.scale_x, self.scale_y
        require(all(size > 0 for size in sizes), "the size of its output and its scales must be positive")
        return _MATRIX

    def evaluate(self, landmarks: Array) -> Any:
        points = landmarks.reshape((-1, 3))
        line = points[self.right_rotation_idx] - points[self.left_rotation_idx]
        angle = self.target_rotation_radians - np.arctan2(line[1:2], line[:1])
        cos, sin = np.cos(angle), np.sin(angle)
        subset = take(points, np.array(self.subset_idxs, np.int32))
        x, y = subset[:, 0], subset[:, 1]
        (middle_x, width), (middle_y, height) = _extent(cos * x - sin * y), _extent(sin * x + cos * y)
        step_x, step_y = self.scale_x * width / self.output_width, self.scale_y * height / self.output_height

        def row(along_x: Any, along_y: Any) -> list[Any]:
            across, down = along_x * step_x, along_y * step_y
            corner = across * (-self.output_width / 2) + down * (-self.output_height / 2)
            return [across, down, np.zeros(1, np.float32), corner + (along_x * middle_x + along_y * middle_y)]

        last_rows = np.eye(4, dtype=np.float32)[2:].ravel()
        return np.concatenate([*row(cos, sin), *row(-sin, cos), last_rows]).reshape(_MATRIX)


def _extent(values: Any) -> tuple[Any, Any]:
    """The middle and the length of their range."""
    least, greatest = values.min(axis=0, keepdims=True), values.max(axis=0, keepdims=True)
    return (least + greatest) / 2, greatest - least


@dataclass(frozen=True)
class TransformTensorBilinear(CustomOp):
    """Samples the image where the matrix sends the centre of each pixel. Outside its outermost centres lies zero."""

    name = "TransformTensorBilinear"
    needs_delegate = True
    output_height: int = 0
    output_width: int = 0

    def shape(self, image: Tensor, matrix: Tensor) -> Shape:
        require_rank(image, 4, "input")
        require(image.shape[0] == 1 and image.size, f"an input of shape {list(image.shape)} is not one image")
        _require_matrix(matrix)
        require(min(self.output_height, self.output_width) > 0, "the size of its output must be positive")
        return (1, self.output_height, self.output_width, image.shape[3])

    def evaluate(self, image: Array, matrix: Array) -> Any:
        _, height, width, channels = image.shape
        x, y = (self._coordinates(row) for row in _rows(matrix))
        is_inside = (x >= 0) & (x <= width - 1) & (y >= 0) & (y <= height - 1)
        x, y = (np.where(is_inside, coordinate, np.float32(0)) for coordinate in (x, y))
        left, top = np.floor(x), np.floor(y)
        # The far neighbours of a point on the last row or column lie outside.
        pixels = pad(image[0], [(0, 1), (0, 1), (0, 0)], 0).reshape((-1, channels))
        corner = top.astype(np.int32) * np.int32(width + 1) + left.astype(np.int32)
        rightward, downward = (x - left)[..., None], (y - top)[..., None]

        def along_row(start: Any) -> Any:
            return (1 - rightward) * take(pixels, start) + rightward * take(pixels, start + np.int32(1))

        mixed = downward * along_row(corner + np.int32(width + 1)) + (1 - downward) * along_row(corner)
        return np.where(is_inside[..., None], mixed, np.float32(0))[None]

    def _coordinates(self, row: Any) -> Any:
        """Along one axis of the image, the place of each pixel of the output."""
        columns, rows = (np.arange(size, dtype=np.float32) for size in (self.output_width, self.output_height))
        across, down, shift = row[:1], row[1:2], row[3:]
        return across * columns + down * rows[:, None] + (shift + (across * 0.5 + down * 0.5 - 0.5))


class TransformLandmarks(CustomOp):
    """Applies the matrix to each landmark's x and y. A third coordinate stays as it is."""

    name = "TransformLandmarks"
    needs_delegate = True

    def shape(self, landmarks: Tensor, matrix: Tensor) -> Shape:
        fits = landmarks.rank == 3 and landmarks.shape[0] == 1 and landmarks.shape[2] in (2, 3)
        require(fits, f"an input of shape {list(landmarks.shape)} is not one set of landmarks")
        _require_matrix(matrix)
        return landmarks.shape

    def evaluate(self, landmarks: Array, matrix: Array) -> Any:
        x, y, *depth = (landmarks[..., axis : axis + 1] for axis in range(landmarks.shape[2]))
        return np.concatenate([*(row[:1] * x + row[1:2] * y + row[3:] for row in _rows(matrix)), *depth], axis=2)


def _require_matrix(matrix: Tensor) -> None:
    require(matrix.size == 16, f"the matrix must be 4 by 4, but has shape {list(matrix.shape)}")


def _rows(matrix: Array) -> tuple[Any, Any]:
    """The rows that give x and y."""
    square = matrix.reshape((4, 4))
    return square[0], square[1]
