"""A host's subgraph as the Graph that the file reader would give, with the file's indices."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from delegate.errors import UnsupportedError
from delegate.flatbuffer.control_edges import CONTROL_EDGES_KEY, subgraph_control_edges
from delegate.flatbuffer.operators import BUILTIN_CODES, CUSTOM, builtin_name
from delegate.flatbuffer.reader import read_ops
from delegate.flatbuffer.versions import unread_version
from delegate.graph import (
    Array,
    BlockQuantization,
    Graph,
    Node,
    Op,
    Quantization,
    Shape,
    SparseDimension,
    Sparsity,
    Tensor,
    TensorType,
)
from delegate.host import structs
from delegate.host.context import Context
from delegate.host.params import UNREAD, read_params
from delegate.host.structs import Allocation, QuantizationType, TfLiteNode, TfLiteRegistration, TfLiteTensor
from delegate.ops import REGISTRY, Opaque
from delegate.ops.control.subgraphs import Composite
from delegate.ops.core.base import Contextual
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.flex.node_def import stated_op


@dataclass(frozen=True)
class _HostOnlyOp(Op):
    """Stands in for an op that must stay with the host, with the reason for the report."""

    name: str  # type: ignore[misc]  # As for Opaque, one class stands for many ops.
    reason: str
    is_pure = False

    def shape(self, *inputs: Any, **unused: Any) -> Shape:
        raise UnsupportedError(self.reason)


UNREAD_COMPOSITE = _HostOnlyOp(Composite.name, "its decomposition cannot be read from the host")


def withhold(node: Node, reason: str) -> None:
    node.op, node.inputs = _HostOnlyOp(node.op.name, reason), [*node.operands]


def read_graph(context: Context) -> Graph:
    """Constants are views of the host's model: they last as long as the interpreter, and no longer.

    The host tells neither the subgraph's name nor the order of its inputs and outputs, so those are in index order.
    """
    graph = Graph(_read_tensors(context))
    plan = context.execution_plan()
    # The nodes of earlier delegates follow the file's, which stay readable after they have been replaced.
    stored = map(context.node, range(max(plan, default=-1) + 1))
    originals = itertools.takewhile(lambda pair: pair[1].builtin_code != BUILTIN_CODES["DELEGATE"], stored)
    graph.nodes = [_read_node(node, registration, graph.tensors) for node, registration in originals]
    _check_against_file(graph, context)
    for index in set(range(len(graph.nodes))).difference(plan):
        withhold(graph.nodes[index], "an earlier delegate has taken it")
    graph.control_edges = subgraph_control_edges(context.metadata(CONTROL_EDGES_KEY), context.subgraph_index(), graph)
    # One partition of all nodes has the subgraph's outputs. A host that preserves all tensors makes one of each node.
    graph.outputs = [graph.tensors[index] for subset in context.preview(plan) for index in subset.outputs]
    read = graph.consumers().keys() - graph.producers().keys()
    fed = {tensor for tensor in read if tensor.data is None and not tensor.is_variable}
    graph.inputs = [tensor for tensor in graph.tensors if tensor in fed]
    return graph


def _check_against_file(graph: Graph, context: Context) -> None:
    """The host's structs grow without telling, so only its file shows whether a node has fields that we do not read."""
    if (content := context.model_file()) is None:
        return
    for node, stored in zip(graph.nodes, read_ops(content, context.subgraph_index()), strict=False):
        if isinstance(stored, Opaque):
            if stored.unread:
                withhold(node, stored.reason)
        elif type(stored) is type(node.op) and hasattr(stored, UNREAD):
            node.op = replace(node.op, **{UNREAD: getattr(stored, UNREAD)})


def _read_node(node: TfLiteNode, registration: TfLiteRegistration, tensors: Sequence[Tensor]) -> Node:
    def present(indices: int | None) -> list[Tensor]:
        return [tensors[index] for index in structs.read_integers(indices) if index >= 0]

    inputs = [_optional(tensors, index) for index in structs.read_integers(node.inputs)]
    op = _read_op(node, registration)
    return Node(op, inputs, present(node.outputs), present(node.intermediates), registration.version)


