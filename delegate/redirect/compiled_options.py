"""The records that a program passes to LiteRT's `CompiledModel`, for where LiteRT is not installed."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Self

from delegate.runtime.compiled_model import HardwareAccelerator


class CpuKernelMode(enum.IntEnum):
    DELEGATE = 0
    XNNPACK = 0
    REFERENCE = 1
    BUILTIN = 2


class CpuOptions(SimpleNamespace):
    """The further keywords tune XNNPACK, and have no effect."""

    def __init__(self, num_threads: int = 0, kernel_mode: CpuKernelMode | None = None, **keywords: Any) -> None:
        super().__init__(num_threads=num_threads, kernel_mode=kernel_mode, **keywords)


class GpuOptions(SimpleNamespace):
    """They tune LiteRT's GPU accelerator, and have no effect."""


@dataclass
class Options:
    hardware_accelerators: HardwareAccelerator = HardwareAccelerator.CPU
    cpu_options: CpuOptions = field(default_factory=CpuOptions)
    gpu_options: GpuOptions = field(default_factory=GpuOptions)

    def __post_init__(self) -> None:
        self.cpu_options, self.gpu_options = self.cpu_options or CpuOptions(), self.gpu_options or GpuOptions()

    @classmethod
    def create(cls) -> Self:
        return cls()


class EnvironmentOptions(SimpleNamespace):
    """They say where LiteRT's libraries are, and have no effect."""


@dataclass
class Environment:
    """All models of a process share their devices, so it holds nothing to release."""

    options: Any

    @classmethod
    def create(cls, options: Any = None, **paths: str) -> Self:
        return cls(options or EnvironmentOptions(**paths))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        pass
