"""The base of the ops that are not TFLite builtins, whose options a file stores as plain bytes."""

from __future__ import annotations

import contextlib
import dataclasses
import struct
from typing import Any, ClassVar, Self

from flatbuffers import flexbuffers

from delegate.ops.core.base import KnownOp

FLEXBUFFER_ERRORS = (ArithmeticError, AssertionError, LookupError, RecursionError, TypeError, ValueError, struct.error)
"""What the flexbuffers library raises on damaged data."""


class CustomOp(KnownOp):
    """Its options are a flexbuffer map of its fields, unless it overrides both methods. Each field has a default."""

    needs_delegate: ClassVar[bool] = False
    """Whether hosts lack a kernel for it, so that a model fails there unless the device takes the node."""

    @classmethod
    def from_custom_options(cls, data: bytes) -> Self:
        """Keys that are not fields are ignored, as in LiteRT. Raises ValueError if `data` is not such a map.

        An override raises UnsupportedError, with only the name of the option, for one that is not implemented.
        """
        try:
            # Only our own keys are decoded: a few bytes of nested vectors can unfold into any number of values.
            stored, options = flexbuffers.GetRoot(bytes(data)).AsMap if len(data) else {}, {}
            for field in dataclasses.fields(cls):
                with contextlib.suppress(KeyError):
                    options[field.name] = _read(stored[field.name], type(field.default))
            return cls(**options)
        except FLEXBUFFER_ERRORS as error:
            raise ValueError(f"the options of {cls.name} are not a flexbuffer map of numbers") from error

    def to_custom_options(self) -> bytes:
        return self._as_map({})

    def updated_custom_options(self, stored: bytes) -> bytes:
        """The op's options, together with whatever else the `stored` ones hold."""
        if type(self).to_custom_options is not CustomOp.to_custom_options:
            # Its options are the first members of a C struct.
            own = self.to_custom_options()
            return own + stored[len(own) :]
        others = flexbuffers.GetRoot(stored).AsMap
        return self._as_map(dict(zip((key.AsKey for key in others.Keys), others.Values, strict=True)))

    def _as_map(self, others: dict[str, flexbuffers.Ref]) -> bytes:
        options, builder = dataclasses.asdict(self), flexbuffers.Builder()
        with builder.Map():
            for key, value in others.items():
                if key not in options:
                    builder.Key(key)
                    _copy(builder, value)
            for key, value in options.items():
                builder.Key(key)
                if isinstance(value, tuple):
                    builder.TypedVectorFromElements(value, flexbuffers.Type.INT)
                else:
                    builder.Add(value)
        return bytes(builder.Finish())


def _read(value: flexbuffers.Ref, kind: type) -> Any:
    """A number, or a tuple of integers."""
    if kind is not tuple:
        return kind(value.AsFloat)
    vector = value.AsTypedVector if value.IsTypedVector else value.AsVector
    return tuple(vector[index].AsInt for index in range(len(vector)))


def _copy(builder: flexbuffers.Builder, value: flexbuffers.Ref) -> None:
    """A kernel that asks for a typed vector finds nothing in a plain one, which is what `Add` makes of a list."""
    if value.IsTypedVector:
        builder.TypedVectorFromElements(value.Value, value.AsTypedVector.ElementType)
    else:
        builder.Add(value.Value)
