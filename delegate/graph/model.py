"""A whole model: its subgraphs and what describes them."""

from __future__ import annotations

from dataclasses import dataclass, field

from delegate.graph.extras import NO_EXTRAS, Extras
from delegate.graph.graph import Graph
from delegate.graph.tensor import Tensor


@dataclass(eq=False)
class Signature:
    """A named entry point, with names for the inputs and outputs of one subgraph."""

    subgraph: int
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]


@dataclass(eq=False)
class Model:
    """Subgraph 0 is the main one. `files` are the attached files, such as labels, by name."""

    subgraphs: list[Graph]
    signatures: dict[str, Signature] = field(default_factory=dict)
    metadata: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    description: str = ""
    extras: Extras = field(default=NO_EXTRAS, repr=False)
    content: memoryview | None = field(default=None, repr=False, compare=False)
    """The bytes that it was read from, if it was read only to be run and so is never edited."""
