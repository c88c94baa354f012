"""The base of the ops that are not TFLite builtins, whose options a file stores as plain bytes."""

from __future__ import annotations

import contextlib
import dataclasses
import struct
from typing import Self

from flatbuffers import flexbuffers

from delegate.ops.base import KnownOp


class CustomOp(KnownOp):
    """Its options are a flexbuffer map of its fields, unless it overrides both methods. Each field has a default."""

    @classmethod
    def from_custom_options(cls, data: bytes) -> Self:
        """Keys that are not fields are ignored, as in LiteRT. Raises ValueError if `data` is not such a map."""
        try:
            # Only our own keys are decoded: a few bytes of nested vectors can unfold into any number of values.
            stored, options = flexbuffers.GetRoot(bytes(data)).AsMap if len(data) else {}, {}
            for field in dataclasses.fields(cls):
                kind: type = type(field.default)
                with contextlib.suppress(KeyError):
                    options[field.name] = kind(stored[field.name].AsFloat)
            return cls(**options)
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
            raise ValueError(f"the options of {cls.name} are not a flexbuffer map of numbers") from error

    def to_custom_options(self) -> bytes:
        return bytes(flexbuffers.Dumps(dataclasses.asdict(self)))
