"""The base of the Flex ops.

One that computes what a builtin op does derives from that op too, and so shares its shape rule and its evaluation.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from delegate.errors import UnsupportedError
from delegate.ops.core.base import NATIVE, KnownOp
from delegate.ops.core.custom_op import CustomOp
from delegate.ops.flex.node_def import NodeDef

PREFIX = "Flex"

FLOATS = frozenset(member for member in NATIVE if member.dtype.kind == "f")
REALS = frozenset(member for member in NATIVE if member.dtype.kind in "fiu")
COMPLEX = frozenset(member for member in NATIVE if member.dtype.kind == "c")

_IRRELEVANT = frozenset({"N", "use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y", "incompatible_shape_error"})
"""Attributes that count the inputs, or that change no result."""


@dataclass(frozen=True)
class FlexOp(CustomOp):
    """Its fields are the attributes of TensorFlow's op, with the same defaults."""

    options_table: ClassVar[Any] = None
    needs_delegate = True
    attribute_names: ClassVar[Mapping[str, str | None]] = {}
    """For a field of a builtin op, the name of the attribute if that differs, or None if there is no such attribute."""
    assumed: ClassVar[Mapping[str, Any]] = {}
    """Attributes of which only the default value is implemented."""
    other_attributes: bytes = field(default=b"", repr=False, kw_only=True)
    """A NodeDef with the attributes that are not fields. TensorFlow needs them in a saved model."""

    @classmethod
    def from_custom_options(cls, data: bytes) -> Self:
        stored = NodeDef.from_custom_options(data, cls.name.removeprefix(PREFIX))
        options = {}
        for attribute, option in cls.attributes().items():
            options[option.name] = stored.get(attribute, option.default)
            stored.remove(attribute)
        for name in stored.settings():
            if name not in cls.assumed and name not in _IRRELEVANT:
                raise UnsupportedError(f"the attribute {name!r}")
            if name in cls.assumed and (value := stored.get(name, cls.assumed[name])) != cls.assumed[name]:
                raise UnsupportedError(f"the attribute {name}={value!r}")
        return cls(**options, other_attributes=stored.serialized())

    def to_custom_options(self) -> bytes:
        stored = NodeDef(self.other_attributes)
        for attribute, option in self.attributes().items():
            stored.set(attribute, getattr(self, option.name), like=option.default)
        return stored.to_custom_options(self.name.removeprefix(PREFIX))

    def updated_custom_options(self, stored: bytes) -> bytes:
        return self.to_custom_options()

    @classmethod
    def attributes(cls) -> dict[str, dataclasses.Field[Any]]:
        """The fields by the names of their attributes."""
        names = {**cls.attribute_names, "other_attributes": None}
        return {name: option for option in dataclasses.fields(cls) if (name := names.get(option.name, option.name))}


def define(op: str, base: type[KnownOp], **members: Any) -> None:
    """Register Flex<op> as a subclass of `base`, for the many ops that need no code of their own."""
    bases = (base,) if issubclass(base, FlexOp) else (FlexOp, base)
    members = {name: staticmethod(value) if callable(value) else value for name, value in members.items()}
    dataclass(frozen=True)(type(PREFIX + op, bases, {"name": PREFIX + op, "__module__": __name__, **members}))
