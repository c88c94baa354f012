"""From a .tflite file to a Model."""

from __future__ import annotations

import io
import math
import mmap
import os
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from delegate.errors import ModelError
from delegate.flatbuffer.archive import read_files
from delegate.flatbuffer.control_edges import CONTROL_EDGES_KEY, read_control_edges
from delegate.flatbuffer.extras import add_extras
from delegate.flatbuffer.fields import SCHEMA_VERSION
from delegate.flatbuffer.operators import OpCode, read_op
from delegate.flatbuffer.payloads import BUFFER, read_payload
from delegate.flatbuffer.quantization import read_quantization, unread_quantization
from delegate.flatbuffer.sparsity import read_sparsity, stored_count
from delegate.flatbuffer.tables import Table, item, locate, reading
from delegate.graph import Array, Graph, Model, Node, Op, Signature, Tensor, TensorType
from delegate.graph.tensor import PACKED_BITS
from delegate.graph.validation import require_within_limits
from delegate.importing import without_collections
from delegate.ops import Opaque

IDENTIFIER = b"TFL3"

Content: TypeAlias = bytes | bytearray | memoryview | mmap.mmap | NDArray[np.uint8]

_TYPES = list(TensorType)
_STORED_BITS = PACKED_BITS | {TensorType.FLOAT8_E4M3FN: 8, TensorType.FLOAT8_E5M2: 8, TensorType.BFLOAT16: 16}
"""Bits in a stored value, for the numeric types that NumPy lacks."""


def read_model(source: str | os.PathLike[Any] | Content, *, with_extras: bool = False) -> Model:
    """Read a model from a path or from the content of a file. Raises ModelError if it is not a sound one.

    Constants are read-only views of the content or of the mapped file, which must not change while they are in use.
    `with_extras` also keeps what matters only to saving the model again.
    """
    if not isinstance(source, str | os.PathLike):
        content = memoryview(source).toreadonly().cast("B")  # type: ignore[arg-type, unused-ignore]
        return _read(content, io.BufferedReader(_MemoryFile(content)), with_extras)
    try:
        with Path(source).open("rb") as file:
            return _read(map_file(file), file, with_extras)
    except OSError as error:
        raise ModelError(f"could not open {os.fspath(source)!r}: {error.strerror}") from error
    except ModelError as error:
        raise locate(error, os.fspath(source)) from error


class _MemoryFile(io.RawIOBase):
    """BytesIO would copy the content, and so make all of a mapped file resident."""

    def __init__(self, content: memoryview) -> None:
        self._content, self._position = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._content))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        part = self._content[self._position : self._position + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)


def read_ops(content: memoryview, subgraph: int) -> list[Op]:
    """Only the op of each node of one subgraph."""
    with reading(content, "Model", IDENTIFIER, "TFLite model") as root:
        codes = [OpCode.read(table) for table in root.tables("operator_codes", "OperatorCode")]
        table = item(root.tables("subgraphs", "SubGraph"), subgraph, "subgraph")
        unread = _unread_tensors(table.tables("tensors", "Tensor"))
        return [_op_or_opaque(operator, codes, unread) for operator in table.tables("operators", "Operator")]


def _op_or_opaque(operator: Table, codes: Sequence[OpCode], unread: Mapping[int, str]) -> Op:
    code = item(codes, operator.scalar("opcode_index"), "op code")
    try:
        return read_op(operator, code, _unread_operand(operator, unread))
    except ModelError as error:
        return Opaque(code.name, code.code, unread=f"options that cannot be read ({error})")


def map_file(file: BinaryIO) -> memoryview:
    status = os.fstat(file.fileno())
    if not stat.S_ISREG(status.st_mode):
        raise ModelError("it is a pipe or a device, which cannot be mapped; save the model to a file first")
    # Nor can an empty file be mapped.
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if status.st_size else b"")


@without_collections()
def _read(content: memoryview, file: BinaryIO, with_extras: bool) -> Model:
    with reading(content, "Model", IDENTIFIER, "TFLite model") as root:
        if (version := root.scalar("version")) != SCHEMA_VERSION:
            raise ModelError(f"the model has schema version {version}, and only {SCHEMA_VERSION} is known")
        buffers = [read_payload(table, BUFFER) for table in root.tables("buffers", "Buffer")]
        codes = [OpCode.read(table) for table in root.tables("operator_codes", "OperatorCode")]
        subgraphs = _read_subgraphs(root, buffers, codes)
        signatures = {
            table.text("signature_key"): _read_signature(table, subgraphs)
            for table in root.tables("signature_defs", "SignatureDef")
        }
        metadata = {
            table.text("name"): table.copy(item(buffers, table.scalar("buffer"), "buffer"))
            for table in root.tables("metadata", "Metadata")
        }
        read_control_edges(metadata.pop(CONTROL_EDGES_KEY, b""), subgraphs)
        files = read_files(file)
        model = Model(subgraphs, signatures, metadata, files or {}, root.text("description"))
        if with_extras:
            add_extras(model, root, buffers, file, lost_files=files is None)
        else:
            model.content = content
        return model


def _read_subgraphs(root: Table, buffers: Sequence[memoryview], codes: Sequence[OpCode]) -> list[Graph]:
    subgraphs: list[Graph] = []
    try:
        for table in root.tables("subgraphs", "SubGraph"):
            subgraphs.append(_read_graph(table, buffers, codes))
    except ModelError as error:
        raise locate(error, f"subgraph {len(subgraphs)}") from error
    if not subgraphs:
        raise ModelError("the model has no subgraph")
    return subgraphs


