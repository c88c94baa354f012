"""What the table of cases cannot say about recurrent ops: drawn forms, long runs, LiteRT's faults and refusals."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from delegate.graph import TensorType
from delegate.ops import Activation
from delegate.ops.recurrent.lstm import BidirectionalSequenceLstm, Lstm, UnidirectionalSequenceLstm
from delegate.ops.recurrent.rnn import BidirectionalSequenceRnn
from tests.cases import recurrent as forms
from tests.support.engines import assert_same, engine, oracle, run, to_bytes

TANH = Activation.TANH
BY_NAME = {case.name: case for case in forms.CASES}


def on_numpy(model, *feeds):
    return run(engine(to_bytes(model), "numpy")[0], *feeds)


def on_litert(model, *feeds):
    return run(oracle(to_bytes(model)), *feeds)


@settings(max_examples=60)
@given(st.data(), st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_drawn_lstm_gives_litert_answer(data, is_integer, time_major, normalized, coupled):
    shape = data.draw(st.tuples(st.integers(1, 6), st.integers(1, 6), st.integers(1, 20)))
    cells, outputs = data.draw(st.integers(8, 40)), data.draw(st.none() | st.integers(1, 9))
    clips = {name: data.draw(st.sampled_from([0, 0.4, 30])) for name in ("cell_clip", "proj_clip")}
    op, form = UnidirectionalSequenceLstm(TANH, time_major=time_major, **clips), {"coupled": coupled}
    # LiteRT's integer peepholes are right only with as many outputs as cells.
    if data.draw(st.booleans()) and not (is_integer and outputs):
        form["peephole"] = forms.sixteen_bits if is_integer else forms.real
    if is_integer:
        form["cell_scale"] = 2.0 ** data.draw(st.integers(-15, -9))
    case = (forms.integer_lstm if is_integer else forms.lstm)("drawn", op, shape, cells, outputs, normalized, **form)
    assert_same(on_numpy(case.model(), *case.feeds()), on_litert(case.model(), *case.feeds()))


@pytest.mark.parametrize("name", ["SVDF-rank-2", "SVDF-int8", "UNIDIRECTIONAL_SEQUENCE_LSTM-int8"])
def test_state_lasts_through_many_invokes(name):
    model, feeds = BY_NAME[name].model(), BY_NAME[name].feeds() * 5
    assert_same(on_numpy(model, *feeds), on_litert(model, *feeds))


def test_an_empty_sequence_gives_an_empty_output():
    case = forms.lstm("empty", UnidirectionalSequenceLstm(TANH), (2, 0, 3), 4)
    assert_same(on_numpy(case.model(), case.feeds()[0]), [np.zeros((2, 0, 4), np.float32)])


@pytest.mark.parametrize(
    ("make", "op", "arguments"),
    [
        # LiteRT runs the whole sequence once for each step.
        (forms.bidirectional_rnn, BidirectionalSequenceRnn(TANH, time_major=True), ((4, 4), None, forms.hybrid)),
        # It steps through the auxiliary input by the depth of the other.
        (forms.bidirectional_rnn, BidirectionalSequenceRnn(TANH, time_major=True), ((4, 4), 2)),
        # It steps through the states by the width of the merged output.
        (forms.bidirectional_lstm, BidirectionalSequenceLstm(TANH, merge_outputs=True), ([(4, None)] * 2,)),
    ],
)
def test_a_layout_that_litert_gets_wrong_equals_the_other_layout(make, op, arguments):
    ours, theirs = (
        make("", x, (3, 3, 5), *arguments) for x in (op, dataclasses.replace(op, time_major=not op.time_major))
    )
    feed = ours.feeds()[0]
    expected = on_litert(theirs.model(), [np.ascontiguousarray(x.swapaxes(0, 1)) for x in feed])
    assert_same(on_numpy(ours.model(), feed), [x.swapaxes(0, 1) for x in expected])


def test_a_float_lstm_with_no_activation_outputs_its_gated_cell():
    """LiteRT outputs the cell gate in its place. On a first step, RELU is the same wherever the cell is positive."""
    plain, rectified = (
        forms.lstm("", Lstm(activation), (9, 3), 4) for activation in (Activation.NONE, Activation.RELU)
    )
    (ours,), expected = on_numpy(plain.model(), plain.feeds()[0]), on_litert(rectified.model(), plain.feeds()[0])
    assert ours.min() < 0 < ours.max()
    assert_same([np.maximum(ours, 0)], expected)


def omit(position):
    return lambda node: node.inputs.__setitem__(position, None)


def change(position, **fields):
    return lambda node: vars(node.inputs[position]).update(fields)


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        ("LSTM-plain", omit(1), "input gate's weights"),
        ("LSTM-plain", omit(18), "its state"),
        ("LSTM-plain", lambda node: node.inputs.pop(), "20 or 24 inputs, not 19"),
        ("LSTM-plain", change(19, shape=(2, 5)), "does not fit a batch of 3"),
        ("LSTM-plain", change(0, shape=(3, 8)), r"weights must have shape \[5, 8\]"),
        ("LSTM-plain", change(19, type=TensorType.INT16), "is INT16, and only FLOAT32"),
        ("LSTM-everything", omit(10), "only some of its gates have peephole"),
        ("LSTM-everything", omit(16), "projection bias but no projection"),
        ("LSTM-basic", omit(3), "none of them omitted"),
        ("LSTM-int8-normalized", lambda node: node.intermediates.clear(), "5 intermediates, not 0"),
        ("LSTM-int8-normalized", lambda node: node.intermediates.extend(node.intermediates[:1] * 7), "8-bit gates"),
        ("RNN-relu", change(4, is_variable=False, data=np.zeros((3, 5), np.float32)), "must be a variable"),
        ("BIDIRECTIONAL_SEQUENCE_RNN-auxiliary", omit(9), "auxiliary input and its weights go together"),
        ("SVDF-rank-2", change(4, shape=(3, 39)), r"state must have shape \[3, 40\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_operands_that_do_not_fit_are_refused_at_allocation(name, damage, complaint):
    model = BY_NAME[name].model()
    damage(model.subgraphs[0].nodes[0])
    with pytest.raises(RuntimeError, match=complaint):
        on_numpy(model)
