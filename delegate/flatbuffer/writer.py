"""From a Model to a .tflite file."""

from __future__ import annotations

import hashlib
import io
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from delegate.flatbuffer.archive import attach_files
from delegate.flatbuffer.control_edges import write_control_edges
from delegate.flatbuffer.extras import restored
from delegate.flatbuffer.fields import graph_fields, model_fields, node_fields, tensor_fields
from delegate.flatbuffer.operators import OpCode, custom_options, options_fields
from delegate.flatbuffer.payloads import BUFFER, CUSTOM_OPTIONS, Payloads, chunks
from delegate.flatbuffer.quantization import quantization_fields
from delegate.flatbuffer.reader import IDENTIFIER, written_tensors
from delegate.flatbuffer.sparsity import write_sparsity
from delegate.flatbuffer.tables import StoredTable, TableWriter
from delegate.graph import Array, BlockQuantization, Extras, Graph, Model, Node, Signature, Tensor
from delegate.graph.ports import label
from delegate.graph.tensor import PACKED_BITS
from delegate.ops import Opaque
from delegate.ops.core.custom_op import CustomOp

_INSIDE_LIMIT = 1 << 30
"""Bytes above which constants are stored after the flatbuffer: half of what one can hold."""


def write_model(model: Model, *, by_offset: bool = False) -> bytes:
    """The content of the file that `stream_model` writes."""
    stream_model(model, file := io.BytesIO(), by_offset=by_offset)
    return file.getvalue()


def stream_model(model: Model, file: BinaryIO, *, by_offset: bool = False) -> None:
    """Write a model that LiteRT runs to an empty file. Equal constants are stored once, and none is copied whole.

    With `by_offset`, and always in a very large model, constants and custom options lie outside the flatbuffer.
    """
    size = sum(tensor.data.nbytes for graph in model.subgraphs for tensor in graph.tensors if tensor.data is not None)
    digests: dict[Tensor, bytes] = {}
    payloads = Payloads()
    if by_offset or size >= _INSIDE_LIMIT:
        # The flatbuffer's length does not depend on the offsets in it, so a first pass with any start measures it.
        payloads = Payloads(start=len(_ModelWriter(Payloads(start=1), digests).write(model)))
    file.write(_ModelWriter(payloads, digests).write(model))
    payloads.write(file)
    if model.files or model.extras.restore("has archive", None):
        attach_files(file, model.files)


