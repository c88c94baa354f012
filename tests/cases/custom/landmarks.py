"""LiteRT has no kernels for these ops, so the answers are worked out point by point from their definitions."""

import math

import numpy as np

from delegate.ops.custom.landmarks import Landmarks2TransformMatrix, TransformLandmarks, TransformTensorBilinear
from tests.support.case import case, fed

CROP = Landmarks2TransformMatrix((7, 0, 3, 9, 4), 2, 5, 0.4, output_height=6, output_width=9, scale_x=1.5, scale_y=2.0)


def turn(angle):
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def crop_matrix(landmarks):
    points = landmarks[0, :, :2].astype(np.float64)
    dx, dy = points[CROP.right_rotation_idx] - points[CROP.left_rotation_idx]
    angle = CROP.target_rotation_radians - math.atan2(dy, dx)
    upright = np.array([turn(angle) @ points[index] for index in CROP.subset_idxs])
    low, high, size = upright.min(axis=0), upright.max(axis=0), np.array([CROP.output_width, CROP.output_height])
    matrix = np.eye(4)
    matrix[:2, :2] = turn(-angle) @ np.diag((high - low) * (CROP.scale_x, CROP.scale_y) / size)
    matrix[:2, 3] = turn(-angle) @ (low + high) / 2 - matrix[:2, :2] @ size / 2
    return [matrix[None].astype(np.float32)]


def sampled(image, matrix):
    _, height, width, channels = image.shape
    result = np.zeros((1, 6, 7, channels), np.float32)
    for row, column in np.ndindex(6, 7):
        x, y = matrix[0, :2] @ (column + 0.5, row + 0.5, 0, 1) - 0.5
        if 0 <= x <= width - 1 and 0 <= y <= height - 1:
            for i, j in np.ndindex(height, width):
                result[0, row, column] += max(1 - abs(y - i), 0) * max(1 - abs(x - j), 0) * image[0, i, j]
    return [result]


def moved(landmarks, matrix):
    result = landmarks.copy()
    for point in result[0]:
        point[:2] = matrix[0, :2] @ (*point[:2], 0, 1)
    return [result]


def affine(*rows):
    return fed(1, 4, 4, values=[*rows, [0, 0, 1, 0], [0, 0, 0, 1]])


MATRICES = {
    "turned": affine([0.9, -0.4, 5, 0.7], [0.3, 0.8, 5, -0.6]),
    "edges": affine([1, 0, 0, -1], [0, 1, 0, 0]),
    "not-finite": affine([np.nan, 0, 0, 0], [0, 1, 0, np.inf]),
}

CASES = [
    case("odd-subset", CROP, fed(1, 10, 3), expected=crop_matrix),
    *(
        case(label, TransformTensorBilinear(6, 7), fed(1, 4, 5, 19), matrix, expected=sampled)
        for label, matrix in MATRICES.items()
    ),
    *(case(f"{size}d", TransformLandmarks(), fed(1, 19, size), fed(1, 4, 4), expected=moved) for size in (2, 3)),
]
