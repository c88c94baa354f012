"""From a node's `builtin_data` to its op: one row for each struct of `builtin_op_data.h`."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable
from typing import Any

from delegate.flatbuffer.operators import option_types
from delegate.graph import Op
from delegate.host.structs import TENSOR_TYPES

_ACTIVATION = "fused_activation_function"
_ASYMMETRIC = "asymmetric_quantize_inputs"
_WINDOW = "padding stride_w stride_h"
_DILATION = "dilation_w_factor dilation_h_factor"
_CELL = f"{_ACTIVATION} cell_clip proj_clip"

# Each options table has its struct's `struct` format, and its own names for the members, in the struct's order.
# Ops that can only stay with the host, such as control flow, have no row.
ROWS: dict[str | None, tuple[str, str]] = {
    "AddOptions": ("i?", f"{_ACTIVATION} pot_scale_int16"),
    "ArgMaxOptions": ("i", "output_type"),
    "ArgMinOptions": ("i", "output_type"),
    "BatchMatMulOptions": ("???", f"adj_x adj_y {_ASYMMETRIC}"),
    "BidirectionalSequenceLSTMOptions": ("iff???", f"{_CELL} merge_outputs time_major {_ASYMMETRIC}"),
    "BidirectionalSequenceRNNOptions": ("?i??", f"time_major {_ACTIVATION} merge_outputs {_ASYMMETRIC}"),
    "BucketizeOptions": ("16s", "boundaries"),
    "ConcatenationOptions": ("ii", f"axis {_ACTIVATION}"),
    "Conv2DOptions": ("6i", f"{_WINDOW} {_ACTIVATION} {_DILATION}"),
    "Conv3DOptions": ("8i", f"{_WINDOW} stride_d {_DILATION} dilation_d_factor {_ACTIVATION}"),
    "CumsumOptions": ("??", "exclusive reverse"),
    "DepthToSpaceOptions": ("i", "block_size"),
    "DepthwiseConv2DOptions": ("7i", f"{_WINDOW} depth_multiplier {_ACTIVATION} {_DILATION}"),
    "DivOptions": ("i", _ACTIVATION),
    "EmbeddingLookupSparseOptions": ("i", "combiner"),
    "FakeQuantOptions": ("ffi?", "min max num_bits narrow_range"),
    "FullyConnectedOptions": ("ii??", f"{_ACTIVATION} weights_format keep_num_dims {_ASYMMETRIC}"),
    "GatherOptions": ("ii", "axis batch_dims"),
    "GeluOptions": ("?", "approximate"),
    "L2NormOptions": ("i", _ACTIVATION),
    "LeakyReluOptions": ("f", "alpha"),
    "LocalResponseNormalizationOptions": ("ifff", "radius bias alpha beta"),
    "LSHProjectionOptions": ("i", "type"),
    "LSTMOptions": ("iffi?", f"{_CELL} kernel_type {_ASYMMETRIC}"),
    "MirrorPadOptions": ("i", "mode"),
    "MulOptions": ("i", _ACTIVATION),
    "OneHotOptions": ("i", "axis"),
    "PackOptions": ("ii", "values_count axis"),
    "Pool2DOptions": ("6i", f"{_WINDOW} filter_width filter_height {_ACTIVATION}"),
    "RandomOptions": ("ii", "seed seed2"),
    "ReducerOptions": ("?", "keep_dims"),
    "ReshapeOptions": ("36s", "new_shape"),
    "ResizeBilinearOptions": ("??", "align_corners half_pixel_centers"),
    "ResizeNearestNeighborOptions": ("??", "align_corners half_pixel_centers"),
    "ReverseSequenceOptions": ("ii", "seq_dim batch_dim"),
    "RNNOptions": ("i?", f"{_ACTIVATION} {_ASYMMETRIC}"),
    "SequenceRNNOptions": ("?i?", f"time_major {_ACTIVATION} {_ASYMMETRIC}"),
    "ShapeOptions": ("i", "out_type"),
    "SkipGramOptions": ("ii?", "ngram_size max_skip_size include_all_ngrams"),
    "SoftmaxOptions": ("f", "beta"),
    "SpaceToDepthOptions": ("i", "block_size"),
    "SparseToDenseOptions": ("?", "validate_indices"),
    "SplitOptions": ("i", "num_splits"),
    "SplitVOptions": ("i", "num_splits"),
    "SqueezeOptions": ("36s", "squeeze_dims"),
    "StridedSliceOptions": ("5i?", "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset"),
    "SubOptions": ("i?", f"{_ACTIVATION} pot_scale_int16"),
    "SVDFOptions": ("ii?", f"rank {_ACTIVATION} {_ASYMMETRIC}"),
    "TransposeConvOptions": ("4i", f"{_WINDOW} {_ACTIVATION}"),
    "UnidirectionalSequenceLSTMOptions": ("iff???", f"{_CELL} time_major {_ASYMMETRIC} diagonal_recurrent_tensors"),
    "UniqueOptions": ("i", "idx_out_type"),
    "UnpackOptions": ("ii", "num axis"),
}

UNREAD = "quantized_bias_type"
"""Taken from the file, not from the host: it is the last member of its structs, and TFLite 2.14 lacks it."""


def _counted_dimensions(data: bytes) -> tuple[int, ...]:
    *values, count = struct.unpack("9i", data)
    return tuple(values[:count])


def _counted_floats(data: bytes) -> tuple[float, ...]:
    count, address = struct.unpack("iP", data)
    return tuple((ctypes.c_float * count).from_address(address))


# Members that the host does not hold as the file does. None stands for one that the file left out.
_DECODERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("padding", "mode"), lambda member: member - 1),
    **dict.fromkeys(("output_type", "out_type", "idx_out_type"), TENSOR_TYPES.get),
    **dict.fromkeys(("new_shape", "squeeze_dims"), _counted_dimensions),
    "boundaries": _counted_floats,
}


def read_params(kind: Any, builtin_data: int | None) -> Op:
    """Raises ValueError unless every option can be read, since a default in its place would give wrong answers."""
    wanted = {name: convert for name, convert in option_types(kind).items() if name != UNREAD}
    layout, names = ROWS.get(kind.options_table, ("", ""))
    if wanted and (builtin_data is None or not set(names.split()) >= set(wanted)):
        raise ValueError(f"the options of {kind.name} cannot be read from the host")
    members = struct.unpack(layout, ctypes.string_at(builtin_data, struct.calcsize(layout))) if builtin_data else ()
    stored = dict(zip(names.split(), members, strict=False))
    values = {name: _DECODERS[name](stored[name]) if name in _DECODERS else stored[name] for name in wanted}
    op: Op = kind(**{name: wanted[name](value) for name, value in values.items() if value is not None})
    return op
