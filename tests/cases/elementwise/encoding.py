import numpy as np

from delegate.graph import TensorType
from delegate.ops.elementwise.encoding import Densify, Dequantize, FakeQuant, Quantize
from tests.support.case import case, fed, result
from tests.support.weights import packed, sparse

FLOATS = result(np.float32)
SCALES = [0.02, 0.05, 0.011]
HALVES = np.arange(-300, 300) / 8


def _requantize(source, scale, zero_point, out, **fields):
    label = f"{np.dtype(source)}-to-{np.dtype(out.dtype)}-by-{scale / out.scale:.2g}"
    return case(label, Quantize(), fed(9, 67, dtype=source, scale=scale, zero_point=zero_point, **fields), out=out)


CASES = [
    case("int8", Quantize(), fed(2, 9, 67), out=result(np.int8, 0.027, -9)),
    case("uint8-halves", Quantize(), fed(600, values=HALVES), out=result(np.uint8, 0.25, 131)),
    case("int16", Quantize(), fed(40, 67), out=result(np.int16, 0.00011)),
    case("per-channel", Quantize(), fed(3, 5, 7), out=result(np.int8, SCALES, [3, -20, 0])),
    _requantize(np.uint8, 0.1, 130, result(np.int8, 0.1, 2)),
    _requantize(np.int8, 0.1, -128, result(np.uint8, 0.1, 0)),
    _requantize(np.int8, 0.1, 7, result(np.int8, 0.1, -50)),
    _requantize(np.int8, 0.1, 7, result(np.uint8, 0.4, 99)),
    _requantize(np.int8, 0.1, 7, result(np.int16, 0.0003)),
    _requantize(np.int16, 0.001, 0, result(np.int8, 0.21, -3)),
    _requantize(np.int16, 0.001, 0, result(np.int32, 0.00007)),
    _requantize(np.int32, 0.001, 0, result(np.int16, 0.03), low=-(10**6), high=10**6),
    case("int8", Dequantize(), fed(9, 67, dtype=np.int8, scale=0.027, zero_point=-9), out=FLOATS),
    case("uint8", Dequantize(), fed(dtype=np.uint8, scale=0.027, zero_point=140), out=FLOATS),
    case("int16", Dequantize(), fed(67, dtype=np.int16, scale=0.00011), out=FLOATS),
    case(
        "per-channel",
        Dequantize(),
        fed(2, 3, 7, dtype=np.int8, scale=SCALES, zero_point=[3, -2, 0], axis=1),
        out=FLOATS,
    ),
    case("fed-float16", Dequantize(), fed(5, 7, dtype=np.float16), out=FLOATS, delegated=False),
    *(
        case(type.name.lower(), Dequantize(), packed(3, 7, type=type, scale=SCALES), out=FLOATS, delegated=False)
        for type in (TensorType.INT4, TensorType.UINT4, TensorType.INT2)
    ),
    case("eight-bits", FakeQuant(-3.1, 2.5, 8), fed(9, 67)),
    case("above-zero", FakeQuant(0.4, 3, 4), fed(67)),
    case("blocks", Densify(), sparse(2, 3, 12, block=4), delegated=False),
]
