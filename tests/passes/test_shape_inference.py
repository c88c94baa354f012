import numpy as np
import pytest

from delegate.errors import PreparationError
from delegate.graph import TensorType
from delegate.ops import REGISTRY, GraphBuilder
from delegate.ops.control.subgraphs import Composite, While
from delegate.passes.constant_folding import fold_constants
from delegate.passes.shape_inference import guess_shapes, infer_shapes
from tests.support.subgraphs import call, subgraph

ADD, NEG, RESHAPE, SHAPE, JOIN = (REGISTRY[name]() for name in ("ADD", "NEG", "RESHAPE", "SHAPE", "CONCATENATION"))


def test_folding_takes_what_follows_from_constants_and_not_from_shapes():
    builder = GraphBuilder()
    x, constant = builder.input((2,)), builder.add(NEG, builder.add(ADD, [1.0, 2.0], 1.0))
    total, shape = builder.add(ADD, x, constant), builder.add(SHAPE, x, type=TensorType.INT32)
    fold_constants(builder.finish(total, shape))
    assert (constant.data.tolist(), total.data, shape.data) == ([-2, -3], None, None)


def test_a_constant_far_larger_than_its_sources_is_not_folded():
    builder = GraphBuilder()
    outer = builder.add(ADD, np.zeros((2048, 1), np.float32), np.zeros(2048, np.float32))
    fold_constants(builder.finish(outer))
    assert not outer.is_constant


def test_shape_arithmetic_follows_the_present_input_shapes():
    builder = GraphBuilder()
    x, flat = builder.input((1, 1)), builder.input((6,))
    like_x = builder.add(RESHAPE, flat, builder.add(SHAPE, x, type=TensorType.INT32))
    x.shape = (3, 2)
    assert (infer_shapes(builder.finish(like_x)), like_x.shape) == (set(), (3, 2))


def test_what_follows_a_run_time_shape_is_unknown():
    builder = GraphBuilder()
    x = builder.input((6,))
    reshaped = builder.add(RESHAPE, x, builder.input((2,), TensorType.INT32))
    after, beside = builder.add(NEG, reshaped), builder.add(NEG, x)
    assert infer_shapes(builder.finish(after, beside)) == {reshaped, after}


def test_operands_that_do_not_agree_name_their_node():
    builder = GraphBuilder()
    x = builder.input((2,))
    graph = builder.finish(builder.add(ADD, x, [1.0, 2.0]))
    x.shape = (3,)
    with pytest.raises(PreparationError, match=r"ADD \(writing 'add_2'\)"):
        infer_shapes(graph)


@pytest.mark.parametrize(
    ("op", "grows", "shape"), [(Composite(1), True, (10,)), (While(1, 1), False, (5,)), (While(1, 1), True, None)]
)
def test_shapes_pass_through_subgraphs_unless_a_loop_changes_them(op, grows, shape):
    builder = GraphBuilder()
    x = builder.input((1,))
    body = subgraph([x], lambda inner, x: inner.add(JOIN, x, x) if grows else inner.add(NEG, x))
    (result,) = call(builder, op, [x], like=[x])
    graph, x.shape = builder.finish(result), (5,)
    assert (None if result in infer_shapes(graph, [graph, body]) else result.shape) == shape


def test_a_guess_lets_a_loop_keep_its_shapes_and_folds_nothing():
    builder = GraphBuilder()
    x = builder.input((1,))
    (looped,) = call(builder, While(1, 1), [x], like=[x])
    joined = builder.add(JOIN, looped, looped)
    shape = builder.add(SHAPE, joined, type=TensorType.INT32)
    reshaped = builder.add(RESHAPE, joined, shape)
    graph, x.shape = builder.finish(reshaped), (5,)
    guess_shapes(graph, infer_shapes(graph))
    assert (reshaped.shape, shape.data) == ((10,), None)
