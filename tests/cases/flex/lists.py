import numpy as np

from delegate.graph import TensorType
from tests.support.case import fed
from tests.support.flex import flex, graph_case

UNKNOWN = -1
LENGTHS = np.int64([2, 4, 5])


def adders(builder):
    """Functions that add a node which gives a list, and one which gives values."""

    def adder(usual):
        return lambda name, *inputs, type=usual, **attributes: builder.add(
            flex(f"TensorList{name}", **attributes), *inputs, type=type
        )

    return adder(TensorType.VARIANT), adder(TensorType.FLOAT32)


def reserved(builder, random, x, y):
    make, read = adders(builder)
    empty = make("Reserve", [UNKNOWN, 3], 3)
    one = make("SetItem", empty, 1, x)
    other = make("SetItem", one, 1, y)
    longer = make("SetItem", one, 4, y, resize_if_index_out_of_bounds=True)
    return [
        *(read("Stack", each, UNKNOWN) for each in (one, other, longer)),
        read("Stack", empty, [5, UNKNOWN], num_elements=3),
        read("GetItem", one, 0, UNKNOWN),
        read("GetItem", one, 1, UNKNOWN),
        read("Gather", longer, [4, 0, 1, 4], UNKNOWN),
        read("Length", make("Resize", longer, 2), type=TensorType.INT32),
        read("ElementShape", one, type=TensorType.INT32),
    ]


def from_rows(builder, random, x, y):
    make, read = adders(builder)
    rows, scattered = make("FromTensor", x, [3]), make("ScatterV2", x, [3, 1], UNKNOWN, UNKNOWN)
    return [
        read("GetItem", rows, 1, [3]),
        read("Stack", builder.add(flex("Identity"), scattered), UNKNOWN),
        read("Stack", make("ScatterIntoExistingList", rows, y, [2, 0]), UNKNOWN),
        read("Stack", make("Resize", rows, 0), UNKNOWN),
    ]


def ragged(builder, random, x, y):
    make, _ = adders(builder)
    items = builder.add(flex("EmptyTensorList"), UNKNOWN, UNKNOWN, type=TensorType.VARIANT)
    for item in (x, y, x):
        items = make("PushBack", items, item)
    rest, last = builder.add_node(flex("TensorListPopBack"), items, UNKNOWN).outputs
    joined, lengths = builder.add_node(
        flex("TensorListConcatV2"), make("Resize", rest, 3), [UNKNOWN, 3], builder.constant(LENGTHS)
    ).outputs
    last.type, joined.type, lengths.type = TensorType.FLOAT32, TensorType.FLOAT32, TensorType.INT64
    return [last, joined, lengths]


CASES = [
    graph_case("TensorList-reserved", reserved, fed(2, 3), fed(2, 3), delegated=False),
    graph_case("TensorList-rows", from_rows, fed(2, 3), fed(2, 3), delegated=False),
    graph_case("TensorList-ragged", ragged, fed(2, 3), fed(4, 3), delegated=False),
]
