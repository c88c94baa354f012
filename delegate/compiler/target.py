"""What the compiler knows about a device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from delegate.compiler.instructions import DOT_BYTES, DOT_SIGNED_BYTES, Instruction

Config: TypeAlias = tuple[int, ...]
"""A schedule as plain numbers, whose meaning is up to its kernel. The tuner times configs and records the best."""
_LEAST_GROUP = 8


class Traits(NamedTuple):
    """What lowering needs to know of a family of devices to choose an algorithm."""

    least_gemm_rows: int
    """A product with fewer rows runs as dot products, which spread over more work-items."""
    packs_float_pixels: bool
    """Whether to compute several pixels as one. That fills a CPU's lanes, and would only add work on a GPU."""
    winograd_transform_cycles: int
    """For a vector of floats at one point of a tile: measured on Zen 3, and for a GPU reckoned from its bandwidth."""
    least_attention_keys: int
    """From which attention is one step. A GPU's GEMM kernels beat that step unless it can skip much of a cache."""
    attention_rows: int
    """About how many rows a task of attention takes. Where that makes too few tasks, the keys are split too."""
    attention_span: int
    """Keys that a split takes at a time. A CPU reads long runs sooner, and a GPU needs many splits."""
    vectorises_attention_rows: bool
    """Whether lanes run along the rows of the scores, so that a mask had better have its rows side by side."""
    broadcasts_left_factors: bool
    """Whether a GEMM loads them one at a time. Converting each from a half would take far longer than the sums."""


_TRAITS = {
    "cpu": Traits(1, True, 5, 64, 24, 256, True, True),
    "gpu": Traits(4, False, 96, 512, 8, 32, False, False),
}
_LEAST_WINOGRAD_WORK = {"cpu": 2**21, "gpu": 2**23}
"""Multiply-adds that repay two more passes: in all on a CPU, and for each compute unit on a GPU."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """Plain data, so that a plan can be made and read with no device at hand."""

    family: Literal["cpu", "gpu"] = "cpu"
    """The family of schedules."""
    workers: int = 1
    """CPU threads or GPU compute units."""
    shares_memory: bool = False
    """Whether kernels run in the host's address space, where they use its arrays in place and see one another's
    writes without a new launch."""
    lanes: int = 8
    """Floats in a vector."""
    registers: int = 16
    """Vector registers of one CPU thread or one work-item."""
    instructions: tuple[Instruction, ...] = ()
    is_native: bool = False
    """Whether our own clang builds the source, which may then use its extensions. A driver gets plain OpenCL C."""
    rounds_correctly: bool = True
    """Whether quotients and square roots of floats are the nearest float. OpenCL lets them be 3 places out."""

    spans_open_axes: bool = False
    """Whether a tile may need more of an open axis than it surely has. A second kernel then serves short ones."""

    cache_bytes: int = 512 * 1024
    """The largest cache that a CPU core has to itself."""
    shared_cache_bytes: int = 12 * 2**20
    """What a model can count on of a CPU's last cache, which other cores and virtual machines use too."""

    group_size: int = 256
    """The most work-items in a work-group."""
    local_bytes: int = 32 * 1024
    has_local_memory: bool = True
    """Whether local memory is faster than global memory. On Mali it is the same memory."""
    delays_loads: bool = False
    """Whether the driver's compiler moves a load down to its first use, unless a branch is in the way."""
    spills_early: bool = False
    """Whether a work-item has at most 128 scalar registers, and the driver's compiler hoists more than they hold."""
    items_per_unit: int = 512
    """Work-items that a compute unit needs to hide the wait for memory: a quarter of what NVIDIA's can hold."""
    round_cycles: int = 300
    """A round, the unit of the GPU cost models: the time to load a vector from global memory and use it."""
    launch_rounds: int = 32
    """What one more launch costs."""

    tuned: Mapping[str, Config] = field(default_factory=dict, hash=False)
    """The tuner's results, by the digest of their step."""
    precision: Literal["float32", "float16"] = "float32"
    """How weights and the tensors between nodes may be stored, and how large layers may be multiplied."""

    @property
    def traits(self) -> Traits:
        return _TRAITS[self.family]

    @property
    def least_winograd_work(self) -> int:
        return _LEAST_WINOGRAD_WORK[self.family] * (self.workers if self.family == "gpu" else 1)

    @property
    def most_swept_bytes(self) -> int:
        """Weights that a CPU can read again for every tile of rows, from its own cache and the next."""
        return 2 * self.cache_bytes if self.family == "cpu" else 0

    @property
    def resident_items(self) -> int:
        """Work-items that keep a whole GPU busy."""
        return self.workers * self.items_per_unit

    @property
    def issue_width(self) -> int:
        """Work-items for which a compute unit issues an instruction in one cycle: NVIDIA's figure, or Mali's."""
        return 128 if self.has_local_memory else 32

    @property
    def byte_input_type(self) -> type[np.uint8 | np.int8] | None:
        """The type of the inputs that the device's dot product multiplies by int8 weights, if it has one."""
        return np.int8 if self.has(DOT_SIGNED_BYTES) else np.uint8 if self.has(DOT_BYTES) else None

    def has(self, function: str) -> bool:
        return any(instruction.function == function for instruction in self.instructions)

    def smaller(self) -> Target | None:
        """The one to try if a driver refuses a kernel made for this one."""
        if self.family == "cpu" or self.group_size <= _LEAST_GROUP:
            return None
        return replace(
            self,
            group_size=max(min(self.group_size, 256 if self.has_local_memory else 64) // 2, _LEAST_GROUP),
            registers=max(self.registers // 2, 2),
            local_bytes=max(self.local_bytes // 2, min(self.local_bytes, 4096)),
        )
