"""The highest version of each op that we know, which is the highest that LiteRT 2.4.1 registers.

A converter raises an op's version when older kernels would run it wrongly, so a higher one is refused.
"""

_OPS_BY_VERSION = {
    2: """
        COS DEPTH_TO_SPACE DIV EXP FAKE_QUANT FLOOR_MOD L2_NORMALIZATION LEAKY_RELU LESS_EQUAL LOG LOG_SOFTMAX
        RANGE REDUCE_PROD SELECT_V2 SIGN SIN SPACE_TO_DEPTH SQRT SQUARED_DIFFERENCE SQUEEZE SUM WHERE
    """,
    3: """
        ARG_MAX ARG_MIN AVERAGE_POOL_2D BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN FLOOR_DIV GELU
        GREATER GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU RELU6 RNN
        RSQRT SPARSE_TO_DENSE SPLIT_V TANH TILE TOPK_V2 UNIDIRECTIONAL_SEQUENCE_RNN
    """,
    4: """
        BATCH_TO_SPACE_ND LSTM MAXIMUM MINIMUM NOT_EQUAL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2
        SELECT SOFTMAX SPACE_TO_BATCH_ND SVDF UNIDIRECTIONAL_SEQUENCE_LSTM
    """,
    5: "ABS BATCH_MATMUL BROADCAST_TO EQUAL FILL PACK SPLIT SUB TRANSPOSE_CONV",
    6: "ADD DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP GATHER_ND PAD PADV2 QUANTIZE UNPACK",
    7: "CONCATENATION DEPTHWISE_CONV_2D",
    8: "CONV_2D GATHER MUL SLICE STRIDED_SLICE",
    9: "TRANSPOSE",
    10: "CAST DEQUANTIZE",
    17: "FULLY_CONNECTED",
}
_HIGHEST = {name: version for version, names in _OPS_BY_VERSION.items() for name in names.split()}
ONLY_VERSIONS = dict.fromkeys(("Landmarks2TransformMatrix", "TransformLandmarks", "TransformTensorBilinear"), 2)
"""The custom ops whose other versions compute something else."""


def highest_version(name: str) -> int:
    return _HIGHEST.get(name, 1)


def unread_version(name: str, version: int) -> str | None:
    """Names the version if it is too high, or is not the only one that we have."""
    if name in ONLY_VERSIONS:
        return None if version == ONLY_VERSIONS[name] else f"version {version} (only {ONLY_VERSIONS[name]} is known)"
    highest = highest_version(name)
    return f"version {version} (the highest known is {highest})" if version > highest else None
