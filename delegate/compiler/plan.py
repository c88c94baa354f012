"""A compiled partition, as plain data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from delegate.graph import Array, Shape

# A plan's memory is a list of regions. After these two come its weights, then its states, and then the inputs and
# outputs if kernels use them in place.
ARENA = 0
CONSTANTS = 1
FIRST_WEIGHT = 2


class Place(NamedTuple):
    region: int
    offset: int
    """In bytes."""


@dataclass(frozen=True, eq=False)
class Weight:
    """A large constant. The device holds it once, for all the plans that name it."""

    name: str
    """The SHA-256 of its bytes."""
    data: Array
    is_unchanged: Callable[[], bool] = lambda: True
    """Whether `name` is still true. A weight that lies in the model's own file changes if that is overwritten."""


class WeightSink(Protocol):
    def add(self, data: Array) -> Weight:
        """Take charge of a contiguous array, or find the same bytes held already."""


class InputPadding(NamedTuple):
    """An input that lies within a larger buffer of `size` elements. The offset and the strides count those too."""

    input: int
    size: int
    offset: int
    shape: Shape
    strides: tuple[int, ...]
    fill: bytes
    """One element, for all the places around the input."""


class Code(NamedTuple):
    """OpenCL C. A device may compile each of `functions`, and `scheduler`, apart after the prelude."""

    prelude: str
    functions: tuple[str, ...]
    scheduler: str
    """On a CPU, the function `work`, which each thread runs."""
    kernels: str
    """The entry points that an OpenCL driver launches."""

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.prelude, *self.functions, self.scheduler, self.kernels]))


@dataclass(frozen=True)
class Launch:
    """Every kernel takes the arena, the constants, the other `regions`, and then `numbers`."""

    kernel: str
    groups: int
    group_size: int
    regions: tuple[int, ...]
    numbers: tuple[int, ...]
    name: str = ""
    ops: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    code: Code
    launches: list[Launch]
    profile_launches: list[Launch]
    """The same work cut as finely as it can be."""
    constants: Array
    """The small ones, in one block."""
    weights: list[Weight]
    arena_bytes: int
    header_bytes: int
    """The arena must begin with this many zeros."""
    address_table: int | None
    """Where in the header the address of each region must be written, if kernels find them there."""
    inputs: list[Place]
    input_paddings: list[InputPadding]
    outputs: list[Place]
    """The graph's outputs, and then one more if there are `checks`."""
    states: list[Place]
    checks: int
    """The number of flags in that last output. Each is set if a computed index was out of range."""

    @property
    def source(self) -> str:
        return str(self.code)


class Stepper(Protocol):
    """A run of a plan that its caller takes through the `profile_launches`, in order."""

    def launch(self, number: int) -> None: ...

    def read(self, place: Place, size: int) -> Array:
        """A copy of these bytes, as the launches so far have left them."""


class Cost(NamedTuple):
    """The work of one node."""

    multiply_adds: int
    bytes_moved: int


class KernelTime(NamedTuple):
    name: str
    ops: tuple[str, ...]
    seconds: float
