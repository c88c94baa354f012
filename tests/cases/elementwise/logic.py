from numpy import float16, int8, int16, int32, int64, uint8, uint16, uint32

from delegate.ops.elementwise import logic as ops
from tests.support.case import case, fed, result, stored
from tests.support.operands import every, extremes, quantized

TRUTH = result(bool)
ORDERINGS = [ops.Less(), ops.LessEqual(), ops.Greater(), ops.GreaterEqual()]


def few(*shape, dtype, **fields):
    """So few distinct values that many are equal."""
    return fed(*shape, dtype=dtype, low=0, high=3, **fields)


def flags(*shape):
    return fed(*shape, dtype=bool)


CASES = [
    *(case("extremes", op, extremes(1), extremes(), out=TRUTH) for op in [ops.Equal(), ops.NotEqual(), *ORDERINGS]),
    case("bool", ops.Equal(), flags(5, 1), flags(19), out=TRUTH),
    case("int8-fine-scale", ops.Equal(), every(int8, 1e-3, 3, 1), every(int8, 1e-3, 3), out=TRUTH),
    case("int16", ops.Equal(), few(67, dtype=int16, scale=2e-3), few(67, dtype=int16, scale=3e-3), out=TRUTH),
    case("int32", ops.NotEqual(), few(3, 19, dtype=int32), 0, out=TRUTH),
    case(
        "plain-int16",  # LiteRT writes no result.
        ops.NotEqual(),
        few(67, dtype=int16),
        few(67, dtype=int16),
        out=TRUTH,
        expected=lambda x, y: [x != y],
    ),
    case("int32-scalars", ops.Less(), few(dtype=int32), few(dtype=int32), out=TRUTH),
    case("uint8", ops.Less(), every(uint8, 0.03, 128, 1), every(uint8, 0.02, 99), out=TRUTH),
    case("int16", ops.LessEqual(), few(67, dtype=int16, scale=1e-4), few(67, dtype=int16, scale=1e-4), out=TRUTH),
    case("int8-same-scale", ops.Greater(), every(int8, 2**-7, -5, 1), every(int8, 2**-7, -5), out=TRUTH),
    case("float16", ops.Greater(), fed(19, dtype=float16), fed(19, dtype=float16), out=TRUTH, delegated=False),
    case(
        "int16-two-scales",  # LiteRT ignores the scales.
        ops.Greater(),
        quantized(int16, 0.5, 0, 67),
        quantized(int16, 0.125, 0, 67),
        out=TRUTH,
        expected=lambda x, y: [x * 0.5 > y * 0.125],
    ),
    case("int64", ops.GreaterEqual(), few(5, 1, dtype=int64), few(19, dtype=int64), out=TRUTH),
    case("broadcast", ops.LogicalAnd(), flags(3, 1, 19), flags(5, 1)),
    case("same-shape", ops.LogicalOr(), flags(67), flags(67)),
    case("matrix", ops.LogicalNot(), flags(3, 19)),
    case("int8", ops.BitwiseXor(), fed(5, 1, dtype=int8), fed(19, dtype=int8)),
    case("uint32", ops.BitwiseXor(), fed(19, dtype=uint32, high=2**32 - 1), fed(19, dtype=uint32)),
    case("int32-counts-beyond", ops.RightShift(), fed(7, 1, dtype=int32), fed(38, dtype=int32, values=range(-3, 35))),
    case("uint16", ops.RightShift(), fed(7, 1, dtype=uint16), fed(18, dtype=uint16, values=range(18))),
    case("same-shape", ops.Select(), flags(3, 19), fed(3, 19), fed(3, 19), out=result("float32")),
    case("rows", ops.Select(), flags(7), fed(7, 2, 7, dtype=int32), stored(7, 2, 7, dtype=int32), out=result(int32)),
    case("scalar", ops.Select(), flags(), fed(19, dtype=int8), fed(19, dtype=int8), out=result(int8)),
    case("mask", ops.SelectV2(), flags(1, 1, 5, 9), fed(2, 3, 5, 9), -1e9, out=result("float32")),
    case("int64", ops.SelectV2(), flags(5, 1, 1), fed(3, 1, dtype=int64), fed(7, dtype=int64), out=result(int64)),
    case("bool", ops.SelectV2(), flags(67), flags(67), flags(67)),
]
