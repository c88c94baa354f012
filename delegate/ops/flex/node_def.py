"""The options of a Flex op: a flexbuffer vector of the op's name and its NodeDef, which is a protocol buffer."""

from __future__ import annotations

import enum
import importlib
from typing import Any

from flatbuffers import flexbuffers

from delegate.errors import UnsupportedError
from delegate.ops.core.base import require
from delegate.ops.core.custom_op import FLEXBUFFER_ERRORS

_KINDS = {bool: "flag", int: "integer", float: "real", str: "text", tuple: "list"}


class NodeDef:
    """An op's name and attributes. It does not keep the names by which TensorFlow's debugger finds the node."""

    def __init__(self, serialized: bytes) -> None:
        # Protobuf is slow to import, and few models need it.
        from google.protobuf.message import DecodeError

        schema = importlib.import_module("delegate.ops.flex.generated.node_def_pb2")
        try:
            self._message = schema.NodeDef.FromString(serialized)
        except (DecodeError, UnicodeDecodeError) as error:
            raise ValueError("its NodeDef is damaged") from error
        self._message.ClearField("name")
        self._message.ClearField("debug_info")

    @classmethod
    def from_custom_options(cls, data: bytes, op: str) -> NodeDef:
        """Raises ValueError unless `data` holds a NodeDef of `op`."""
        found = cls(_part(data, 1))
        require(found._message.op == op, f"its NodeDef is of the op {found._message.op!r}")
        return found

    def to_custom_options(self, op: str) -> bytes:
        self._message.op = op
        return wrapped(op, self.serialized())

    def serialized(self) -> bytes:
        return bytes(self._message.SerializeToString(deterministic=True))

    def settings(self) -> list[str]:
        """The names of the attributes, but for private ones and for types, which the tensors state too."""
        attributes = self._message.attributes.items()
        return sorted(
            name for name, x in attributes if not (name.startswith("_") or x.HasField("type") or x.list.types)
        )

    def get(self, name: str, default: Any) -> Any:
        """The value of an attribute, which must be of the same type as `default`. Enums are stored by name."""
        if name not in self._message.attributes:
            return default
        attribute, kind = self._message.attributes[name], _kind(default)
        require(attribute.HasField(kind), f"the attribute {name} must be of the kind {kind!r}")
        if kind == "list":
            return tuple(attribute.list.integers)
        if kind != "text":
            return getattr(attribute, kind)
        text = attribute.text.decode(errors="replace")
        if isinstance(default, enum.Enum) and text not in type(default).__members__:
            raise UnsupportedError(f"the attribute {name}={text!r}")
        return type(default)[text] if isinstance(default, enum.Enum) else text

    def remove(self, name: str) -> None:
        self._message.attributes.pop(name, None)

    def set(self, name: str, value: Any, like: Any) -> None:
        """Store `value` as an attribute of the type of `like`."""
        attribute, kind = self._message.attributes[name], _kind(like)
        if kind == "list":
            attribute.list.SetInParent()
            attribute.list.integers[:] = value
        elif kind == "text":
            attribute.text = (value.name if isinstance(value, enum.Enum) else value).encode()
        else:
            setattr(attribute, kind, type(like)(value))


def wrapped(op: str, serialized: bytes) -> bytes:
    """The options that hold a NodeDef."""
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op)
        builder.String(_Encoded(serialized))
    return bytes(builder.Finish())


def stated_op(data: bytes) -> str:
    """The name of the op that these options belong to, without "Flex". It is empty if they are damaged."""
    try:
        return _part(data, 0).decode()
    except ValueError:
        return ""


def _part(data: bytes, position: int) -> bytes:
    try:
        return bytes(flexbuffers.GetRoot(bytes(data)).AsVector[position].AsStringBytes)
    except FLEXBUFFER_ERRORS as error:
        raise ValueError("they are not a flexbuffer vector of a name and a NodeDef") from error


def _kind(value: Any) -> str:
    return "text" if isinstance(value, enum.Enum) else _KINDS[type(value)]


class _Encoded(bytes):
    """TensorFlow wants the NodeDef in a string although it is not text, and the builder encodes every string."""

    def encode(self, encoding: str) -> bytes:
        return self
