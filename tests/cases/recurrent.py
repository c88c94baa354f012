import dataclasses

import numpy as np

from delegate.graph import Tensor, TensorType
from delegate.ops import Activation
from delegate.ops.recurrent.lstm import BidirectionalSequenceLstm, KernelType, Lstm, UnidirectionalSequenceLstm
from delegate.ops.recurrent.rnn import BidirectionalSequenceRnn, Rnn, UnidirectionalSequenceRnn
from delegate.ops.recurrent.svdf import Svdf
from tests.support.case import Operand, case, fed, result, stored

TANH, RELU = Activation.TANH, Activation.RELU
ASYMMETRIC = {"asymmetric_quantize_inputs": True}


class State(Operand):
    def add_to(self, builder, random):
        tensor = Tensor("state", TensorType.of(self.dtype), self.shape, None, self.quantization, is_variable=True)
        builder.graph.tensors.append(tensor)
        return tensor


def state(*shape, **fields):
    return State(shape, is_constant=True, **fields)


def real(*shape):
    return stored(*shape, low=-0.6, high=0.6)


def varying(*shape):
    return fed(*shape, low=-0.6, high=0.6)


def hybrid(*shape):
    return stored(*shape, dtype=np.int8, low=-127, scale=0.004)


def mislabelled(*shape):
    return stored(*shape, dtype=np.uint8, scale=0.004)


def by_gate(make, *shape, coupled=False):
    """Each gate has a scale of its own."""
    gates = [make(*shape) for _ in range(4)]
    gates = [dataclasses.replace(x, scale=x.scale and x.scale * (1 + 0.13 * index)) for index, x in enumerate(gates)]
    return [None, *gates[1:]] if coupled else gates


def lstm_weights(depth, cells, outputs=None, matrix=real, vector=real, peephole=None, coupled=False, diagonal=False):
    """The 17 that every LSTM lists. Given `outputs`, it has a projection."""
    recurrent = (real, cells) if diagonal else (matrix, cells, outputs or cells)
    return [
        *by_gate(matrix, cells, depth, coupled=coupled),
        *by_gate(*recurrent, coupled=coupled),
        *(by_gate(peephole, cells, coupled=coupled)[:3] if peephole else [None] * 3),
        *by_gate(vector, cells, coupled=coupled),
        *([matrix(outputs, cells), vector(outputs)] if outputs else [None] * 2),
    ]


def batch_of(op, shape):
    return shape[getattr(op, "time_major", False)]


def lstm(label, op, shape, cells, outputs=None, normalized=False, **form):
    weights, batch = lstm_weights(shape[-1], cells, outputs, **form), batch_of(op, shape)
    norms = by_gate(real, cells, coupled=form.get("coupled", False)) if normalized else []
    return case(label, op, fed(*shape), *weights, state(batch, outputs or cells), state(batch, cells), *norms)


def integer_lstm(label, op, shape, cells, outputs=None, normalized=False, cell_scale=2**-11, **form):
    def bias(size):
        return stored(size, dtype=np.int32, low=-9000, high=9000, scale=1e-4)

    batch, output = batch_of(op, shape), {"dtype": np.int8, "scale": 0.0083, "zero_point": -3}
    plain = case(
        label,
        op,
        fed(*shape, dtype=np.int8, scale=0.021, zero_point=11),
        *lstm_weights(shape[-1], cells, outputs, hybrid, bias, **form),
        state(batch, outputs or cells, **output),
        state(batch, cells, dtype=np.int16, scale=cell_scale),
        *(by_gate(sixteen_bits, cells, coupled=form.get("coupled", False)) if normalized else [None] * 4),
        out=result(**output),
    )

    def build(builder, random, *tensors):
        built = plain.build(builder, random, *tensors)
        parts = [*by_gate(lambda: state(0, dtype=np.int16, scale=3e-4)), state(0, **output)]
        builder.graph.nodes[0].intermediates = [part.add_to(builder, random) for part in parts]
        for tensor in builder.graph.nodes[0].intermediates:
            tensor.is_variable = False
        return built

    return dataclasses.replace(plain, build=build)


def sixteen_bits(*shape):
    return stored(*shape, dtype=np.int16, scale=3e-5)


def bidirectional_lstm(label, op, shape, sizes, auxiliary=None, matrix=real, crossed=True, **form):
    """`sizes` are the cells and outputs of each direction. `auxiliary` is the depth of the second input."""
    weights = [x for size in sizes for x in lstm_weights(shape[-1], *size, matrix, **form)]
    states = [state(batch_of(op, shape), width) for cells, outputs in sizes for width in (outputs or cells, cells)]
    crossing = [x for cells, _ in sizes for x in by_gate(matrix, cells, auxiliary)] if auxiliary and crossed else None
    second = auxiliary and fed(*shape[:2], auxiliary)
    return case(label, op, fed(*shape), *weights, *states, second, *(crossing or [None] * 8))


def rnn_operands(op, shape, units, matrix=real):
    return [matrix(units, shape[-1]), matrix(units, units), real(units), state(batch_of(op, shape), units)]


def rnn(label, op, shape, units, matrix=real):
    return case(label, op, fed(*shape), *rnn_operands(op, shape, units, matrix))


def bidirectional_rnn(label, op, shape, sizes, auxiliary=None, matrix=real, crossed=True):
    directions = [x for units in sizes for x in rnn_operands(op, shape, units, matrix)]
    crossing = [matrix(units, auxiliary) if auxiliary and crossed else None for units in sizes]
    return case(label, op, fed(*shape), *directions, auxiliary and fed(*shape[:2], auxiliary), *crossing)


