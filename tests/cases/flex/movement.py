import numpy as np

from delegate.graph import TensorType
from delegate.ops.movement.padding import MirrorMode
from tests.support.case import fed, result
from tests.support.flex import each_of, flex, graph_case, op_case

X = fed(2, 3, 4)


def views(builder, random, x):
    add = builder.add
    return [
        add(flex("Identity"), x),
        add(flex("StopGradient"), x),
        add(flex("Reshape"), x, [4, -1]),
        add(flex("Squeeze", squeeze_dims=(1,)), add(flex("ExpandDims"), x, 1)),
        add(flex("Slice"), x, [0, 1, 1], [-1, 2, 2]),
        add(flex("ReverseV2"), x, [0, -1]),
        add(flex("Tile"), x, [1, 2, 1]),
        add(flex("BroadcastTo"), x, [2, 2, 3, 4]),
        *builder.add_node(flex("Split", num_splits=2), 2, x).outputs,
        *builder.add_node(flex("SplitV", num_splits=2), x, [1, -1], 1).outputs,
        *builder.add_node(flex("Unpack", num=3, axis=-2), x).outputs,
    ]


def copies(builder, random, x, y):
    add, widths = builder.add, [[0, 0], [1, 2], [2, 0]]
    return [
        add(flex("Pack", values_count=2, axis=1), x, y),
        add(flex("ConcatV2", N=3), x, y, x, -1),
        add(flex("Pad"), x, widths),
        add(flex("PadV2"), x, widths, 1.5),
        add(flex("MirrorPad", mode=MirrorMode.SYMMETRIC), x, widths),
        add(flex("Roll"), x, [1, -6, 2], [1, 2, 1]),
        add(flex("MatrixBandPart"), x, -1, 0),
        add(flex("MatrixBandPart"), x, 1, 2),
    ]


def from_shapes(builder, random, x):
    add, whole = builder.add, TensorType.INT32
    shape, size = add(flex("Shape"), x, type=whole), add(flex("Size"), x, type=whole)
    return [
        add(flex("AddV2"), x, add(flex("Fill"), [4], 2.0)),
        add(flex("AddV2"), x, add(flex("ZerosLike"), x)),
        add(flex("AddV2"), x, add(flex("Range"), 0.1, 1.2, 0.3)),
        add(flex("BroadcastTo"), x, add(flex("BroadcastArgs"), shape, [5, 1, 1, 1])),
        add(flex("RealDiv"), x, add(flex("Cast"), size, type=TensorType.FLOAT32)),
    ]


def indices(*shape, below):
    return fed(*shape, dtype=np.int32, low=0, high=below - 1)


CASES = [
    graph_case("-views", views, X),
    graph_case("-copies", copies, X, X),
    graph_case("-shapes", from_shapes, X),
    op_case("rank-7", flex("Transpose"), fed(2, 1, 3, 2, 1, 2, 2), [6, 0, 2, 4, 1, 5, 3]),
    op_case("float64", flex("Transpose"), fed(2, 3, dtype=np.float64), [1, 0], delegated=False),
    op_case(
        "rank-6",
        flex("StridedSlice", end_mask=1, ellipsis_mask=2, new_axis_mask=4),
        fed(3, 2, 1, 2, 2, 5),
        [1, 0, 0, 4],
        [0, 0, 0, 0],
        [1, 1, 1, -2],
    ),
    op_case("idle-bits", flex("StridedSlice", begin_mask=1, shrink_axis_mask=1, new_axis_mask=2), X, [1], [2], [1]),
    op_case("image", flex("SpaceToBatchND"), fed(1, 5, 4, 3), [2, 2], [[1, 0], [0, 2]]),
    op_case("two-last-axes", flex("SpaceToBatchND"), fed(2, 5, 2, 3), [3], [[0, 1]]),
    op_case("volume", flex("BatchToSpaceND"), fed(8, 2, 1, 2, 3), [2, 2, 2], [[0, 1], [0, 0], [1, 0]]),
    op_case("no-last-axis", flex("BatchToSpaceND"), fed(4, 2, 3), [2, 2], [[0, 0], [1, 1]]),
    op_case("twos", flex("DepthToSpace", block_size=2), fed(1, 2, 3, 8)),
    op_case("twos", flex("SpaceToDepth", block_size=2), fed(1, 4, 2, 3)),
    op_case("batched", flex("GatherV2", batch_dims=1), X, indices(2, 5, below=4), 2),
    op_case("rows", flex("GatherNd"), X, indices(5, 2, below=2)),
    op_case("lengths", flex("ReverseSequence", seq_dim=1), X, indices(2, below=4)),
    op_case("first-axis", flex("OneHot", axis=0), indices(5, below=4), 3, 1.0, -1.0, out=result(np.float32)),
    op_case(
        "rows", flex("ScatterNd"), indices(5, 1, below=3), fed(5, 2), [3, 2], out=result(np.float32), delegated=False
    ),
    each_of("scatter", "TensorScatterUpdate TensorScatterAdd", X, [[1, 2], [0, 0]], fed(2, 4), delegated=False),
    *(
        op_case(label, flex("BroadcastGradientArgs"), fed(3, dtype=np.int32, values=[2, 1, 1]), other, delegated=False)
        for label, other in [("broadcast", [5, 1]), ("equal", [2, 1, 1])]
    ),
]
