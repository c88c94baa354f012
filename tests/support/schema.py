"""Reading and changing model files through LiteRT's own schema."""

import contextlib
from unittest import mock

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

_FUTURE_SLOT = 20


def unpack(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def pack(model, future_table=None):
    """Each table of the kind `future_table` gets a field that no schema has yet."""

    def end(builder):
        builder.PrependInt32Slot(_FUTURE_SLOT, 7, 0)
        return builder.EndObject()

    builder = flatbuffers.Builder()
    additions = {
        f"{future_table}Start": lambda builder: builder.StartObject(_FUTURE_SLOT + 1),
        f"{future_table}End": end,
    }
    with mock.patch.multiple(schema, **additions) if future_table else contextlib.nullcontext():
        builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def all_fields(content):
    """Every field as plain data. Buffers and op codes stand where they are used, since their numbers mean nothing."""
    model = unpack(content)

    def data(index):
        buffer = model.buffers[index]
        if buffer.offset > 1:
            return content[buffer.offset : buffer.offset + buffer.size]
        return b"" if buffer.data is None else bytes(buffer.data)

    def plain(value):
        if isinstance(value, np.ndarray):
            return value.tobytes()
        if isinstance(value, list):
            return list(map(plain, value))
        if not hasattr(value, "Pack"):
            return value
        fields = {name: field for name, field in vars(value).items() if name not in ("buffers", "operatorCodes")}
        if "buffer" in fields:
            fields["buffer"] = data(value.buffer)
        if "opcodeIndex" in fields:
            fields["opcodeIndex"] = model.operatorCodes[value.opcodeIndex]
        if fields.get("metadataBuffer") is not None:
            fields["metadataBuffer"] = list(map(data, value.metadataBuffer))
        return {name: plain(field) for name, field in fields.items()}

    return plain(model)
