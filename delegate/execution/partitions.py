"""What an executor asks of a delegate."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol, TypeAlias

from delegate.compiler.plan import KernelTime
from delegate.graph import Array, Node, Shape, Tensor
from delegate.partition import Partition
from delegate.state import State

InPlace: TypeAlias = tuple[tuple[int, int], ...]
"""The positions of an input and of the output that replaces it. One State is bound, as the input, for both."""


class Executable(Protocol):
    """A partition that is compiled for one set of input shapes."""

    output_shapes: list[Shape]

    @property
    def nbytes(self) -> int: ...

    def bind(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> Callable[[], None]: ...

    def profile(self, inputs: Sequence[Array | State], outputs: Sequence[Array]) -> list[KernelTime]: ...


class Runner(Protocol):
    """A delegated partition, for any input shapes."""

    inputs: list[Tensor]
    outputs: list[Tensor]

    def prepare(self, input_shapes: Iterable[Sequence[int]], in_place: InPlace = ()) -> Executable: ...


class Claim(Protocol):
    """How the delegate has partitioned one subgraph."""

    partitions: list[Partition]

    def runner(self, nodes: Sequence[Node], outputs: Iterable[Tensor]) -> Runner: ...
