"""What the compiler knows about a device."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from delegate.compiler.instructions import Instruction

Choice: TypeAlias = tuple[int, ...]
"""A schedule, in numbers whose meaning is up to its kernel family."""
ITEMS_PER_UNIT = 512
"""Work-items that a compute unit needs to hide the wait for memory."""
LAUNCH_ROUNDS = 8
"""The cost of a GPU launch. A round is the time that a work-item takes to load a vector and use it."""
_LEAST_GROUP = 8


@dataclass(frozen=True, kw_only=True)
class Target:
    """Plain data, so that a plan can be made and read with no device at hand."""

    family: Literal["cpu", "gpu"] = "cpu"
    """The family of schedules."""
    workers: int = 1
    """CPU threads or GPU compute units."""
    shares_memory: bool = False
    """Whether kernels see the host's arrays, and one another's writes, with no copy and no new launch."""
    lanes: int = 8
    """Floats in a vector."""
    registers: int = 16
    """Vector registers of one worker."""
    cache_bytes: int = 512 * 1024
    """The largest cache that a CPU core has to itself."""
    group_size: int = 256
    """The most work-items in a group."""
    local_bytes: int = 32 * 1024
    stages: bool = True
    """Whether local memory is faster than global memory, and so worth staging operands in."""
    instructions: tuple[Instruction, ...] = ()
    choices: Mapping[str, Choice] = field(default_factory=dict, hash=False)
    """Tuned schedules, by the digest of their step."""
    precision: Literal["float32", "float16"] = "float32"
    """How weights and the tensors between nodes may be stored."""
    rearranges: bool = True
    """Whether float convolutions may be computed in ways that are right only for finite values."""

    def has(self, function: str) -> bool:
        return any(instruction.function == function for instruction in self.instructions)

    def smaller(self) -> Target | None:
        """The one to try if a driver refuses a kernel made for this one."""
        if self.family == "cpu" or self.group_size <= _LEAST_GROUP:
            return None
        return replace(
            self,
            group_size=max(min(self.group_size, 256 if self.stages else 64) // 2, _LEAST_GROUP),
            registers=max(self.registers // 2, 2),
            local_bytes=max(self.local_bytes // 2, min(self.local_bytes, 4096)),
        )
