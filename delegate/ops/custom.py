"""The base of the ops that are not TFLite builtins, whose options a file stores as plain bytes."""

from __future__ import annotations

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
            stored = dict(flexbuffers.Loads(bytes(data))) if len(data) else {}
            fields = (field for field in dataclasses.fields(cls) if field.name in stored)
            return cls(**{field.name: type(field.default)(stored[field.name]) for field in fields})  # type: ignore[call-arg]
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
            raise ValueError(f"the options of {cls.name} are not a flexbuffer map of numbers") from error

    def to_custom_options(self) -> bytes:
        return bytes(flexbuffers.Dumps(dataclasses.asdict(self)))
