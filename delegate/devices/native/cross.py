"""The native device as `delegate compile` uses it: to fill a cache for any processor and any number of threads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from delegate.compiler.plan import Plan
from delegate.compiler.target import Target
from delegate.devices.interface import Program, Run, Storage
from delegate.devices.native.device import NativeDevice
from delegate.devices.native.pool import SOURCE, pool_units
from delegate.devices.native.processors import PROCESSORS, Processor, usable_processors
from delegate.devices.native.toolchain import predefined_macros
from delegate.errors import DeviceError
from delegate.graph import Array
from delegate.state import State

_MACROS = {"asimd": "__ARM_NEON", "asimddp": "__ARM_FEATURE_DOTPROD", "i8mm": "__ARM_FEATURE_MATMUL_INT8"}
"""What clang defines for a feature, where that does not follow from its name."""


class ForeignCodeError(RuntimeError):
    """A run was asked of code that this machine's processor cannot run."""


class CrossDevice(NativeDevice):
    """Raises DeviceError if no compiler is installed."""

    compiles_ahead = True

    def __init__(self, storage: Storage, processor: Processor) -> None:
        super().__init__(storage, processor)
        self.can_run = processor in usable_processors()
        self.libraries.build(SOURCE, pool_units)
        if not self.libraries.has(SOURCE):
            raise DeviceError(f"{self.cache.folder} cannot be written")

    def target(self, schedules: str = "auto", threads: int | None = None) -> Target:
        """The machine that will run the code may have more cores than this one."""
        return self.target_for(threads) if threads else super().target()

    def load(self, plan: Plan) -> Program:
        if self.can_run:
            return super().load(plan)
        if plan.launches:
            self.libraries.build(plan.code, lambda: self.units(plan))
        return _Foreign(plan)


class _Foreign(Program):
    def resized(self, plan: Plan) -> Program:
        return _Foreign(plan)

    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        return self._refuse

    def _time(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[float]:
        self._refuse()

    def _refuse(self) -> NoReturn:
        raise ForeignCodeError("its code is for another processor")


def processor_named(name: str) -> Processor:
    """For one of our own names, "native", or any name that clang knows, such as znver4 or cortex-a76."""
    own = {each.name: each for each in PROCESSORS} | dict(zip(["native"], usable_processors(), strict=False))
    if name in own:
        return own[name]
    for architecture in dict.fromkeys(each.architecture for each in PROCESSORS):
        macros = predefined_macros(architecture, name) or set()
        for each in PROCESSORS:
            if each.architecture == architecture and all(_is_defined(x, macros) for x in each.features):
                return each
    raise ValueError(f"there is no code for a processor named {name!r}; the kinds are {', '.join(own)}")


def _is_defined(feature: str, macros: set[str]) -> bool:
    spellings = (feature.upper(), feature.upper().replace("_", ""))
    return not macros.isdisjoint([_MACROS.get(feature), *(f"__{spelling}__" for spelling in spellings)])
