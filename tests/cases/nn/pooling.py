import numpy as np

from delegate.ops import Activation, Padding
from delegate.ops.nn.pooling import AveragePool2D, L2Pool2D, MaxPool2D
from tests.support.case import case, fed
from tests.support.operands import extremes

HALVING = {"filter_height": 3, "filter_width": 3, "stride_h": 2, "stride_w": 2}
UNEVEN = {"filter_height": 2, "filter_width": 4, "stride_h": 3, "stride_w": 1}
WHOLE = {"padding": Padding.VALID, "filter_height": 7, "filter_width": 6}
RELU6 = {"fused_activation_function": Activation.RELU6}

CASES = [
    case("halving", MaxPool2D(**HALVING), fed(2, 9, 8, 19)),
    case("negative-beside-padding", MaxPool2D(**UNEVEN), fed(1, 7, 5, 3, high=-1)),
    case("nan", MaxPool2D(filter_width=2), fed(1, 1, 6, 1, values=[1, np.nan, 2, 3, np.nan, -4])),
    case("extremes", MaxPool2D(filter_width=2), extremes(1, 1, 1)),
    case("clamped", MaxPool2D(Padding.VALID, **HALVING, **RELU6), fed(1, 6, 7, 8, low=-20, high=8)),
    case("int8", MaxPool2D(**HALVING, **RELU6), fed(1, 9, 8, 19, dtype=np.int8, scale=0.06, zero_point=9)),
    case("uint8", MaxPool2D(**UNEVEN), fed(2, 7, 5, 3, dtype=np.uint8, scale=0.1, zero_point=120)),
    case("int16", MaxPool2D(**UNEVEN), fed(1, 7, 5, 8, dtype=np.int16, scale=0.001)),
    case("halving", AveragePool2D(**HALVING), fed(2, 9, 8, 19)),
    case("extremes", AveragePool2D(filter_width=2), extremes(1, 1, 1)),
    case("whole-image", AveragePool2D(**WHOLE, **RELU6), fed(1, 7, 6, 40)),
    case("window-beyond-image", AveragePool2D(filter_height=5, filter_width=8), fed(1, 2, 3, 1)),
    case("int8", AveragePool2D(**UNEVEN), fed(2, 7, 5, 19, dtype=np.int8, scale=0.1, zero_point=9)),
    case("uint8", AveragePool2D(**WHOLE), fed(1, 7, 6, 40, dtype=np.uint8, scale=0.1, zero_point=120)),
    case("int16", AveragePool2D(**HALVING, **RELU6), fed(1, 9, 8, 3, dtype=np.int16, scale=0.001)),
    case("halving", L2Pool2D(**HALVING), fed(2, 9, 8, 5)),
]
