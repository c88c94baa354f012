import numpy as np

from delegate.graph import TensorType
from tests.support.case import fed, result, stored
from tests.support.flex import each_of, flex, op_case

X, ROW, POSITIVE = fed(2, 19), fed(19), fed(2, 19, low=0.1, high=4)
WHOLE, DIVISOR = fed(2, 19, dtype=np.int32), fed(4, 1, 1, dtype=np.int32, values=[-7, -1, 3, 50])
SPECIAL = fed(8, values=[-np.inf, -2.5, -0.5, 0, 0.5, 1.5, np.inf, np.nan])
FLAGS, DOUBLE = fed(2, 19, dtype=bool), fed(2, 7, dtype=np.float64)
COMPLEX = fed(3, dtype=np.complex64, values=[1 + 2j, -0.5 - 1j, 3j])
BOOL = TensorType.BOOL

CASES = [
    each_of("signs", "Abs Neg Sign Square Floor Ceil Round Rint", X),
    each_of("activations", "Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sigmoid Tanh", fed(2, 19, low=-8, high=8)),
    each_of("positive", "Sqrt Rsqrt Reciprocal Log Log1p Exp Expm1", POSITIVE),
    each_of("trigonometry", "Sin Cos Tan Asin Acos Atan", fed(2, 19, low=-1, high=1)),
    each_of("hyperbolic", "Sinh Cosh Asinh Atanh", fed(19, low=-0.99, high=0.99), delegated=False),
    each_of("acosh", "Acosh", fed(19, low=1, high=9), delegated=False),
    each_of("erf", "Erf Erfc", fed(3, 19)),
    each_of("erf-tiny", "Erf", fed(19, low=-1e-6, high=1e-6)),
    each_of("erfc-tail", "Erfc", fed(19, low=4, high=4.5)),
    each_of("special", "Erf Erfc Softplus Sigmoid Round Atan", SPECIAL),
    each_of("unary-float64", "Erf Erfc Sigmoid Elu Abs Softmax LogSoftmax", DOUBLE, delegated=False),
    each_of("tests", "IsNan IsInf IsFinite", SPECIAL, type=BOOL),
    each_of("arithmetic", "Add AddV2 Sub Mul Div RealDiv Maximum Minimum SquaredDifference Atan2", X, ROW),
    each_of("infinities-stay", "AddV2 Sub Mul RealDiv AddN", SPECIAL, fed(8, low=1, high=2)),
    each_of("remainders", "FloorDiv FloorMod Mod", X, ROW),
    each_of("power", "Pow", POSITIVE, ROW),
    each_of("no-nan", "DivNoNan MulNoNan", SPECIAL, fed(2, 1, values=[0, 2])),
    each_of("gradients", "ReluGrad SigmoidGrad TanhGrad", X, X),
    each_of("integers", "AddV2 Mul Div FloorDiv FloorMod Mod BitwiseAnd BitwiseOr BitwiseXor", WHOLE, DIVISOR),
    each_of("integers-unary", "Invert Abs Sign Relu6", WHOLE),
    each_of("bytes-wrap", "AddV2 Sub Mul", fed(19, dtype=np.uint8), fed(19, dtype=np.uint8)),
    each_of("binary-float64", "AddV2 Mul RealDiv", DOUBLE, DOUBLE, delegated=False),
    each_of("binary-complex", "AddV2 Sub RealDiv", COMPLEX, COMPLEX, delegated=False),
    each_of("complex-product", "Mul", COMPLEX, COMPLEX),
    each_of("unary-complex", "Conj Exp Neg", COMPLEX, delegated=False),
    each_of("parts", "Real Imag ComplexAbs", COMPLEX, type=TensorType.FLOAT32),
    each_of("angle", "Angle", COMPLEX, type=TensorType.FLOAT32, delegated=False),
    each_of("complex", "Complex", SPECIAL, SPECIAL, type=TensorType.COMPLEX64, delegated=False),
    each_of(
        "comparisons",
        "Equal NotEqual Less LessEqual Greater GreaterEqual",
        *[fed(2, 19, dtype=np.int32, low=0, high=2)] * 2,
        type=BOOL,
    ),
    each_of("logic", "LogicalAnd LogicalOr", FLAGS, FLAGS),
    each_of("not", "LogicalNot", FLAGS),
    each_of("rows", "Select", fed(2, dtype=bool, values=[True, False]), X, X, type=TensorType.FLOAT32),
    each_of("broadcast", "SelectV2", FLAGS, X, ROW, type=TensorType.FLOAT32),
    op_case("scalars", flex("ClipByValue"), X, -1.0, 2.0),
    op_case("to-int32", flex("Cast"), X, out=result(np.int32)),
    op_case("channels-last", flex("BiasAdd"), fed(2, 3, 5), stored(5)),
    op_case("channels-first", flex("BiasAdd", data_format="NCHW"), fed(2, 3, 2, 5), stored(3)),
]
