from delegate.ops.resampling import MirrorMode, MirrorPad, ResizeBilinear, ResizeNearestNeighbor
from tests.support.case import case, fed

CASES = [
    case("reflect", MirrorPad(MirrorMode.REFLECT), fed(2, 4, 5, 3), [[0, 0], [3, 1], [2, 4], [0, 0]]),
    case("symmetric", MirrorPad(MirrorMode.SYMMETRIC), fed(3, 7), [[3, 0], [1, 7]]),
    case("double", ResizeNearestNeighbor(), fed(2, 3, 5, 19), [6, 10]),
    case("corners", ResizeNearestNeighbor(align_corners=True), fed(1, 4, 9, 3), [7, 5]),
    case("centres", ResizeNearestNeighbor(half_pixel_centers=True), fed(1, 14, 3, 1), [6, 11]),
    case("up-and-down", ResizeBilinear(), fed(2, 3, 9, 5), [7, 4]),
    case("corners", ResizeBilinear(align_corners=True), fed(1, 3, 5, 21), [9, 17]),
    case("centres", ResizeBilinear(half_pixel_centers=True), fed(1, 4, 5, 16), [8, 10]),
    case("from-one-pixel", ResizeBilinear(align_corners=True), fed(2, 1, 1, 7), [3, 1]),
]