def _read_graph(table: Table, buffers: Sequence[memoryview], codes: Sequence[OpCode]) -> Graph:
    tensor_tables = table.tables("tensors", "Tensor")
    tensors, unread = _read_tensors(tensor_tables, buffers), _unread_tensors(tensor_tables)
    graph = Graph(
        tensors, [], _listed(table, "inputs", tensors), _listed(table, "outputs", tensors), table.text("name")
    )
    try:
        for operator in table.tables("operators", "Operator"):
            graph.nodes.append(_read_node(operator, tensors, codes, unread))
    except ModelError as error:
        raise locate(error, f"node {len(graph.nodes)}") from error
    _mark_constants(graph)
    return graph


def _read_tensors(tables: Sequence[Table], buffers: Sequence[memoryview]) -> list[Tensor]:
    # All of them exist before any is read, since blockwise quantization refers to later ones.
    tensors = [Tensor(table.text("name"), TensorType.FLOAT32, table.integers("shape")) for table in tables]
    for index, (tensor, table) in enumerate(zip(tensors, tables, strict=True)):
        try:
            _complete(tensor, table, tensors, buffers)
        except ModelError as error:
            raise locate(error, f"tensor {index} ({tensor.name!r})") from error
    return tensors


def _complete(tensor: Tensor, table: Table, tensors: Sequence[Tensor], buffers: Sequence[memoryview]) -> None:
    try:
        require_within_limits(tensor.shape)
    except ValueError as error:
        raise ModelError(str(error)) from error
    if table.scalar("external_buffer"):
        raise ModelError("its data is in another file, and external buffers are not implemented")
    tensor.type = item(_TYPES, table.scalar("type"), "tensor type")
    tensor.is_variable = table.scalar("is_variable")
    tensor.has_rank = bool(tensor.shape) or table.scalar("has_rank")
    if "shape_signature" in table:
        tensor.shape_signature = table.integers("shape_signature") or None
    if quantization := table.table("quantization", "QuantizationParameters"):
        tensor.quantization = read_quantization(quantization, tensor.shape, tensors)
    if sparsity := table.table("sparsity", "SparsityParameters"):
        tensor.sparsity = read_sparsity(sparsity, tensor.shape)
    stored = item(buffers, index, "buffer") if (index := table.scalar("buffer")) else None
    if stored or tensor.sparsity:
        tensor.data = _view(tensor, stored or memoryview(b""))


def _view(tensor: Tensor, stored: memoryview) -> Array:
    dtype = tensor.type.dtype
    shape = (stored_count(tensor.sparsity, tensor.shape),) if tensor.sparsity else tensor.shape
    bits = 8 * dtype.itemsize if tensor.type.is_native else _STORED_BITS.get(tensor.type, 0)
    if math.prod(shape) * bits > 8 * len(stored):
        raise ModelError(f"its {len(stored)} bytes are too few for {tensor.type.name} of shape {list(shape)}")
    return np.ndarray(shape if tensor.type.is_native else len(stored), dtype, stored)


def _read_node(operator: Table, tensors: Sequence[Tensor], codes: Sequence[OpCode], unread: Mapping[int, str]) -> Node:
    code = item(codes, operator.scalar("opcode_index"), "op code")
    inputs = [None if index == -1 else item(tensors, index, "tensor") for index in operator.integers("inputs")]
    outputs, intermediates = _listed(operator, "outputs", tensors), _listed(operator, "intermediates", tensors)
    return Node(
        read_op(operator, code, _unread_operand(operator, unread)), inputs, outputs, intermediates, code.version
    )


def _unread_tensors(tables: Sequence[Table]) -> dict[int, str]:
    return {index: part for index, table in enumerate(tables) if (part := unread_quantization(table))}


def _unread_operand(operator: Table, unread: Mapping[int, str]) -> str | None:
    touched = (index for name in ("inputs", "outputs", "intermediates") for index in operator.integers(name))
    return next((unread[index] for index in touched if index in unread), None) if unread else None


def _listed(table: Table, name: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [item(tensors, index, "tensor") for index in table.integers(name) if index != -1]


def _mark_constants(graph: Graph) -> None:
    """A tensor that is written is not constant, whatever its buffer holds. An empty one that is not written is."""
    written = written_tensors(graph)
    for tensor in written:
        tensor.data = None
    for tensor in (*(tensor for node in graph.nodes for tensor in node.operands), *graph.outputs):
        if 0 in tensor.shape and tensor.data is None and not tensor.is_variable and tensor not in written:
            tensor.data = _view(tensor, memoryview(b""))


def _read_signature(table: Table, subgraphs: Sequence[Graph]) -> Signature:
    index = table.scalar("subgraph_index")
    tensors = item(subgraphs, index, "subgraph").tensors

    def named(field: str) -> dict[str, Tensor]:
        entries = table.tables(field, "TensorMap")
        return {entry.text("name"): item(tensors, entry.scalar("tensor_index"), "tensor") for entry in entries}

    return Signature(index, named("inputs"), named("outputs"))


def written_tensors(graph: Graph) -> set[Tensor]:
    """The tensors that the caller or a node gives values to."""
    return {*graph.inputs, *graph.producers()}
