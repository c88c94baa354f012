"""Bad indices and operands that do not agree, for the ops that move values."""

from dataclasses import replace

import numpy as np
import pytest

from delegate.graph import Graph, Node, Tensor, TensorType
from delegate.ops.custom.audio import Mfcc
from delegate.ops.elementwise.verifying import NumericVerify
from delegate.ops.movement import blocks, dilation, gathering, generating, padding, rearranging, scattering
from delegate.ops.movement.joining import Concatenation
from delegate.ops.movement.updating import DynamicUpdateSlice, MatrixSetDiag
from delegate.ops.nn import resampling
from delegate.ops.nn.embedding import EmbeddingLookup
from delegate.ops.reduction.sorting import TopKV2
from delegate.ops.stablehlo.indexing import StablehloGather
from tests.cases.custom.detection import FAST
from tests.support.case import case, fed, result, stored
from tests.support.engines import PATHS, assert_fully_delegated, assert_same, engine, oracle, run, to_bytes


def indices(*shape, dtype=np.int32):
    return fed(*shape, dtype=dtype, low=0, high=2)


READS = [
    case("int32", gathering.Gather(), stored(3, 4), indices(2)),
    case("batch-int64", gathering.Gather(1, 1), stored(2, 3), indices(2, 2, dtype=np.int64)),
    case("inner-axis", gathering.GatherND(), stored(9, 3), indices(1, 2)),
    case("rows", EmbeddingLookup(), indices(2), stored(3, 4, dtype=np.int8, scale=[1, 2, 3]), out=result(np.float32)),
]
WRITES = [
    case("rows", scattering.ScatterND(), indices(2, 1), stored(2), [3], out=result(np.float32)),
    case("rows", scattering.SparseToDense(), indices(2), [3], 1.0, 0.0, out=result(np.float32)),
]


@pytest.mark.parametrize(
    ("one", "path"),
    [pytest.param(one, path, id=f"{one.name}-{path}") for one in READS for path in PATHS]
    + [pytest.param(one, "numpy", id=one.name) for one in WRITES],
)
def test_an_index_out_of_range_is_an_error_that_does_not_last(one, path):
    content, ((good,), _) = to_bytes(one.model()), one.feeds()
    interpreter, opencl = engine(content, path)
    limits = np.iinfo(good.dtype)
    for index in (-1, 3, limits.min, limits.max):
        bad = good.copy()
        bad.flat[-1] = index
        with pytest.raises(RuntimeError, match="out of range"):
            run(interpreter, [bad])
    assert_same(run(interpreter, [good]), run(oracle(content), [good]))
    if opencl:
        assert_fully_delegated(opencl)


def test_numeric_verify_fails_when_asked_to():
    operands = fed(1, dtype=np.int8, scale=0.5, values=[4]), fed(1, values=[3.5])
    one = case("far", NumericVerify(2.0, True), *operands, out=result(np.float32))
    with pytest.raises(RuntimeError, match=r"differs by 1\.5"):
        run(engine(to_bytes(one.model()), "numpy")[0], *one.feeds())


def floats(*shape):
    return Tensor("x", TensorType.FLOAT32, shape)


def integers(*shape):
    return Tensor("indices", TensorType.INT32, shape)


