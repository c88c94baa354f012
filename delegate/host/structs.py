"""The structs of TFLite's `c/common.h`, under their own field names."""

from __future__ import annotations

import ctypes
import enum
import math
from collections.abc import Sequence
from ctypes import Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from delegate.graph import Array, Shape, TensorType

OK, ERROR = 0, 1
NO_BUFFER_HANDLE = -1

# TfLiteType has the schema's members, after a zero for "no type" and with FLOAT16 moved.
_TYPES_IN_C_ORDER: list[TensorType] = [member for member in TensorType if member is not TensorType.FLOAT16]
_TYPES_IN_C_ORDER.insert(_TYPES_IN_C_ORDER.index(TensorType.FLOAT64), TensorType.FLOAT16)
TENSOR_TYPES = dict(enumerate(_TYPES_IN_C_ORDER, start=1))


class Allocation(enum.IntEnum):
    CONSTANT = 1
    ARENA = 2
    DYNAMIC = 4


class QuantizationType(enum.IntEnum):
    NONE = 0
    AFFINE = 1
    BLOCKWISE = 2
    MULTI_AXIS = 3
    BLOCKWISE_V2 = 4


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class TfLiteQuantization(Structure):
    _fields_ = (("type", c_int), ("params", c_void_p))


class TfLiteAffineQuantization(Structure):
    _fields_ = (*_fields(c_void_p, "scale zero_point"), ("quantized_dimension", c_int))


class TfLiteBlockwiseQuantization(Structure):
    _fields_ = _fields(c_int, "scale zero_point blocksize")


class TfLiteBlockwiseQuantizationV2(Structure):
    _fields_ = (*_fields(c_int, "scale zero_point blocksize quantized_dimension"), ("block_shape", c_void_p))


class TfLiteMultiAxisQuantization(Structure):
    _fields_ = (*_fields(c_int, "scales zero_points blocksize"), ("quantized_dimensions", c_void_p))


class TfLiteDimensionMetadata(Structure):
    _fields_ = (*_fields(c_int, "format dense_size"), *_fields(c_void_p, "array_segments array_indices"))


class TfLiteSparsity(Structure):
    _fields_ = (
        *_fields(c_void_p, "traversal_order block_map"),
        ("dim_metadata", ctypes.POINTER(TfLiteDimensionMetadata)),
        ("dim_metadata_size", c_int),
    )


class TfLiteTensor(Structure):
    _fields_ = (
        ("type", c_int),
        *_fields(c_void_p, "data dims"),
        ("params", c_uint64),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("delegate", c_void_p),
        ("buffer_handle", c_int),
        *_fields(c_bool, "data_is_stale is_variable"),
        ("quantization", TfLiteQuantization),
        ("sparsity", ctypes.POINTER(TfLiteSparsity)),
        ("dims_signature", c_void_p),
    )


class TfLiteNode(Structure):
    _fields_ = (
        *_fields(c_void_p, "inputs outputs intermediates temporaries user_data builtin_data custom_initial_data"),
        ("custom_initial_data_size", c_int),
        ("delegate", c_void_p),
        ("might_have_side_effect", c_bool),
    )


class TfLiteRegistration(Structure):
    _fields_ = (
        *_fields(c_void_p, "init free prepare invoke profiling_string"),
        ("builtin_code", c_int),
        ("custom_name", c_char_p),
        ("version", c_int),
        *_fields(c_void_p, "registration_external async_kernel"),
        ("inplace_operator", c_uint64),
        # The struct is passed by value and grows over the years. A newer host finds zeros in its new fields.
        ("reserved", c_uint64 * 16),
    )


class TfLiteStablehloCompositeParams(Structure):
    _fields_ = (("name", c_char_p), ("subgraph_index", c_int))


class TfLiteContext(Structure):
    _fields_ = (
        ("tensors_size", c_size_t),
        ("GetExecutionPlan", c_void_p),
        ("tensors", ctypes.POINTER(TfLiteTensor)),
        *_fields(c_void_p, "impl_ ResizeTensor ReportError AddTensors GetNodeAndRegistration"),
        ("ReplaceNodeSubsetsWithDelegateKernels", c_void_p),
        ("recommended_num_threads", c_int),
        *_fields(c_void_p, "GetExternalContext SetExternalContext"),
        ("allow_fp32_relax_to_fp16", c_bool),
        *_fields(c_void_p, "profiler AllocatePersistentBuffer AllocateBufferForEval RequestScratchBufferInArena"),
        *_fields(c_void_p, "GetScratchBuffer ResizeTensorExplicit PreviewDelegatePartitioning GetTensor GetEvalTensor"),
        *_fields(c_void_p, "GetModelMetadata AcquireSubgraphContext ReleaseSubgraphContext"),
    )


class TfLiteDelegate(Structure):
    _fields_ = (
        *_fields(c_void_p, "data_ Prepare CopyFromBufferHandle CopyToBufferHandle FreeBufferHandle"),
        ("flags", c_int64),
        ("opaque_delegate_builder", c_void_p),
    )


class TfLiteDelegateParams(Structure):
    _fields_ = _fields(c_void_p, "delegate nodes_to_replace input_tensors output_tensors")


def memory(address: int, size: int) -> memoryview:
    """The host's bytes, not copied."""
    return memoryview((ctypes.c_char * size).from_address(address))


def view(address: int | None, shape: Shape, dtype: DTypeLike) -> Array:
    """The host's values, not copied. Only an empty array may have no address."""
    if 0 in shape:
        return np.empty(shape, dtype)
    if address is None:
        raise RuntimeError("the host has not allocated one of its tensors")
    return np.ndarray(shape, dtype, memory(address, math.prod(shape) * np.dtype(dtype).itemsize))


def read_array(address: int | None, dtype: DTypeLike = np.int32) -> Array:
    """A copy of a TfLiteIntArray or a TfLiteFloatArray, which is a count and then the values."""
    if address is None:
        return np.empty(0, dtype)
    return view(address + ctypes.sizeof(c_int), (c_int.from_address(address).value,), dtype).copy()


def read_integers(address: int | None) -> tuple[int, ...]:
    if address is None:
        return ()
    return tuple((c_int * c_int.from_address(address).value).from_address(address + ctypes.sizeof(c_int)))


def int_array(values: Sequence[int]) -> ctypes.Array[c_int]:
    return (c_int * (len(values) + 1))(len(values), *values)
