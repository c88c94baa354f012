"""What the compiler knows about a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from delegate.opencl.instructions import Instruction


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
    instructions: tuple[Instruction, ...] = ()

    def has(self, function: str) -> bool:
        return any(instruction.function == function for instruction in self.instructions)
