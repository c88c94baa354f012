"""Reading and changing model files through LiteRT's own schema."""

import contextlib
from unittest import mock

import flatbuffers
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
