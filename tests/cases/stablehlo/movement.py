import numpy as np

from delegate.graph import Model
from delegate.ops import GraphBuilder
from delegate.ops.stablehlo.elementwise import StablehloAdd, StablehloMaximum
from delegate.ops.stablehlo.indexing import StablehloGather, StablehloScatter
from delegate.ops.stablehlo.windows import StablehloPad, StablehloReduceWindow
from tests.support.case import Case, case, fed


def starts(*shape, low=-3, high=7):
    return fed(*shape, dtype=np.int32, low=low, high=high)


def with_body(label, op, combine, *operands):
    """Subgraph 1 combines two values by `combine`, or else keeps the second."""

    def build(builder, random, *tensors):
        body = GraphBuilder("body")
        x, y = (body.input((), tensors[0].type) for _ in range(2))
        return Model(
            [builder.finish(builder.add(op, *tensors)), body.finish(body.add(combine, x, y) if combine else y)]
        )

    return Case(f"{op.name}-{label}", build, operands, delegated=False)


GATHER_ROWS = StablehloGather((2,), (0,), (0,), 2, (1, 4))
SCATTER_ROWS = StablehloScatter(False, (1,), (0,), (0,), 1, False, 1)
SCATTER_PATCHES = StablehloScatter(False, (0, 3), (1,), (2, 1), 1, False, 1)

CASES = [
    case("cut-to-nothing", StablehloPad((-3, 1), (0, 0), (0, 0)), fed(3, 2), 0.5, left_to_host=True),
    case("cut-past-nothing", StablehloPad((1, -4), (0, -2), (0, 1)), fed(3, 2), 0.5, left_to_host=True),
    case("of-nothing", StablehloPad((1, 1), (1, 0), (2, 0)), fed(0, 2), 0.5, left_to_host=True),
    case("spread-and-cut", StablehloPad((1, -2, 0), (-1, 3, 0), (2, 1, 0)), fed(3, 4, 2), 0.5, left_to_host=True),
    case("rows", GATHER_ROWS, fed(5, 4), starts(2, 3, 1), delegated=False),
    # LiteRT never returns if the axis of the coordinates is only implied.
    case(
        "implied-axis",
        GATHER_ROWS,
        fed(5, 4),
        starts(2, 3),
        delegated=False,
        expected=lambda x, rows: [x.take(rows, 0, mode="clip")],
    ),
    case(
        "patches",
        StablehloGather((0, 2), (1,), (2, 1), 0, (2, 1, 3)),
        fed(3, 5, 6, dtype=np.int8),
        starts(2, 4, 3),
        delegated=False,
    ),
    with_body("replace", SCATTER_ROWS, None, fed(5, 4), starts(12, 1), fed(12, 4)),
    with_body("add", SCATTER_PATCHES, StablehloAdd(), fed(3, 5, 6), starts(4, 2, 9), fed(2, 4, 9, 3)),
    with_body(
        "max",
        StablehloReduceWindow((2, 3), (2, 1), (1, 2), (2, 1), (1, 0, -1, 2), 1),
        StablehloMaximum(),
        fed(7, 5),
        -1.0,
    ),
    with_body("sum", StablehloReduceWindow((3,), body_subgraph_index=1), StablehloAdd(), starts(9), 5),
]
