"""Keeping what a file says beyond the meaning of its model, such as the `min` and `max` of a tensor.

Each field of a table is compared with what the writer would put there. Those that differ go into the `extras` of the
tensor, node, graph or model, under the name "Table.field", and the writer restores them unless an edit has changed
the field. So a field needs no code of its own to be kept. One that is newer than our schema cannot be copied, since
nothing tells a number from a reference, and saving is refused.
"""

from __future__ import annotations

import collections
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from delegate.flatbuffer.control_edges import CONTROL_EDGES_KEY, write_control_edges
from delegate.flatbuffer.fields import graph_fields, model_fields, node_fields, tensor_fields
from delegate.flatbuffer.layout import layout
from delegate.flatbuffer.operators import OpCode, read_custom_options, stored_options_fields
from delegate.flatbuffer.payloads import CUSTOM_OPTIONS
from delegate.flatbuffer.quantization import quantization_fields, stored_details
from delegate.flatbuffer.sparsity import index_tables
from delegate.flatbuffer.tables import StoredTable, Table
from delegate.graph import Extras, Graph, Model, Node, Tensor

_LISTS_OF_TABLES = {
    "variant_tensors": "VariantSubType",
    "external_buffer_groups": "ExternalBufferGroup",
    "external_buffers": "ExternalBuffer",
}
"""The fields that are lists of tables, and that a Model has no place for."""


