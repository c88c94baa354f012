"""From a Model to a .tflite file."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping

import numpy as np

from delegate.flatbuffer.archive import attach_files
from delegate.flatbuffer.control_edges import write_control_edges
from delegate.flatbuffer.operators import OpCode, custom_options, write_options
from delegate.flatbuffer.payloads import BUFFER, CUSTOM_OPTIONS, Payloads
from delegate.flatbuffer.quantization import write_quantization
from delegate.flatbuffer.reader import IDENTIFIER, SCHEMA_VERSION, written_tensors
from delegate.flatbuffer.sparsity import write_sparsity
from delegate.flatbuffer.tables import TableWriter
from delegate.graph import BlockQuantization, Graph, Model, Node, Signature, Tensor
from delegate.graph.ports import label

_INSIDE_LIMIT = 1 << 30
"""Half of what a flatbuffer can hold."""


def write_model(model: Model, *, by_offset: bool = False) -> bytes:
    """The content of a file that LiteRT runs. Equal constants are stored once.

    With `by_offset`, and always in a very large model, constants and custom options follow the flatbuffer.
    """
    size = sum(tensor.data.nbytes for graph in model.subgraphs for tensor in graph.tensors if tensor.data is not None)
    if not by_offset and size < _INSIDE_LIMIT:
        return attach_files(_ModelWriter(Payloads(), size).write(model), model.files)
    # The flatbuffer's length does not depend on the offsets in it, so a first pass with any start measures it.
    payloads = Payloads(start=len(_ModelWriter(Payloads(start=1)).write(model)))
    content = _ModelWriter(payloads).write(model)
    return attach_files(b"".join([content, *payloads.outside]), model.files)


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

    def of(self, tensors: Iterable[Tensor | None]) -> list[int]:
        return [-1 if tensor is None else self[tensor] for tensor in tensors]


class _ModelWriter:
    def __init__(self, payloads: Payloads, expected_size: int = 0) -> None:
        self._writer = TableWriter(expected_size)
        self._payloads = payloads
        self._codes: dict[OpCode, int] = {}
        self._buffers = [self._writer.table("Buffer")]
        self._buffer_indices: dict[bytes, int] = {}

    def write(self, model: Model) -> bytes:
        indices = [_Indices(graph) for graph in model.subgraphs]
        subgraphs = list(map(self._graph, model.subgraphs, indices))
        metadata = [
            self._writer.table("Metadata", name=name, buffer=self._buffer(entry, Payloads()))
            for name, entry in (model.metadata | write_control_edges(model.subgraphs)).items()
        ]
        root = self._writer.table(
            "Model",
            version=SCHEMA_VERSION,
            operator_codes=[code.write(self._writer) for code in self._codes],
            subgraphs=subgraphs,
            description=model.description,
            buffers=self._buffers,
            metadata=metadata,
            signature_defs=[self._signature(key, one, indices[one.subgraph]) for key, one in model.signatures.items()],
        )
        return self._writer.finish(root, IDENTIFIER)

    def _graph(self, graph: Graph, indices: _Indices) -> int:
        # A folded node is still in the graph, and LiteRT must be able to write its outputs.
        written = written_tensors(graph)
        return self._writer.table(
            "SubGraph",
            tensors=[self._tensor(tensor, indices, with_data=tensor not in written) for tensor in indices],
            inputs=indices.of(graph.inputs),
            outputs=indices.of(graph.outputs),
            operators=[self._node(node, indices) for node in graph.nodes],
            name=graph.name,
        )

    def _tensor(self, tensor: Tensor, indices: _Indices, *, with_data: bool) -> int:
        has_data = with_data and tensor.data is not None
        return self._writer.table(
            "Tensor",
            name=tensor.name,
            type=tensor.type,
            shape=tensor.shape,
            shape_signature=tensor.shape_signature,
            has_rank=tensor.has_rank,
            is_variable=tensor.is_variable,
            buffer=self._buffer(_stored_bytes(tensor), self._payloads) if has_data else 0,
            quantization=tensor.quantization and write_quantization(self._writer, tensor.quantization, indices),
            sparsity=tensor.sparsity and write_sparsity(self._writer, tensor.sparsity),
        )

    def _buffer(self, data: bytes, payloads: Payloads) -> int:
        # LiteRT reads metadata only from inside the flatbuffer, so it never shares a constant's buffer.
        known = self._buffer_indices if payloads is self._payloads else {}
        if data not in known:
            known[data] = len(self._buffers)
            self._buffers.append(self._writer.table("Buffer", **payloads.place(data, BUFFER)))
        return known[data]

    def _node(self, node: Node, indices: _Indices) -> int:
        try:
            custom, options = custom_options(node.op), write_options(self._writer, node.op)
        except (OverflowError, TypeError, struct.error) as error:
            raise ValueError(f"the options of {label(node)} do not fit in a file: {error}") from error
        return self._writer.table(
            "Operator",
            opcode_index=self._codes.setdefault(OpCode.of(node), len(self._codes)),
            inputs=indices.of(node.inputs),
            outputs=indices.of(node.outputs),
            intermediates=indices.of(node.intermediates) or None,
            **options,
            **(self._payloads.place(custom, CUSTOM_OPTIONS) if custom else {}),
        )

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


def _stored_bytes(tensor: Tensor) -> bytes:
    data = np.asarray(tensor.data)
    is_plain = tensor.type.is_native and tensor.sparsity is None
    if tensor.type.is_native and (data.dtype != tensor.type.dtype or (is_plain and data.size != tensor.size)):
        raise ValueError(
            f"tensor {tensor.name!r} is {tensor.type.name} of shape {list(tensor.shape)}, "
            f"but its data is {data.dtype} of shape {list(data.shape)}"
        )
    return data.tobytes()