def basic_lstm(label, make_state):
    operands = fed(2, 5), make_state(2, 3), real(12, 8), real(12), make_state(2, 3)
    return case(label, Lstm(TANH, kernel_type=KernelType.BASIC), *operands)


UINT8, CELL = {"dtype": np.uint8, "scale": 2**-7, "zero_point": 128}, {"dtype": np.int16, "scale": 2**-11}
Sequence, Both = UnidirectionalSequenceLstm, BidirectionalSequenceLstm

CASES = [
    lstm("plain", Lstm(TANH), (3, 7), 5),
    lstm("everything", Lstm(TANH, cell_clip=0.7, proj_clip=0.5), (2, 5), 9, 4, normalized=True, peephole=real),
    lstm("coupled-relu6", Lstm(Activation.RELU6), (1, 4), 17, coupled=True, peephole=real),
    lstm("hybrid", Lstm(TANH), (2, 7), 6, 3, matrix=hybrid, peephole=hybrid),
    integer_lstm("int8-normalized", Lstm(TANH, proj_clip=0.6), (3, 7), 19, 5, normalized=True, coupled=True),
    basic_lstm("basic", fed),
    basic_lstm("basic-variables", state),
    case(
        "basic-uint8",
        Lstm(TANH, kernel_type=KernelType.BASIC),
        *(fed(3, 7, **UINT8), fed(3, 19, **UINT8), stored(76, 26, dtype=np.uint8, scale=0.011, zero_point=119)),
        *(stored(76, dtype=np.int32, scale=0.011 / 128), fed(3, 19, **CELL)),
        out=[result(**UINT8), result(**CELL), result(**UINT8), result(np.int16, 2**-12)],
    ),
    lstm("batch-major", Sequence(TANH, cell_clip=10), (2, 4, 7), 16),
    lstm("time-major", Sequence(TANH, time_major=True), (3, 2, 5), 7, 3, normalized=True, coupled=True, peephole=real),
    lstm("one-step", Sequence(RELU), (1, 1, 3), 1),
    lstm("diagonal", Sequence(TANH, diagonal_recurrent_tensors=True), (2, 3, 4), 5, diagonal=True),
    lstm("fed-weights", Sequence(TANH), (2, 2, 3), 4, 3, matrix=varying, vector=varying),
    lstm("hybrid-asymmetric", Sequence(TANH, **ASYMMETRIC), (2, 3, 6), 5, normalized=True, matrix=hybrid),
    integer_lstm("int8", Sequence(TANH, cell_clip=1.1), (2, 5, 9), 20),
    integer_lstm("int8-peephole", Sequence(TANH, time_major=True), (4, 3, 6), 7, 7, peephole=sixteen_bits),
    integer_lstm("int8-finest-cell", Sequence(TANH), (1, 3, 5), 33, cell_scale=2**-15),
    integer_lstm("int8-coarsest-cell", Sequence(TANH), (1, 3, 5), 33, cell_scale=2**-9),
    bidirectional_lstm("apart", Both(TANH), (2, 3, 5), [(4, 3)] * 2, peephole=real),
    bidirectional_lstm("auxiliary", Both(TANH, time_major=True, merge_outputs=True), (3, 2, 5), [(4, None)] * 2, 3),
    bidirectional_lstm("stacked", Both(TANH), (1, 3, 4), [(3, None)] * 2, 4, crossed=False, coupled=True),
    bidirectional_lstm("hybrid", Both(TANH, time_major=True), (2, 2, 5), [(4, None)] * 2, 5, hybrid),
    rnn("relu", Rnn(RELU), (3, 7), 5),
    rnn("sign-bit", Rnn(Activation.SIGN_BIT), (2, 3), 9),
    rnn("hybrid-uint8", Rnn(TANH), (2, 9), 4, mislabelled),
    rnn("batch-major", UnidirectionalSequenceRnn(TANH), (2, 4, 3), 17),
    rnn("no-activation", UnidirectionalSequenceRnn(time_major=True), (3, 2, 3), 4),
    rnn("hybrid", UnidirectionalSequenceRnn(RELU, time_major=True, **ASYMMETRIC), (3, 2, 6), 5, hybrid),
    bidirectional_rnn("auxiliary", BidirectionalSequenceRnn(TANH, merge_outputs=True), (2, 3, 4), (5, 3), 2),
    bidirectional_rnn("stacked", BidirectionalSequenceRnn(RELU, time_major=True), (3, 2, 4), (2, 7), 4, crossed=False),
    bidirectional_rnn("hybrid", BidirectionalSequenceRnn(TANH), (2, 3, 5), (4, 4), matrix=hybrid),
    case("rank-2", Svdf(2, RELU), fed(3, 7), real(10, 7), real(10, 4), real(5), state(3, 40)),
    case("no-bias-or-history", Svdf(1), fed(1, 3), varying(4, 3), varying(4, 1), None, state(1, 4)),
    case("hybrid", Svdf(3, TANH, **ASYMMETRIC), fed(2, 9), hybrid(6, 9), hybrid(6, 2), real(2), state(2, 12)),
    case(
        "int8",
        Svdf(2, RELU),
        *(fed(2, 9, dtype=np.int8, scale=0.02, zero_point=-5), hybrid(14, 9), sixteen_bits(14, 2)),
        *(stored(7, dtype=np.int32, low=-(10**7), high=10**7), state(2, 28, dtype=np.int16, scale=3e-4)),
        out=result(np.int8, 0.03, 9),
    ),
]
