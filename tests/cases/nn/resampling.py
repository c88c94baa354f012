import numpy as np

from delegate.ops.nn.resampling import ResizeBilinear, ResizeNearestNeighbor
from tests.support.case import case, fed

UINT8 = {"dtype": np.uint8, "scale": 0.1, "zero_point": 100}
INT8 = {"dtype": np.int8, "scale": 0.1, "zero_point": -3}
INT16 = {"dtype": np.int16, "scale": 0.1}

CASES = [
    case("double", ResizeNearestNeighbor(), fed(2, 3, 5, 19), [6, 10]),
    case("corners", ResizeNearestNeighbor(align_corners=True), fed(1, 4, 9, 3), [7, 5]),
    case("centres", ResizeNearestNeighbor(half_pixel_centers=True), fed(1, 14, 3, 1), [6, 11]),
    case("up-and-down", ResizeBilinear(), fed(2, 3, 9, 5), [7, 4]),
    case("corners", ResizeBilinear(align_corners=True), fed(1, 3, 5, 21), [9, 17]),
    case("centres", ResizeBilinear(half_pixel_centers=True), fed(1, 4, 5, 16), [8, 10]),
    case("from-one-pixel", ResizeBilinear(align_corners=True), fed(2, 1, 1, 7), [3, 1]),
    case("int8-whole-factor-one-way", ResizeNearestNeighbor(half_pixel_centers=True), fed(1, 3, 5, 4, **INT8), [9, 7]),
    case("fed-size", ResizeNearestNeighbor(), fed(1, 3, 5, 2), fed(2, dtype=np.int32, low=1, high=9), delegated=False),
    case("uint8", ResizeBilinear(), fed(1, 6, 7, 19, **UINT8), [18, 10]),
    case("uint8-centres", ResizeBilinear(half_pixel_centers=True), fed(2, 5, 6, 17, **UINT8), [15, 20]),
    case("int8-centres", ResizeBilinear(half_pixel_centers=True), fed(1, 6, 6, 24, **INT8), [12, 12]),
    case("int8-corners", ResizeBilinear(align_corners=True), fed(2, 4, 9, 5, **INT8), [11, 4]),
    case("int16", ResizeBilinear(), fed(1, 5, 3, 7, **INT16), [7, 12]),
]