def restored(extras: Extras, kind: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values to write to a table of this kind."""
    names = (key.removeprefix(f"{kind}.") for key in extras.differences if key.startswith(f"{kind}."))
    return {**values, **{name: extras.restore(f"{kind}.{name}", values.get(name), values.get(name)) for name in names}}


def add_extras(model: Model, root: Table, buffers: Sequence[memoryview], file: BinaryIO, lost_files: bool) -> None:
    """Give extras to each part of a model that has just been read from `root`."""
    codes = root.tables("operator_codes", "OperatorCode")
    for graph, table in zip(model.subgraphs, root.tables("subgraphs", "SubGraph"), strict=True):
        _add_to_graph(graph, table, buffers, codes)
    found = _Comparison()
    lists = ("operator_codes", "subgraphs", "buffers", "metadata", "signature_defs")
    found.compare(root, model_fields(model), skip=("metadata_buffer",), lists=lists)
    found.check(*root.tables("buffers", "Buffer"))
    _compare_metadata(found, model, root, buffers)
    signatures = root.tables("signature_defs", "SignatureDef")
    found.check_named(signatures, "signature_key")
    for signature in signatures:
        for side in ("inputs", "outputs"):
            found.check_named(signature.tables(side, "TensorMap"), "name")
    if lost_files:
        found.unsavable.append("attached files that could not be read")
    elif zipfile.is_zipfile(file):
        found.differences["has archive"] = None, True
    model.extras = found.extras()


class _Comparison:
    """Collects the extras of one part of a model."""

    def __init__(self) -> None:
        self.differences: dict[str, tuple[Any, Any]] = {}
        self.unsavable: list[str] = []

    def compare(
        self, table: Table, written: Mapping[str, Any], skip: Sequence[str] = (), lists: Sequence[str] = ()
    ) -> None:
        """The caller sees to the fields in `skip`. The writer fills `lists` itself, so only their absence is noted."""
        self.check(table)
        for name, field in layout(table.kind).items():
            if name in lists:
                if name not in table:
                    self.differences[f"{table.kind}.{name}"] = [], None
            elif name not in skip and (stored := self._stored(table, name)) != written.get(name, field.default):
                self.differences[f"{table.kind}.{name}"] = written.get(name), stored

    def check(self, *tables: Table) -> None:
        self.unsavable += [f"the unknown field {slot} of {one.kind}" for one in tables for slot in one.unknown_slots]

    def check_named(self, tables: Sequence[Table], field: str) -> None:
        """For tables that a model holds in a dictionary, by the name in `field`."""
        self.check(*tables)
        counts = collections.Counter(table.text(field) for table in tables)
        self.unsavable += [f"{count} entries named {name!r}" for name, count in counts.items() if count > 1]
        garbled = (table.text(field) for table in tables if table.text(field) != (table.value(field) or ""))
        self.unsavable += [f"the name {name!r}, which is not UTF-8" for name in garbled]

    def extras(self) -> Extras:
        return Extras(self.differences, tuple(dict.fromkeys(self.unsavable)))

    def _stored(self, table: Table, name: str) -> Any:
        if name == "details":
            return self.copyable(stored_details(table), "quantization details")
        if name in _LISTS_OF_TABLES and name in table:
            return [self.copyable(one.stored(), name) for one in table.tables(name, _LISTS_OF_TABLES[name])]
        return table.value(name)

    def copyable(self, value: Any, what: str) -> Any:
        """The value, or None with a note if it is a table that we cannot write."""
        if isinstance(value, StoredTable) and value.kind is None:
            self.unsavable.append(f"{what} that are newer than our schema")
            return None
        return value


def _add_to_graph(graph: Graph, table: Table, buffers: Sequence[memoryview], codes: Sequence[Table]) -> None:
    indices = graph.tensor_indices()
    for tensor, stored in zip(graph.tensors, table.tables("tensors", "Tensor"), strict=True):
        tensor.extras = _tensor_extras(tensor, stored, indices, buffers)
    for node, operator in zip(graph.nodes, table.tables("operators", "Operator"), strict=True):
        node.extras = _node_extras(node, operator, indices, codes[operator.scalar("opcode_index")])
    found = _Comparison()
    found.compare(table, graph_fields(graph, indices), lists=("tensors", "operators"))
    graph.extras = found.extras()


def _tensor_extras(
    tensor: Tensor, table: Table, indices: Mapping[Tensor, int], buffers: Sequence[memoryview]
) -> Extras:
    found = _Comparison()
    found.compare(table, tensor_fields(tensor), skip=("buffer", "quantization", "sparsity"))
    if quantization := table.table("quantization", "QuantizationParameters"):
        found.compare(quantization, quantization_fields(tensor.quantization, indices))
        found.differences["has quantization"] = None, True
    if sparsity := table.table("sparsity", "SparsityParameters"):
        found.check(*index_tables(sparsity))
    if tensor.data is None and (index := table.scalar("buffer")) and buffers[index]:
        found.differences["unused data"] = (tensor.type, tensor.shape), table.copy(buffers[index])
    return found.extras()


def _node_extras(node: Node, table: Table, indices: Mapping[Tensor, int], code: Table) -> Extras:
    found, options = _Comparison(), stored_options_fields(table)
    unions = [name for name in layout("Operator") if name.startswith("builtin_options")]
    skipped = ("opcode_index", "mutating_variable_inputs", *unions, *CUSTOM_OPTIONS)
    found.compare(table, node_fields(node, indices), skip=skipped)
    found.compare(code, OpCode.of(node).fields())
    custom = read_custom_options(table) or table.value("custom_options")
    found.differences |= {
        "options": (node.op, {name: found.copyable(value, "options") for name, value in options.items()}),
        "custom options": (node.op.name, custom),
        "mutated inputs": (len(node.inputs), table.value("mutating_variable_inputs")),
    }
    return found.extras()


def _compare_metadata(found: _Comparison, model: Model, root: Table, buffers: Sequence[memoryview]) -> None:
    entries = root.tables("metadata", "Metadata")
    found.check_named(entries, "name")
    found.differences["metadata order"] = None, tuple(entry.text("name") for entry in entries)
    for entry in entries:
        if entry.text("name") == CONTROL_EDGES_KEY and not write_control_edges(model.subgraphs):
            # It did not parse, so it stays as it is.
            model.metadata[CONTROL_EDGES_KEY] = root.copy(buffers[entry.scalar("buffer")])
    if "metadata_buffer" in root:
        listed = root.integers("metadata_buffer")
        if all(0 <= index < len(buffers) for index in listed):
            found.differences["unnamed metadata"] = None, [root.copy(buffers[index]) for index in listed]
        else:
            found.unsavable.append("a metadata_buffer that refers to no buffer")