def _read_op(node: TfLiteNode, registration: TfLiteRegistration) -> Op:
    code = registration.builtin_code
    name = _text(registration.custom_name) if code == CUSTOM else builtin_name(code)
    options = ctypes.string_at(node.custom_initial_data, node.custom_initial_data_size) if code == CUSTOM else b""
    if name == "Flex":  # A host may give all of TensorFlow's ops this one name.
        name += stated_op(options)
    kind = REGISTRY.get(name)
    if kind is None or issubclass(kind, CustomOp) != (code == CUSTOM):
        return Opaque(name, code, custom_options=options)
    # A host says version 1 for any custom op that it lacks. Only its file has the true one.
    if (code != CUSTOM or registration.version > 1) and (unread := unread_version(name, registration.version)):
        return _HostOnlyOp(name, Opaque(name, code, unread=unread).reason)
    if kind is Composite:
        return UNREAD_COMPOSITE
    if issubclass(kind, Contextual):
        return _HostOnlyOp(name, "control flow and resources stay with the host")
    try:
        return kind.from_custom_options(options) if issubclass(kind, CustomOp) else read_params(kind, node.builtin_data)
    except UnsupportedError as error:
        return _HostOnlyOp(name, Opaque(name, code, unread=str(error)).reason)
    except ValueError as error:
        return _HostOnlyOp(name, str(error))


def _read_tensors(context: Context) -> list[Tensor]:
    stored = context.tensors()
    # The scratch tensors of the host's kernels follow the file's, and have no names.
    while stored and stored[-1].name is None:
        stored.pop()
    tensors = [_read_tensor(source) for source in stored]
    for tensor, source in zip(tensors, stored, strict=True):
        tensor.quantization = _read_quantization(source.quantization, tensors)
    return tensors


def _read_tensor(source: TfLiteTensor) -> Tensor:
    # No kernel takes a VARIANT, so what touches an encoding newer than ours stays with the host.
    is_known = source.type in structs.TENSOR_TYPES and source.quantization.type <= max(QuantizationType)
    tensor = Tensor(
        _text(source.name),
        structs.TENSOR_TYPES[source.type] if is_known else TensorType.VARIANT,
        structs.read_integers(source.dims),
        sparsity=_read_sparsity(source.sparsity.contents) if source.sparsity else None,
        shape_signature=structs.read_integers(source.dims_signature) or None,
        is_variable=source.is_variable,
    )
    # What the host has folded is not a constant here: it may follow from shapes, and so change on a resize.
    if source.allocation_type == Allocation.CONSTANT and source.data:
        tensor.data = _read_data(source, tensor)
    return tensor


def _read_data(source: TfLiteTensor, tensor: Tensor) -> Array:
    dtype = tensor.type.dtype
    is_flat = tensor.sparsity is not None or not tensor.type.is_native
    data = structs.view(source.data, (source.bytes // dtype.itemsize,) if is_flat else tensor.shape, dtype)
    data.flags.writeable = False
    return data


def _read_quantization(
    source: structs.TfLiteQuantization, tensors: Sequence[Tensor]
) -> Quantization | BlockQuantization | None:
    match source.type:
        case QuantizationType.AFFINE:
            affine = structs.TfLiteAffineQuantization.from_address(source.params)
            scales = structs.read_array(affine.scale, np.float32)
            # The host may keep equal zero points as one.
            zero_points = np.broadcast_to(structs.read_array(affine.zero_point), scales.shape)
            return Quantization(scales, zero_points.astype(np.int64), affine.quantized_dimension)
        case QuantizationType.BLOCKWISE:
            blocks = structs.TfLiteBlockwiseQuantization.from_address(source.params)
            return BlockQuantization(tensors[blocks.scale], _optional(tensors, blocks.zero_point), blocks.blocksize)
        case QuantizationType.BLOCKWISE_V2:
            shaped = structs.TfLiteBlockwiseQuantizationV2.from_address(source.params)
            block_shape = structs.read_integers(shaped.block_shape)
            return BlockQuantization(
                tensors[shaped.scale], _optional(tensors, shaped.zero_point), shaped.blocksize, (), block_shape
            )
        case QuantizationType.MULTI_AXIS:
            multi = structs.TfLiteMultiAxisQuantization.from_address(source.params)
            axes = structs.read_integers(multi.quantized_dimensions)
            return BlockQuantization(
                tensors[multi.scales], _optional(tensors, multi.zero_points), multi.blocksize, axes
            )
    return None


def _read_sparsity(source: structs.TfLiteSparsity) -> Sparsity:
    dimensions = tuple(
        SparseDimension(0, structs.read_array(level.array_segments), structs.read_array(level.array_indices))
        if level.array_segments
        else SparseDimension(level.dense_size)
        for level in source.dim_metadata[: source.dim_metadata_size]
    )
    return Sparsity(structs.read_integers(source.traversal_order), structs.read_integers(source.block_map), dimensions)


def _optional(tensors: Sequence[Tensor], index: int) -> Tensor | None:
    return tensors[index] if index >= 0 else None


def _text(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")
