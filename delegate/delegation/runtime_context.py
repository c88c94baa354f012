"""What an interpreter tells the delegate, so that partitions can take in control flow and variables."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from delegate.graph import Graph, Shape, Tensor


@dataclass(frozen=True)
class RuntimeContext:
    """A host's is empty, and so it keeps its control flow and variables."""

    subgraphs: Sequence[Graph] = ()
    """The model's. With none, the nodes that call them stay with the interpreter."""
    resources: dict[Hashable, Any] = field(default_factory=dict)
    guessed: Collection[Tensor] = ()
    """The tensors of the claimed graph whose shapes may turn out otherwise when it runs."""
    origin: Hashable = None
    """Names the graph in any process, by its file, its subgraph and its input shapes. Its shapes must be inferred."""
    likely_shapes: Sequence[Shape] = ()
    """Input shapes by which to judge the nodes, if the present ones may mislead. Nothing that follows from shapes may
    have been folded."""
    sizes_vary: bool = False
    """Whether the graph will be run at other input shapes than its present ones."""
    grows: bool = False
    """Whether it belongs to a loop whose shapes change at every turn."""
