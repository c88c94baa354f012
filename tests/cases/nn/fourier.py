import numpy as np

from delegate.graph import TensorType
from delegate.ops.elementwise.arithmetic import Mul
from delegate.ops.elementwise.casting import Cast, ComplexAbs, Imag, Real
from delegate.ops.movement.rearranging import Reshape, Squeeze
from delegate.ops.nn.fourier import Rfft2D
from tests.support.case import Case, case, fed, result


def spectrogram(builder, random, x, gains):
    """Complex values pass through each kind of op that takes them, and are results too."""
    spectra = builder.add(Squeeze((1,)), builder.add(Rfft2D(), x, [1, 128], type=TensorType.COMPLEX64))
    filtered = builder.add(Mul(), builder.add(Reshape(), spectra, [2, 3, 65]), gains)
    parts = ComplexAbs(), Real(), Imag(), Cast()
    return [filtered, *(builder.add(op, filtered, type=TensorType.FLOAT32) for op in parts)]


def any_length(height, width, **fields):
    """LiteRT takes only powers of two."""

    def expected(x):
        return [np.fft.rfft2(x.astype(np.float64), (height, width)).astype(np.complex64)]

    x, out = fed(2, height, width), result(np.complex64)
    return case(f"{height}-by-{width}", Rfft2D(), x, [height, width], out=out, expected=expected, **fields)


CASES = [
    case(label, Rfft2D(), fed(*shape), lengths, out=result(np.complex64))
    for label, shape, lengths in [
        ("frames", (5, 1, 50), [1, 64]),
        ("padded-and-cut", (2, 3, 20), [4, 16]),
        ("cut-and-padded", (11, 3), [8, 4]),
        ("two-stages", (7, 1, 400), [1, 512]),
        ("three-stages", (1, 16384), [1, 16384]),
        ("tall", (2, 100, 130), [128, 128]),
    ]
]
CASES.append(
    case(
        "width-1",
        Rfft2D(),
        fed(4, 1),
        [4, 1],
        out=result(np.complex64),
        expected=lambda x: [(np.exp(-0.5j * np.pi * np.outer(range(4), range(4))) @ x).astype(np.complex64)],
    )
)
CASES += [
    Case(
        "RFFT2D-spectrogram", spectrogram, (fed(6, 1, 128), fed(65, dtype=np.complex64, values=np.exp(1j * np.r_[:65])))
    ),
    any_length(1, 400),
    any_length(3, 101),
    any_length(1, 4001, delegated=False),
]
