"""All that the delegate asks of a device."""

from __future__ import annotations

import abc
import functools
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from delegate.cache import Cache
from delegate.compiler.plan import FIRST_WEIGHT, KernelTime, Plan, Stepper
from delegate.compiler.target import Target
from delegate.devices.weights import WeightStore
from delegate.graph import Array
from delegate.state import State

Run: TypeAlias = Callable[[], None]
Finding = TypeVar("Finding")


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    platform: str
    driver: str
    kind: str
    compute_units: int
    memory_bytes: int
    problem: str | None
    """Why it failed to build and run a small kernel, if it did."""


class Calibration(NamedTuple):
    """How long a device and the machine's NumPy take, in microseconds. On a CPU the times are those of one thread."""

    start: float
    """A partition that does nothing."""
    kernel: float
    """Each further kernel."""
    multiply_add: float
    byte: float
    """To stream it through a kernel."""
    copied_byte: float
    """To move it between host and device."""
    numpy_call: float
    blas_multiply_add: float
    host_byte: float


class Storage(NamedTuple):
    """What the devices that use one cache folder share."""

    cache: Cache
    weights: WeightStore


@functools.cache
def storage_in(folder: Path) -> Storage:
    return Storage(cache := Cache(folder), WeightStore(cache))


class Device(abc.ABC):
    name: str
    identity: str
    """All that decides whether what was built or measured for it can be used again."""
    is_cpu: bool
    can_build = True
    """False if it can load only what the cache holds."""
    compiles_ahead = False
    """Whether it fills a cache for others, and so wants every plan at once."""
    has_driver = True
    """Whether kernels go through a compiler that we do not ship, and so must be checked before they are trusted."""

    def __init__(self, storage: Storage) -> None:
        self.cache, self.weights = storage

    @abc.abstractmethod
    def target(self, schedules: str = "auto", threads: int | None = None) -> Target:
        """What to compile for."""

    @abc.abstractmethod
    def alternatives(self, target: Target) -> Iterator[Target]:
        """What to try, in order, if the plan for `target` is refused or cannot be built."""

    @abc.abstractmethod
    def load(self, plan: Plan) -> Program:
        """Raises KernelRefusedError if an alternative may fare better, and DeviceError for any other failure."""

    def known_calibration(self, target: Target) -> Calibration | None:
        """None if it must be measured."""
        return None


class Program(abc.ABC):
    """A plan that is loaded on a device. It has one arena, so only one thread may use it at a time."""

    can_be_lost = False
    """Whether a run may raise DeviceLostError."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @abc.abstractmethod
    def resized(self, plan: Plan) -> Program:
        """For a plan that was filled in from the same open one. The two may share an arena."""

    def bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State] = ()) -> Run:
        """A call that runs the plan on these C-contiguous arrays. It raises RuntimeError for an index out of range."""
        if not self.plan.checks:
            return self._bind(inputs, outputs, states)
        flags = np.zeros(self.plan.checks, bool)
        run, clear = self._bind(inputs, [*outputs, flags], states), flags.tobytes()

        def checked() -> None:
            run()
            if flags.tobytes() != clear:
                raise RuntimeError("an index is out of range, or an operand is invalid, such as a divisor of zero")

        return checked

    def profile(
        self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State] = ()
    ) -> list[KernelTime]:
        """Run once, and time each kernel."""
        timed = zip(self.plan.profile_launches, self._time(inputs, self._with_flags(outputs), states), strict=True)
        return [KernelTime(launch.name, launch.ops, seconds) for launch, seconds in timed]

    def bind_trial(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        """Like `bind`, for made-up data. An index out of range is harmless, and here it is no error."""
        return self._bind(inputs, self._with_flags(outputs), states)

    def step_through(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array],
        states: Sequence[State],
        inspect: Callable[[Stepper], Finding],
    ) -> Finding:
        """Run once, with `inspect` making the launches. A device that has a driver must offer this."""
        raise NotImplementedError

    def _with_flags(self, outputs: Sequence[Array]) -> Sequence[Array]:
        return [*outputs, np.zeros(self.plan.checks, bool)] if self.plan.checks else outputs

    @abc.abstractmethod
    def _bind(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> Run:
        """`outputs` has an array for each of the plan's."""

    @abc.abstractmethod
    def _time(self, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[float]:
        """The seconds of each of the plan's `profile_launches`."""


def host_regions(plan: Plan, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> list[Array]:
    """The regions from `FIRST_WEIGHT` on, for kernels in our address space."""
    return [*(weight.data for weight in plan.weights), *(state.expose() for state in states), *inputs, *outputs]


def arena_header(plan: Plan, inputs: Sequence[Array], outputs: Sequence[Array], states: Sequence[State]) -> bytes:
    """How the arena must begin, for kernels in our address space: with zeros, and the address of each region."""
    assert plan.address_table is not None
    regions = host_regions(plan, inputs, outputs, states)
    addresses = np.array([0] * FIRST_WEIGHT + [array.ctypes.data for array in regions], np.uint64)
    return bytes(plan.address_table) + addresses.tobytes()


def gist(problem: str) -> str:
    """One short line of a compiler's log: its first error, if it gave one."""
    lines = problem.strip().splitlines() or [""]
    return textwrap.shorten(next((line for line in lines if "error:" in line), lines[0]), 90, placeholder="...")
