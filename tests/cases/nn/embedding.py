import numpy as np

from delegate.graph import BlockQuantization, Quantization, Tensor, TensorType
from delegate.ops.nn.embedding import Combiner, EmbeddingLookup, EmbeddingLookupSparse
from tests.support.case import Case, case, fed, result, stored

ROWS = 11
IDS = fed(7, dtype=np.int32, low=0, high=ROWS - 1)
ROW_SCALES = np.linspace(0.01, 0.2, ROWS, dtype=np.float32)
FLOATS = result(np.float32)
COORDINATES = np.int32([[0, 0, 0], [0, 0, 3], [0, 2, 1], [1, 0, 0], [1, 0, 1], [1, 0, 2], [1, 1, 0]])


def packed(label, type, per_byte, block_size=None):
    def build(builder, random, ids):
        table = Tensor("table", type, (ROWS, 64), random.integers(0, 256, ROWS * 64 // per_byte, np.uint8))
        builder.graph.tensors.append(table)
        table.quantization = Quantization(ROW_SCALES, np.zeros(ROWS, np.int64))
        if block_size:
            scales = builder.constant(random.uniform(0.1, 1, (ROWS, 64 // block_size)).astype(np.float16))
            table.quantization = BlockQuantization(scales, None, block_size)
        return builder.add(EmbeddingLookup(), ids, table, type=TensorType.FLOAT32)

    return Case(f"EMBEDDING_LOOKUP-{label}", build, (IDS,))


def sparse(combiner):
    operands = IDS, COORDINATES, [2, 3, 4], fed(7, low=0.5, high=2), stored(ROWS, 2, 3)
    return case(combiner.name, EmbeddingLookupSparse(combiner), *operands, out=FLOATS, delegated=False)


CASES = [
    case("floats", EmbeddingLookup(), IDS, stored(ROWS, 3, 7), out=FLOATS),
    case("int8", EmbeddingLookup(), IDS, stored(ROWS, 19, dtype=np.int8, scale=0.1), out=result(np.int8, 0.1)),
    case("int8-to-float", EmbeddingLookup(), IDS, stored(ROWS, 3, 7, dtype=np.int8, scale=ROW_SCALES), out=FLOATS),
    case("old-uint8-to-float", EmbeddingLookup(), IDS, stored(ROWS, 19, dtype=np.uint8, scale=0.1), out=FLOATS),
    case(
        "int8-to-float16",
        EmbeddingLookup(),
        IDS,
        stored(ROWS, 5, dtype=np.int8, scale=0.1),
        out=result(np.float16),
        delegated=False,
    ),
    packed("int4", TensorType.INT4, 2),
    packed("int2", TensorType.INT2, 4),
    packed("int4-blockwise", TensorType.INT4, 2, block_size=32),
    *map(sparse, Combiner),
]