DISAGREEMENTS = [
    (gathering.Gather(2), [floats(3, 4), integers(2)], "axis 2 is out of range"),
    (gathering.Gather(1, 1), [floats(3, 4), integers(2, 5)], "do not share 1 axes"),
    (gathering.Gather(), [floats(3, 4), floats(2)], "FLOAT32"),
    (gathering.GatherND(), [floats(3, 4), integers(2, 3)], "do not fit an input of rank 2"),
    (gathering.ReverseSequence(1, 0), [floats(3, 4), integers(2)], "3 sequences need"),
    (DynamicUpdateSlice(), [floats(3, 4), floats(1, 5), integers(2)], "does not fit into"),
    (MatrixSetDiag(), [floats(3, 4), floats(1)], "does not fit matrices"),
    (generating.Fill(), [[2, -1], floats()], "is not a shape"),
    (generating.BroadcastTo(), [floats(3, 2), [3, 1]], "does not broadcast"),
    (generating.Tile(), [floats(3, 2), [3]], "1 multiples for 2 axes"),
    (generating.Range(), [0, 5, 0], "do not lead"),
    (generating.OneHot(), [integers(2), -1, floats(), floats()], "must not be negative"),
    (padding.MirrorPad(), [floats(3), [[3, 0]]], "too short to mirror"),
    (padding.Pad(), [floats(3), [[-1, 0]]], "must not be negative"),
    (resampling.ResizeBilinear(), [floats(1, 2, 2, 1), [0, 3]], "positive height and width"),
    (blocks.SpaceToBatchND(), [floats(1, 5, 1), [2], [[0, 0]]], "do not divide"),
    (blocks.BatchToSpaceND(), [floats(2, 3, 1), [2], [[4, 3]]], "crops are larger"),
    (blocks.DepthToSpace(2), [floats(1, 2, 2, 6)], "whole blocks"),
    (rearranging.ReverseV2(), [floats(3, 4), [1, -1]], "named twice"),
    (rearranging.Transpose(), [floats(3, 4), [1, -1]], r"\[1, 1\] is not a permutation"),
    (rearranging.Transpose(), [floats(3, 4), [0]], r"not a permutation of the axes of \[3, 4\]"),
    (rearranging.Squeeze((-1,)), [floats(1, 4)], r"axes \[1\] of \[1, 4\] must have size 1"),
    (rearranging.StridedSlice(), [floats(3), [0], [3], [0]], "strides must not be zero"),
    (rearranging.StridedSlice(), [floats(3), [0, 0], [3, 3], [1, 1]], r"slices 2 axes of an input of shape \[3\]"),
    (rearranging.StridedSlice(ellipsis_mask=3), [floats(3), [0, 0], [3, 3], [1, 1]], "ellipsis_mask marks more"),
    (rearranging.Split(2**31 - 1), [0, floats(0)], "cannot make"),
    (rearranging.Unpack(2, 0), [floats(3)], "cannot make 2 parts"),
    (Concatenation(), [floats(3), integers(3)], "one type, not FLOAT32 and INT32"),
    (scattering.ScatterND(), [integers(2, 1), floats(2, 1), [3, 4]], r"must have shape \[2, 4\]"),
    (scattering.UnsortedSegmentSum(), [floats(3, 4), integers(4), 2], "do not fit an input"),
    (dilation.Dilate(), [floats(3), [0], floats()], "1 positive numbers"),
    (TopKV2(), [floats(3), 4], "no rows of 4"),
    (StablehloGather((1,), (0,), (5,), 1, (1, 4)), [floats(3, 4), integers(2, 1)], "not distinct axes"),
    (Mfcc(4000, 20, 10, 13), [floats(1, 2, 33), 16000], "13 coefficients from 10 bands"),
    (FAST, [floats(1, 9, 4), floats(1, 9, 8), floats(9, 4)], "do not fit 9 boxes and 5 classes"),
    (FAST, [floats(1, 9, 4), floats(1, 9, 6), floats(8, 4)], "anchors need shape"),
    (replace(FAST, nms_iou_threshold=0.0), [floats(1, 9, 4), floats(1, 9, 6), floats(9, 4)], "nms_iou_threshold"),
]


@pytest.mark.parametrize(("op", "operands", "message"), DISAGREEMENTS, ids=[row[0].name for row in DISAGREEMENTS])
def test_operands_that_do_not_agree_are_refused_at_allocation(op, operands, message):
    inputs = [x if isinstance(x, Tensor) else Tensor.of(np.array(x, np.int32)) for x in operands]
    output = floats()
    graph = Graph([*inputs, output], [Node(op, inputs, [output])], [x for x in inputs if not x.is_constant], [output])
    with pytest.raises(RuntimeError, match=f"{op.name}.*{message}"):
        engine(to_bytes(graph), "numpy")[0].allocate_tensors()