class _Indices(dict[Tensor, int]):
    """The index in the file of each tensor of a graph. Scales that the graph does not list come last."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.tensor_indices())
        if len(self) != len(graph.tensors):
            raise ValueError(f"graph {graph.name!r} lists a tensor twice")
        for tensor in graph.tensors:
            if isinstance(blocks := tensor.quantization, BlockQuantization):
                for part in filter(None, (blocks.scales, blocks.zero_points)):
                    self.setdefault(part, len(self))

    def __missing__(self, tensor: Tensor) -> int:
        raise ValueError(f"tensor {tensor.name!r} is not among the tensors of its graph")


class _ModelWriter:
    def __init__(self, payloads: Payloads, digests: dict[Tensor, bytes]) -> None:
        """`digests` remembers those of the constants from one pass to the next."""
        self._writer = TableWriter()
        self._payloads, self._digests = payloads, digests
        self._codes: dict[StoredTable, int] = {}
        self._buffers = [self._writer.table("Buffer")]
        self._buffer_indices: dict[bytes, int] = {}

    def write(self, model: Model) -> bytes:
        _require_savable(model.extras, "the model")
        indices = [_Indices(graph) for graph in model.subgraphs]
        subgraphs = list(map(self._graph, model.subgraphs, indices))
        metadata, unnamed = self._metadata(model), model.extras.restore("unnamed metadata", None)
        root = self._table(
            "Model",
            model.extras,
            **model_fields(model),
            metadata_buffer=None if unnamed is None else [self._buffer(data=entry) for entry in unnamed],
            operator_codes=list(self._codes),
            subgraphs=subgraphs,
            buffers=self._buffers,
            metadata=metadata,
            signature_defs=[self._signature(key, one, indices[one.subgraph]) for key, one in model.signatures.items()],
        )
        return self._writer.finish(root, IDENTIFIER)

    def _table(self, kind: str, extras: Extras, /, **values: Any) -> int:
        return self._writer.table(kind, **restored(extras, kind, values))

    def _metadata(self, model: Model) -> list[int]:
        """LiteRT reads metadata only from inside the flatbuffer, so it is no payload."""
        entries = model.metadata | write_control_edges(model.subgraphs)
        names = dict.fromkeys((*model.extras.restore("metadata order", None, ()), *entries))
        present = (name for name in names if name in entries)
        return [self._writer.table("Metadata", name=name, buffer=self._buffer(data=entries[name])) for name in present]

    def _graph(self, graph: Graph, indices: _Indices) -> int:
        _require_savable(graph.extras, f"graph {graph.name!r}")
        # A folded node is still in the graph, and LiteRT must be able to write its outputs.
        written = written_tensors(graph)
        return self._table(
            "SubGraph",
            graph.extras,
            **graph_fields(graph, indices),
            tensors=[self._tensor(tensor, indices, with_data=tensor not in written) for tensor in indices],
            operators=[self._node(node, indices) for node in graph.nodes],
        )

    def _tensor(self, tensor: Tensor, indices: _Indices, *, with_data: bool) -> int:
        extras, quantization, buffer = tensor.extras, None, 0
        _require_savable(extras, f"tensor {tensor.name!r}")
        if tensor.quantization or extras.restore("has quantization", None):
            fields = quantization_fields(tensor.quantization, indices)
            quantization = self._table("QuantizationParameters", extras, **fields)
        if with_data and tensor.data is not None:
            buffer = self._constant(tensor)
        elif unused := extras.restore("unused data", (tensor.type, tensor.shape)):
            buffer = self._buffer(**self._payloads.place(np.frombuffer(unused, np.uint8), BUFFER))
        sparsity = tensor.sparsity and write_sparsity(self._writer, tensor.sparsity)
        return self._table(
            "Tensor", extras, **tensor_fields(tensor), buffer=buffer, quantization=quantization, sparsity=sparsity
        )

    def _constant(self, tensor: Tensor) -> int:
        data = _checked_data(tensor)
        if tensor not in self._digests:
            self._digests[tensor] = _digest(data)
        digest = self._digests[tensor]
        if digest not in self._buffer_indices:
            self._buffer_indices[digest] = self._buffer(**self._payloads.place(data, BUFFER))
        return self._buffer_indices[digest]

    def _buffer(self, **fields: Any) -> int:
        self._buffers.append(self._writer.table("Buffer", **fields))
        return len(self._buffers) - 1

    def _node(self, node: Node, indices: _Indices) -> int:
        _require_savable(node.extras, label(node))
        code = StoredTable(
            "OperatorCode", tuple(restored(node.extras, "OperatorCode", OpCode.of(node).fields()).items())
        )
        fields = node_fields(node, indices)
        try:
            options, custom = _options(node)
            return self._table(
                "Operator",
                node.extras,
                opcode_index=self._codes.setdefault(code, len(self._codes)),
                mutating_variable_inputs=node.extras.restore("mutated inputs", len(node.inputs)),
                **fields,
                **options,
                **({} if custom is None else self._payloads.place(np.frombuffer(custom, np.uint8), CUSTOM_OPTIONS)),
            )
        except (OverflowError, RecursionError, TypeError, struct.error) as error:
            raise ValueError(f"the options of {label(node)} do not fit in a file: {error}") from error

    def _signature(self, key: str, signature: Signature, indices: _Indices) -> int:
        def entries(tensors: Mapping[str, Tensor]) -> list[int]:
            return [self._writer.table("TensorMap", name=name, tensor_index=indices[x]) for name, x in tensors.items()]

        return self._writer.table(
            "SignatureDef",
            signature_key=key,
            subgraph_index=signature.subgraph,
            inputs=entries(signature.inputs),
            outputs=entries(signature.outputs),
        )


def _require_savable(extras: Extras, part: str) -> None:
    if extras.unsavable:
        raise ValueError(
            f"saving would lose what {part} has in its file: {', '.join(extras.unsavable)}. "
            "To save without it, set its `extras` to delegate.graph.NO_EXTRAS"
        )


def _options(node: Node) -> tuple[dict[str, Any], bytes | None]:
    """The fields of Operator that hold the node's options table, and its custom options."""
    op, stored_custom = node.op, node.extras.restore("custom options", node.op.name)
    if (stored := node.extras.restore("options", op)) is not None:
        return stored, stored_custom
    if isinstance(op, CustomOp) and stored_custom:
        return {}, op.updated_custom_options(stored_custom)
    return options_fields(op), custom_options(op) or (None if isinstance(op, Opaque) else stored_custom)


def _digest(data: Array) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks(data):
        digest.update(chunk)
    return digest.digest()


def _checked_data(tensor: Tensor) -> Array:
    data = np.asarray(tensor.data)
    is_plain = tensor.type.is_native and tensor.sparsity is None
    if tensor.type.is_native and (data.dtype != tensor.type.dtype or (is_plain and data.size != tensor.size)):
        raise ValueError(
            f"tensor {tensor.name!r} is {tensor.type.name} of shape {list(tensor.shape)}, "
            f"but its data is {data.dtype} of shape {list(data.shape)}"
        )
    if tensor.type in PACKED_BITS and not np.issubdtype(data.dtype, np.integer):
        raise ValueError(f"the data of tensor {tensor.name!r} must be packed into bytes, as `Tensor.of` does")
    return data
