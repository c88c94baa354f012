"""Dynamic-range ops on the inputs where their quantization is delicate: ties, NaN and infinities."""

import numpy as np
import pytest

from delegate.ops import Activation
from delegate.ops.nn.batch_matmul import BatchMatMul
from delegate.ops.nn.convolution import Conv2D, DepthwiseConv2D, FullyConnected
from delegate.ops.nn.transposed_convolution import TransposeConv
from delegate.ops.recurrent.lstm import Lstm, UnidirectionalSequenceLstm
from delegate.ops.recurrent.rnn import Rnn, UnidirectionalSequenceRnn
from delegate.ops.recurrent.svdf import Svdf
from tests.cases.quantized.compressed_products import ASYMMETRIC, WITHOUT_XNNPACK
from tests.cases.recurrent import hybrid, lstm, real, rnn, state
from tests.support.case import case, fed, stored
from tests.support.engines import PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes
from tests.support.weights import hybrid_case, int8, packed

ROWS, TANH = 40, Activation.TANH
IMAGES = (ROWS, 2, 2, 4)
LAYERS = [
    hybrid_case("per-channel", Conv2D(), IMAGES, int8(5, 2, 2, 4)),
    hybrid_case("one-scale", Conv2D(), IMAGES, int8(5, 2, 2, 4), per_channel=False),
    hybrid_case("per-channel", DepthwiseConv2D(), IMAGES, int8(1, 2, 2, 4)),
    hybrid_case("per-channel", TransposeConv(), IMAGES, int8(5, 2, 2, 4), wanted=[ROWS, 2, 2, 5]),
    hybrid_case("asymmetric", FullyConnected(**ASYMMETRIC), (ROWS, 16), int8(5, 16)),
    hybrid_case("symmetric", FullyConnected(), (ROWS, 16), int8(5, 16)),
    case("blocks", FullyConnected(), fed(ROWS, 32), packed(4, 32, block_size=32), stored(4), resolver=WITHOUT_XNNPACK),
    hybrid_case("asymmetric", BatchMatMul(**ASYMMETRIC), (ROWS, 1, 16), int8(16, 5)),
    hybrid_case("symmetric", BatchMatMul(), (ROWS, 1, 16), int8(16, 5)),
    lstm("asymmetric", Lstm(TANH, **ASYMMETRIC), (ROWS, 16), 3, matrix=hybrid),
    lstm("symmetric", UnidirectionalSequenceLstm(TANH), (ROWS, 1, 16), 3, matrix=hybrid),
    rnn("symmetric", Rnn(TANH), (ROWS, 16), 3, hybrid),
    rnn("asymmetric", UnidirectionalSequenceRnn(**ASYMMETRIC), (ROWS, 1, 16), 3, hybrid),
    case("asymmetric", Svdf(1, **ASYMMETRIC), fed(ROWS, 16), hybrid(4, 16), hybrid(4, 2), real(4), state(ROWS, 8)),
]


def midway_rows(count, length, unit_bits):
    """Whole multiples of a unit that is often half a step. Units of few bits make the zero point an exact tie too."""
    random = np.random.default_rng(unit_bits)
    span = random.choice([2, 6, 10, 30, 34, 102, 170, 510], (count, 1))
    above = random.integers(0, span, endpoint=True)
    whole = random.integers(above - span, above, (count, length), endpoint=True)
    whole[:, -2:] = np.hstack([above - span, above])
    whole[::5] = random.integers(-254, 254, whole[::5].shape)
    whole[::5, -1] = 254
    unit = random.integers(1, 2**unit_bits, (count, 1)) / 2**unit_bits / 2 ** np.ceil(np.log2(span))
    return np.float32(whole) * np.float32(unit)


def check(layer, path, rows):
    content, feed = to_bytes(layer.model()), [rows.reshape(layer.feeds()[0][0].shape)]
    interpreter, opencl = engine(content, path, layer.resolver)
    results = run(interpreter, feed)
    assert_same(results, run(oracle(content, layer.resolver), feed))
    if opencl:
        assert_fully_delegated(opencl)
    return results[0]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
def test_ties_and_nan_are_quantized_as_in_litert(layer, path):
    rows = midway_rows(ROWS, layer.feeds()[0][0].size // ROWS, 14)
    # Before the extremes of its row, since LiteRT forgets some of those that it met before a NaN.
    rows[:10, 3] = np.nan
    assert np.isfinite(check(layer, path, rows)).all()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("asymmetric", [False, True])
@pytest.mark.parametrize(("length", "unit_bits"), [(5, 24), (16, 14), (19, 24)])
def test_each_value_of_many_rows_gets_litert_step(length, unit_bits, asymmetric, path):
    identity = int8(length, length, values=np.eye(length), scale=1)
    layer = case("identity", FullyConnected(asymmetric_quantize_inputs=asymmetric), fed(20_000, length), identity, None)
    check(layer, path, midway_rows(20_000, length, unit_bits))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("asymmetric", [False, True])
def test_an_infinity_spoils_only_its_own_row(asymmetric, path):
    layer = hybrid_case("infinite", FullyConnected(asymmetric_quantize_inputs=asymmetric), (ROWS, 16), int8(5, 16))
    rows = midway_rows(ROWS, 16, 14)
    rows[:2, 3] = np.inf, -np.inf
    assert np.isfinite(check(layer, path, rows)[2:]).all()
